# Reads the residual in every step of a solver.
# sizes: 16 (MiB)
import cupy
from harness import FIXED, main


def prepare(size):
    start = cupy.linspace(0, 1, size << 18, dtype=cupy.float32)

    def run(rounds):
        state, total = start, 0
        for _ in range(rounds):
            new = cupy.cos(state) * 0.9
            residual = cupy.abs(new - state).sum()
            total += residual if FIXED else float(residual)  # finding: hidden-synchronization
            state = new
        return total

    return run


main(prepare, rounds=500)
