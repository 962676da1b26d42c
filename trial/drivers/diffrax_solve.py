"""Integrates a stiff equation for many starting points with Diffrax."""

import diffrax
import jax
import numpy


@jax.jit
@jax.vmap
def solve(start: jax.Array) -> jax.Array:
    term = diffrax.ODETerm(lambda time, state, _: -20 * state + time)
    return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 1, 0.02, start).ys


starts = numpy.linspace(0, 1, 1 << 18, dtype=numpy.float32)
print(f"{sum(float(solve(starts).mean()) for _ in range(20)):.3f}")
