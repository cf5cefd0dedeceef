# shellcheck shell=bash
# Functions that copy a program with its libraries, so that it runs without the toolchain.
# Source this file with `prefix` set, and with $prefix/bin on PATH.
set -euo pipefail
shopt -s inherit_errexit nullglob
export LC_ALL=C
: "${prefix:?}"

# Every program but the worker opens this library at run time, so its ELF headers do not list it.
OPENED=libonnxruntime.so.1
# The glibc version of Lambda's provided.al2023 runtime.
RUNTIME_GLIBC=2.34
GLIBC_LIBRARY='^(ld-linux-x86-64|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so\.[0-9]+$'
BINUTILS=x86_64-conda-linux-gnu

fail() {
  echo "${0##*/}: $*" >&2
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

# Copies a program to FOLDER/PATH, and the libraries that it needs to FOLDER/lib. A library with several names is stored
# once, under the first name found.
gather() {
  local program=$1 folder=$2 copy=$2/$3 index file needs needed source
  local -a files=("$copy")
  local -A name_of=()
  mkdir -p "$folder/lib" "${copy%/*}"
  install_elf "$program" "$copy" "\$ORIGIN/$(realpath --relative-to "${copy%/*}" "$folder/lib")"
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
  check_loads "$folder" "$3"
}

# Has the real loader resolve every library and symbol, without running the program.
check_loads() {
  local folder report library path
  folder=$(realpath "$1")
  report=$(env -i LD_TRACE_LOADED_OBJECTS=1 LD_BIND_NOW=1 LD_WARN=1 "$folder/$2" 2>&1) || fail "$1 does not load: $report"
  if grep -E 'not found|undefined symbol' <<< "$report" >&2; then
    fail "$1 does not load"
  fi
  while read -r library _ path; do
    [[ $library =~ $GLIBC_LIBRARY || $(realpath "${path% (*}") == "$folder"/lib/* ]] || fail "$1 loads $library from $path"
  done < <(grep -F ' => ' <<< "$report")
}
