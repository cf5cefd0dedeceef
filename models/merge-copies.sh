#!/usr/bin/env bash
# Encodes each video again in several sizes, codecs and qualities, as more varied sources for `braidcast bench merge`.
# A copy of `talk.mp4` is named `talk@….mp4`, so that it stays in its original's fold.
# Usage: models/merge-copies.sh FOLDER VIDEO…
set -euo pipefail

folder=$1
shift
copies=4
seconds=3.5
heights=(360 540 720 720 1080 1080 2160)
encoders=(
  'libx264 -preset fast -crf'
  'libx264 -preset medium -crf'
  'libx264 -preset veryfast -bf 0 -crf'
  'libx264 -preset ultrafast -crf'
  'libx265 -preset ultrafast -x265-params log-level=none -crf'
  'libx265 -preset veryfast -x265-params log-level=none -crf'
  'libvpx-vp9 -deadline realtime -cpu-used 7 -b:v 0 -crf'
  'libsvtav1 -preset 11 -crf'
)

RANDOM=1
for video in "$@"; do
  name=$(basename "${video%.*}")
  for ((copy = 0; copy < copies; copy++)); do
    height=${heights[RANDOM % ${#heights[@]}]}
    read -ra encoder <<< "${encoders[RANDOM % ${#encoders[@]}]}"
    quality=$((16 + RANDOM % 14))
    [[ ${encoder[0]} == libx26* ]] || quality=$((quality + 12))
    gop=$((30 << RANDOM % 3))
    # Large frames are a mosaic, because an upscaled video would have less detail than a real one of that size.
    filter="scale=-2:$height"
    ((height < 1080)) || filter="scale=-2:$((height / 2)),split[a][b];[b]hflip[c];[a][c]hstack,split[d][e];[e]vflip[f];[d][f]vstack"
    ffmpeg -v error -nostdin -y -i "$video" -t $seconds -map 0:V:0 -map '0:a:0?' -vf "$filter,format=yuv420p" \
      -c:v "${encoder[@]}" "$quality" -g $gop -ac 2 "$folder/$name@$copy-${height}p-${encoder[0]#lib}.mp4"
  done
done
