# Reads a tensor element by element.
# sizes: 500 (elements)
import torch
from harness import FIXED, main


def prepare(size):
    values = torch.arange(size, device="cuda")

    def run(rounds):
        total = 0
        for shift in range(rounds):
            shifted = values + shift
            if FIXED:
                total += sum(shifted.tolist())
            else:
                for index in range(size):
                    total += shifted[index].item()  # finding: hidden-synchronization
        return total

    return run


main(prepare, rounds=10)
