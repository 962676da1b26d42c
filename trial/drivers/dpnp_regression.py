"""Fits a line by gradient descent with dpnp, which is written in SYCL."""

import dpnp

x = dpnp.linspace(0, 1, 1 << 16, dtype=dpnp.float32)
y, slope = 3 * x + 0.1 * dpnp.sin(50 * x), 0.0
for _ in range(40):
    slope -= float(dpnp.mean((slope * x - y) * x))
print(f"{slope:.3f}")
