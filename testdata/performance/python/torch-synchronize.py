# Waits for the device after every layer.
# sizes: 768 (rows)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    weights = torch.rand(size, size, device="cuda") / size

    def run(rounds):
        state = torch.ones_like(weights)
        for _ in range(rounds):
            state = (state @ weights).tanh() + 0.1
            if not FIXED:
                torch.cuda.synchronize()  # finding: wait-between-launches
        return state.sum()

    return run


main(prepare, rounds=800)
