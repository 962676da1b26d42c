# Uses a side stream's copy without a wait.
import os

import torch

FIXED = "FIXED" in os.environ

batches = [torch.full((4096, 1024), float(step)).pin_memory() for step in range(20)]
targets = [torch.zeros(4096, 1024, device="cuda") for _ in batches]
side = torch.cuda.Stream()
total = torch.zeros((), device="cuda")
total += (targets[0] * 2).mean()
torch.cuda.synchronize()
for batch, target in zip(batches, targets):
    with torch.cuda.stream(side):
        target.copy_(batch, non_blocking=True)
    if FIXED:
        torch.cuda.current_stream().wait_stream(side)
    total += (target * 2).mean()  # finding: unordered-access
torch.cuda.synchronize()
print(total.item())
