#!/bin/bash
# What recording costs, on the first GPU or else on any device.
# Usage: capture/benches/overhead.sh TRACE_LINT [ROUNDS [MIB...]]
# CFLAGS and LDFLAGS can say where OpenCL's headers and loader are.
set -euo pipefail
trace_lint=$1 rounds=${2:-5} sizes=("${@:3}")
[ ${#sizes[@]} -gt 0 ] || sizes=(16 256)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
read -ra flags <<<"${CFLAGS:-} ${LDFLAGS:--lOpenCL}"
cc -O2 -g -Wall -Wextra -Werror "$(dirname "$0")/overhead.c" -o "$work/overhead" "${flags[@]}"

alone() { "$work/overhead" "$@"; }
record() { "$trace_lint" record --no-measure -o "$work/trace.atp" "$@" 2>/dev/null; }
recorded() { record -- "$work/overhead" "$@"; }
unhashed() { record --no-hashes -- "$work/overhead" "$@"; }

cases=("alone calls" "alone floor" "recorded calls" "alone set" "recorded set")
for size in "${sizes[@]}"; do
  for direction in write read; do
    cases+=("alone $direction $size" "recorded $direction $size")
  done
done
cases+=("unhashed write $size")

# Rounds interleave the cases, so that a slow minute hits them all.
for _ in $(seq "$rounds"); do
  for case in "${cases[@]}"; do
    figure=$($case)
    echo "$case: $figure" >&2
    echo "$figure" >>"$work/$case"
  done
done
echo "median (range) of $rounds; writes and reads in µs, the rest in ns per call"
for case in "${cases[@]}"; do
  mapfile -t sorted < <(sort -n "$work/$case")
  printf '%-20s %8s (%s-%s)\n' "$case" "${sorted[rounds / 2]}" "${sorted[0]}" "${sorted[-1]}"
done
