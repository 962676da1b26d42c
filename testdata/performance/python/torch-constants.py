# Makes a small tensor from a list in every step.
# sizes: 1024 (rows)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    weights = torch.rand(size, size, device="cuda") / size
    kept = torch.tensor([0.5], device="cuda")

    def run(rounds):
        state, half = torch.ones_like(weights), kept
        for _ in range(rounds):
            if not FIXED:
                half = torch.tensor([0.5], device="cuda")  # finding: duplicate-upload
            state = (state @ weights).tanh() * half + 0.1
        return state.sum()

    return run


main(prepare, rounds=400)
