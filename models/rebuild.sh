#!/usr/bin/env bash
# Trains the shipped models again, and rewrites the figures on their cards. docs/models.md says what DATA holds.
# Usage, through `make models`: models/rebuild.sh DATA [MODEL…]
set -euo pipefail
shopt -s inherit_errexit

data=${1:?give the folder of the public data: make models DATA=DIR}
shift
models=("$@")
((${#models[@]})) || models=(merge fec recommend tracker)
braidcast=target/release/braidcast
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT

wifi=$data/loss/wifi/congestion
twitch=(--data "$data/recommend/twitch.csv" --columns 'user,channel,start' --tick 600)

train() {
  case $1 in
    merge) set -- merge --data models/merge/measurements.csv.gz ;;
    fec) set -- fec --data "$wifi"{10,30,50,70,90}.txt.gz --from-scratch --steps 12000 --baseline models/fec/deeprs.onnx ;;
    recommend) set -- recommend "${twitch[@]}" --ranker-only ;;
    tracker) set -- tracker --data "$data/network/bandwidth" --from-scratch --steps 2500 --baseline models/tracker/single-event.onnx ;;
  esac
  $braidcast train "$@" --seed 1 --state "$state"
}

evaluate() {
  case $1 in
    merge) $braidcast eval merge --data models/merge/measurements.csv.gz ;;
    fec) $braidcast eval fec --data "$wifi"{40,80}.txt.gz --plot models/fec/recovery.svg ;;
    recommend) $braidcast eval recommend "${twitch[@]}" ;;
    tracker) $braidcast eval tracker --data "$data/network/bandwidth" ;;
  esac
}

cargo build --release --locked --bin braidcast
for model in "${models[@]}"; do
  # The summary that `train` prints becomes the first line of the card's results.
  train "$model" | sed 's/^.* is now current\./Trained on/; s/$/.\n/' > "$state/$model.md"
  cat "$state/blobs/models/$model"/*.onnx > "models/$model/model.onnx"
  [[ ! -f models/$model/weights.pt ]] || cat "$state/blobs/models/$model"/*.weights > "models/$model/weights.pt"
done

# The models are compiled in, so the program must be rebuilt before it can evaluate the new ones.
cargo build --release --locked --bin braidcast
for model in "${models[@]}"; do
  evaluate "$model" >> "$state/$model.md"
  # This replaces the text between the card's two markers.
  sed -i -e '/^<!-- make models -->$/,/^<!-- end -->$/{//!d}' -e "/^<!-- make models -->$/r $state/$model.md" "models/$model/README.md"
done
