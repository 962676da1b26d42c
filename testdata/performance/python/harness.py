"""Runs and times a PyTorch or CuPy program that wastes time.

Usage: [FIXED=1] python3 PROGRAM SIZE [REPEATS]
Each repeat prints its nanoseconds and a checksum of its result.
"""

import os
import sys
import time

FIXED = "FIXED" in os.environ
# The first rounds load kernels and fill the allocator's cache, which is not what is being measured.
WARM_UP_ROUNDS = 3


def synchronize():
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.synchronize()
    else:
        sys.modules["cupy"].cuda.Device().synchronize()


class Clock:
    def __enter__(self):
        synchronize()
        self.started = time.perf_counter_ns()

    def __exit__(self, *_):
        synchronize()
        self.elapsed = time.perf_counter_ns() - self.started


def main(prepare, rounds):
    """`prepare(size)` returns a function that does a number of rounds and returns a checksum."""
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    run, clock = prepare(size), Clock()
    run(WARM_UP_ROUNDS)
    for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 1):
        with clock:
            result = run(rounds)
        print(clock.elapsed, f"{float(result):.3g}")
