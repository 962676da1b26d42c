# Keeps its state in NumPy between steps.
# sizes: 4 (MiB)
import cupy
import numpy
from harness import FIXED, main


def prepare(size):
    start = numpy.linspace(0, 1, size << 18, dtype=numpy.float32)

    def run(rounds):
        state = start
        for _ in range(rounds):
            on_device = cupy.asarray(state) + 1  # finding: round-trip-transfer
            state = on_device if FIXED else on_device.get()
        return state.sum()

    return run


main(prepare, rounds=100)
