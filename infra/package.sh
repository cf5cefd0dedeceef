#!/usr/bin/env bash
# Packs each function and the libraries it loads into target/lambda/NAME.zip, and refuses what Lambda could not run.
# Usage, from the root, after a build and with PREFIX/bin on PATH: infra/package.sh PREFIX
prefix=${1:?usage: infra/package.sh PREFIX}
source infra/bundle.sh

FUNCTIONS=(braidcast-{merge,transcode,fec,recommend,tracker,retrain})
MAX_UNZIPPED_BYTES=$((250 * 1024 * 1024))

# With a fixed order and date the same build gives the same zip, which sam then need not upload again.
make_zip() {
  python3 - "$@" << 'PYTHON'
import sys
import zipfile
from pathlib import Path

folder = Path(sys.argv[1])
with zipfile.ZipFile(sys.argv[2], "w") as archive:
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        entry = zipfile.ZipInfo(str(file.relative_to(folder)))
        entry.external_attr = file.stat().st_mode << 16
        archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)
PYTHON
}

mebibytes() {
  awk -v bytes="$1" 'BEGIN { printf "%.1f MiB", bytes / 2^20 }'
}

for name in "${FUNCTIONS[@]}"; do
  folder=target/lambda/$name
  rm -rf "$folder" "$folder.zip"
  [[ -f target/release/$name ]] || fail "target/release/$name is missing: run \`make package\`"
  gather "target/release/$name" "$folder" bootstrap
  libraries=("$folder"/lib/*)
  unzipped=$(cat "$folder/bootstrap" "${libraries[@]}" | wc -c)
  ((unzipped <= MAX_UNZIPPED_BYTES)) ||
    fail "$name is $(mebibytes "$unzipped") unzipped, and Lambda takes $(mebibytes $MAX_UNZIPPED_BYTES)"
  make_zip "$folder" "$folder.part"
  mv "$folder.part" "$folder.zip"
  echo "$folder.zip: $(mebibytes "$(wc -c < "$folder.zip")") zipped," \
    "$(mebibytes "$unzipped") of $(mebibytes $MAX_UNZIPPED_BYTES) unzipped, ${#libraries[@]} in lib/"
done
