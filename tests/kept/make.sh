#!/usr/bin/env bash
# Keeps a small state of the built release as tests/kept/VERSION.tar.gz, which tests/suite/kept.rs opens for ever after.
# Usage, from the root, once for each release, with the toolchain's ffmpeg on PATH: tests/kept/make.sh
set -euo pipefail
braidcast=$PWD/target/release/braidcast
archive=$PWD/tests/kept/$($braidcast --version | cut -d' ' -f2).tar.gz
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp models/merge/measurements.csv.gz "$work"
cd "$work"
mkdir library
export BRAIDCAST_STATE=state

printf 'user,channel,start\n' > log.csv
for user in 1 2 3 4; do printf '%s,%s,1790000000\n' $user chess $user go "1$user" news; done >> log.csv
printf '0000000111%.0s' {1..100} > trace.txt
$braidcast train recommend --data log.csv
$braidcast train merge --data measurements.csv.gz --seed 2
$braidcast train fec --data trace.txt --steps 20
$braidcast models rollback fec
$braidcast retrain merge

coproc SERVER { exec $braidcast serve library --listen 127.0.0.1:0; }
read -r -a greeting <&"${SERVER[0]}"
post() { curl --fail --silent --show-error --json "$2" "${greeting[-1]}v1/$1"; }
post watches '{"events":[{"user":"kept","channel":"chess","start":1790000000}]}'
post channels '{"on_air":[{"channel":"chess","tags":["en"]},{"channel":"go"}]}'
post swarms/kept/reports '{"peer":"first","token":"a token that was kept"}'
ingest=$(post live/kept '{}' | sed 's/.*"ingest_url":"\([^"]*\)".*/\1/')
ffmpeg -v error -re -f lavfi -i testsrc2=s=160x90:r=25:d=6 -f lavfi -i sine=d=6 -g 50 -b:v 30k -b:a 16k -f hls -hls_time 2 -method PUT "$ingest"
sleep 3
kill "$SERVER_PID"
wait

rm -r state/blobs/cache state/records.ballast
# Nothing in it may expire while it is kept.
python3 -c "import sqlite3; db = sqlite3.connect('state/records.sqlite'); db.execute('UPDATE records SET expires = 1 << 62'); db.commit(); db.close()"
tar --create --gzip --owner 0 --group 0 --directory state --file "$archive" .
