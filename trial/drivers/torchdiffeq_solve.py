"""Integrates a neural differential equation with torchdiffeq's adaptive solver."""

import torch
from torchdiffeq import odeint

torch.manual_seed(0)
field = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh()).cuda()
start, times = torch.rand(256, 64).cuda(), torch.linspace(0, 10, 20).cuda()
with torch.no_grad():
    path = odeint(lambda _, state: field(state) - state, start, times, rtol=1e-6, atol=1e-7)
print(f"{path.mean().item():.4f}")
