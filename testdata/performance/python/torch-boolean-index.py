# Selects with a mask where `torch.where` would do.
# sizes: 1 (MiB)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    values = torch.randn(size << 18, device="cuda")

    def run(rounds):
        total = torch.zeros((), device="cuda")
        for step in range(rounds):
            shifted = values + step / 1000
            if FIXED:
                total += torch.where(shifted > 0, shifted, 0).sum()
            else:
                total += shifted[shifted > 0].sum()  # finding: hidden-synchronization
        return total

    return run


main(prepare, rounds=500)
