#!/bin/bash
# What recording costs, on the first GPU or else on any device.
# Usage: capture/benches/overhead.sh TRACE_LINT [ROUNDS [WORKLOAD...]]
# A workload is `openmm`, which needs that package from PyPI, `cuda`, which needs nvcc, or the
# arguments of overhead.c.
# CFLAGS and LDFLAGS can say where OpenCL's headers and loader are. OPTIONS go to `record`.
set -euo pipefail
trace_lint=$1 rounds=${2:-5} workloads=("${@:3}") here=$(dirname "$0")
[ ${#workloads[@]} -gt 0 ] || workloads=(launches events set {write,read}\ {new,same}\ 16)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
read -ra flags <<<"${CFLAGS:-} ${LDFLAGS:--lOpenCL}"
read -ra options <<<"${OPTIONS:-}"
[ "${workloads[*]}" = cuda ] ||
  cc -O2 -g -Wall -Wextra -Werror "$here/overhead.c" -o "$work/overhead" "${flags[@]}"
[[ "${workloads[*]}" != *cuda* ]] || nvcc -O2 -g -arch=native "$here/launches.cu" -o "$work/cuda"

# Rounds interleave the cases, so that a slow minute hits them all.
for _ in $(seq "$rounds"); do
  for workload in "${workloads[@]}"; do
    read -ra command <<<"$work/overhead $workload"
    [ "$workload" != openmm ] || command=(python3 "$here/openmm_water.py" 3000)
    [ "$workload" != cuda ] || command=("$work/cuda")
    "${command[@]}" | tail -1 >>"$work/alone $workload"
    "$trace_lint" record --no-measure -o /dev/null "${options[@]}" -- "${command[@]}" 2>/dev/null |
      tail -1 >>"$work/recorded $workload"
  done
done

summarize() {
  sort -n "$1" | awk '{ all[NR] = $1 } END { print all[int(NR / 2) + 1], all[1], all[NR] }'
}
echo "median (range) of $rounds: alone, recorded, ratio"
for workload in "${workloads[@]}"; do
  echo "$(summarize "$work/alone $workload") $(summarize "$work/recorded $workload")" |
    awk -v name="$workload" \
      '{ printf "%-16s %d (%d-%d)  %d (%d-%d)  %.2f\n", name, $1, $2, $3, $4, $5, $6, $4 / $1 }'
done
