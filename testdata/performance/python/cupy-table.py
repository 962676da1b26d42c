# Uploads a fixed table in every step.
# sizes: 4 (MiB)
import cupy
import numpy
from harness import FIXED, main


def prepare(size):
    table = numpy.linspace(0, 1, size << 18, dtype=numpy.float32)
    kept = cupy.asarray(table)

    def run(rounds):
        state = cupy.zeros_like(kept)
        for _ in range(rounds):
            on_device = kept if FIXED else cupy.asarray(table)  # finding: duplicate-upload
            state = state * 0.5 + on_device
        return state.sum()

    return run


main(prepare, rounds=200)
