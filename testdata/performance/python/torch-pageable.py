# Uploads batches from ordinary memory.
# sizes: 16 (MiB)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    batches = [torch.rand(size << 8, 1024) for _ in range(8)]
    if FIXED:
        batches = [batch.pin_memory() for batch in batches]
    weights = torch.rand(1024, 256, device="cuda")

    def run(rounds):
        total = torch.zeros((), device="cuda")
        for step in range(rounds):
            batch = batches[step % len(batches)]
            batch.numpy()[0, 0] = step
            total += (batch.cuda() @ weights).mean()  # finding: unpinned-transfer
        return total

    return run


main(prepare, rounds=100)
