#!/usr/bin/env bash
# Packs each function and the libraries it loads into target/lambda/NAME.zip, and refuses what Lambda could not run.
# Usage, from the root, after a build and with PREFIX/bin on PATH: infra/package.sh PREFIX
set -euo pipefail
shopt -s inherit_errexit nullglob
export LC_ALL=C

FUNCTIONS=(braidcast-{merge,transcode,fec,recommend,tracker,retrain})
# What every function but the worker opens at run time, so that its headers do not name it.
OPENED=libonnxruntime.so.1
MAX_UNZIPPED_BYTES=$((250 * 1024 * 1024))
# That of provided.al2023.
RUNTIME_GLIBC=2.34
GLIBC_LIBRARY='^(ld-linux-x86-64|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so\.[0-9]+$'
BINUTILS=x86_64-conda-linux-gnu

prefix=${1:?usage: infra/package.sh PREFIX}

fail() {
  echo "package: $*" >&2
  exit 1
}

check_glibc() {
  local file=$1 versions version
  versions=$($BINUTILS-objdump -p "$file" | sed -n '/^Version References/,$ s/.* GLIBC_//p')
  for version in $versions; do
    # Names such as ABI_DT_RELR and PRIVATE sort after every number, and are refused too.
    printf '%s\n' "$version" $RUNTIME_GLIBC | sort --version-sort --check=quiet ||
      fail "$file needs GLIBC_$version, and Lambda has $RUNTIME_GLIBC"
  done
}

# Lambda lists the system's folders first in LD_LIBRARY_PATH, which outranks a RUNPATH but not an RPATH.
install_elf() {
  local source=$1 copy=$2 rpath=$3
  $BINUTILS-strip --strip-unneeded -o "$copy" "$source"
  chmod 755 "$copy"
  patchelf --force-rpath --set-rpath "$rpath" "$copy"
}

# Fills a folder with a program and all that it needs. A library with several names is stored under the first one met.
gather() {
  local program=$1 folder=$2 index file needs needed source
  local -a files=("$folder/bootstrap")
  local -A name_of=()
  mkdir -p "$folder/lib"
  install_elf "$program" "$folder/bootstrap" "\$ORIGIN/lib"
  for ((index = 0; index < ${#files[@]}; index++)); do
    file=${files[index]}
    check_glibc "$file"
    needs=$(patchelf --print-needed "$file")
    ((index > 0)) || [[ $program == *-transcode ]] || needs+=" $OPENED"
    for needed in $needs; do
      [[ $needed =~ $GLIBC_LIBRARY ]] && continue
      [[ -f $prefix/lib/$needed ]] || fail "$file needs $needed, which is neither part of glibc nor in $prefix/lib"
      source=$(realpath "$prefix/lib/$needed")
      if [[ -z ${name_of[$source]:-} ]]; then
        name_of[$source]=$needed
        install_elf "$source" "$folder/lib/$needed" "\$ORIGIN"
        files+=("$folder/lib/$needed")
      elif [[ ${name_of[$source]} != "$needed" ]]; then
        patchelf --replace-needed "$needed" "${name_of[$source]}" "$file"
      fi
    done
  done
}

# Has the real loader resolve every library and symbol, without running the program.
check_loads() {
  local folder report library path
  folder=$(realpath "$1")
  report=$(env -i LD_TRACE_LOADED_OBJECTS=1 LD_BIND_NOW=1 LD_WARN=1 "$folder/bootstrap" 2>&1) || fail "$1 does not load: $report"
  if grep -E 'not found|undefined symbol' <<< "$report" >&2; then
    fail "$1 does not load"
  fi
  while read -r library _ path; do
    [[ $library =~ $GLIBC_LIBRARY || $path == "$folder"/lib/* ]] || fail "$1 loads $library from $path"
  done < <(grep -F ' => ' <<< "$report")
}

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
  gather "target/release/$name" "$folder"
  check_loads "$folder"
  libraries=("$folder"/lib/*)
  unzipped=$(cat "$folder/bootstrap" "${libraries[@]}" | wc -c)
  ((unzipped <= MAX_UNZIPPED_BYTES)) ||
    fail "$name is $(mebibytes "$unzipped") unzipped, and Lambda takes $(mebibytes $MAX_UNZIPPED_BYTES)"
  make_zip "$folder" "$folder.part"
  mv "$folder.part" "$folder.zip"
  echo "$folder.zip: $(mebibytes "$(wc -c < "$folder.zip")") zipped," \
    "$(mebibytes "$unzipped") of $(mebibytes $MAX_UNZIPPED_BYTES) unzipped, ${#libraries[@]} in lib/"
done
