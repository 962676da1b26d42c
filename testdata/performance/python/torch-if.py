# Branches on a tensor in every step.
# sizes: 1024 (rows)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    weights = torch.rand(size, size, device="cuda") / size

    def run(rounds):
        state = torch.ones_like(weights)
        for _ in range(rounds):
            state = (state @ weights).tanh() + 0.1
            is_large = state.amax() > 0.2
            if FIXED:
                state = torch.where(is_large, state * 0.9, state)
            elif is_large:  # finding: hidden-synchronization
                state = state * 0.9
        return state.sum()

    return run


main(prepare, rounds=400)
