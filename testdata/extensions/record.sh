#!/usr/bin/env bash
# Records the programs of this folder into testdata/traces.
# Usage: record.sh TRACE_LINT pocl|intel
# The driver must be the only platform. Intel's is `intel-opencl-rt` on PyPI, and needs `dpctl` too.
set -euo pipefail
trace_lint=$(realpath "$1") driver=$2
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Takes the trace's name and the command, and leaves this machine's paths out.
record() {
  local prefixes
  prefixes=$(python3 -c 'from sys import *; print(f"s|{prefix}|/opt/venv|g;s|{base_prefix}|/usr|g")')
  "$trace_lint" record -o "$work/trace.atp" -- "${@:2}"
  sed "s|$work|/app/build|g; s|$PWD|/app|g; $prefixes; s|^OS Version=.*|OS Version=Linux|" \
    "$work/trace.atp" >"testdata/traces/$driver-$1.atp"
}

# Takes the program's name and the compiler's flags.
record_both_forms() {
  cc -g "${@:2}" "testdata/extensions/$1.c" -o "$work/$1" -lOpenCL
  record "$1" "$work/$1"
  cc -g "${@:2}" -DFIXED "testdata/extensions/$1.c" -o "$work/$1" -lOpenCL
  record "$1-fixed" "$work/$1"
}

if [ "$driver" = pocl ]; then
  record_both_forms command-buffer-race
else
  record_both_forms command-buffer-race -DWITH_PROPERTIES
  record_both_forms usm-race
  record sycl-uploads python3 testdata/extensions/sycl_uploads.py
fi
