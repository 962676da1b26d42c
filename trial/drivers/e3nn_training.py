"""Trains one of e3nn's tensor products on random features."""

import torch
from e3nn import o3

torch.manual_seed(0)
irreps, harmonics = o3.Irreps("32x0e + 32x1o + 16x2e"), o3.Irreps.spherical_harmonics(2)
product = o3.FullyConnectedTensorProduct(irreps, harmonics, irreps).cuda()
features, directions = irreps.randn(20000, -1).cuda(), torch.randn(20000, 3).cuda()
optimizer = torch.optim.SGD(product.parameters(), lr=1e-3)
for _ in range(30):
    optimizer.zero_grad()
    loss = product(features, o3.spherical_harmonics(harmonics, directions, True)).square().mean()
    loss.backward()
    optimizer.step()
print(f"{loss.item():.3f}")
