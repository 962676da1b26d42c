"""Fits a Gaussian process with BoTorch and GPyTorch."""

import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood

torch.manual_seed(0)
points = torch.rand(500, 4, dtype=torch.double).cuda()
model = SingleTaskGP(points, (6 * points).sin().sum(-1, keepdim=True))
fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
print(f"{model.posterior(points).mean.mean().item():.3f}")
