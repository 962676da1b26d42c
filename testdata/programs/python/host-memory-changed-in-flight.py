# Refills a pinned batch while its upload is pending.
import os

import torch

FIXED = "FIXED" in os.environ

weights = torch.rand(4096, 4096, device="cuda")
staging = torch.empty(4096, 64, pin_memory=True)
uploaded = torch.cuda.Event()
total = torch.zeros((), device="cuda")
for step in range(20):
    if FIXED:
        uploaded.synchronize()
    staging.numpy().fill(step)
    busy = weights @ weights
    batch = staging.to("cuda", non_blocking=True)  # finding: host-memory-changed-in-flight
    uploaded.record()
    total += batch.mean()
print(total.item())
