#!/usr/bin/env bash
# Packs the `braidcast` command, its libraries and its manual into target/dist/braidcast-VERSION-TARGET.tar.gz.
# Usage, from the root, after a build and with PREFIX/bin on PATH: infra/dist.sh PREFIX
prefix=${1:?usage: infra/dist.sh PREFIX}
source infra/bundle.sh

name=$(target/release/braidcast --version | tr ' ' -)-x86_64-unknown-linux-gnu
folder=target/dist/$name
rm -rf target/dist
gather target/release/braidcast "$folder" bin/braidcast
# The program has the models compiled in. The copies in models/ are for people and for other tools.
cp -r LICENSE README.md CHANGELOG.md docs models "$folder"

python3 - "$prefix" "$folder/lib" > "$folder/LIBRARIES.txt" << 'PYTHON'
import json
import sys
from pathlib import Path

prefix, bundled = Path(sys.argv[1]), {f"lib/{path.name}" for path in Path(sys.argv[2]).iterdir()}
print("lib/ holds files of these conda-forge packages, whose recipes name their sources.\n")
for path in sorted(prefix.glob("conda-meta/*.json")):
    package = json.loads(path.read_text())
    if bundled.intersection(package["files"]):
        print(package["name"], package["version"], package.get("license"), sep="\t")
PYTHON

tar --create --gzip --sort name --owner 0 --group 0 --directory target/dist --file "$folder.part" "$name"
mv "$folder.part" "$folder.tar.gz"
rm -r "$folder"
du -h "$folder.tar.gz"
