"""Trains a small Flax model on random batches."""

import jax
import numpy
import optax
from flax import nnx

rngs, random = nnx.Rngs(0), numpy.random.default_rng(0)
model = nnx.Sequential(nnx.Linear(512, 512, rngs=rngs), nnx.relu, nnx.Linear(512, 1, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)


@nnx.jit
def step(model: nnx.Module, optimizer: nnx.Optimizer, batch: numpy.ndarray) -> jax.Array:
    loss, gradients = nnx.value_and_grad(lambda model: (model(batch) ** 2).mean())(model)
    optimizer.update(model, gradients)
    return loss


batches = [random.random((256, 512), dtype=numpy.float32) for _ in range(200)]
print(f"{sum(float(step(model, optimizer, batch)) for batch in batches):.1f}")
