# Reads a non-blocking download too early. It takes --sanitize to see that.
import os

import torch

FIXED = "FIXED" in os.environ

weights = torch.rand(4096, 4096, device="cuda")
total = 0.0
for step in range(20):
    result = (weights @ weights).fill_(step)[:256].to("cpu", non_blocking=True)
    if FIXED:
        torch.cuda.synchronize()
    total += float(result.numpy()[128, 0])  # finding: host-memory-read-in-flight
    torch.cuda.synchronize()
print(total)
