# Takes a tensor through NumPy and back, unchanged.
# sizes: 4 (MiB)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    start = torch.rand(size << 18, device="cuda")

    def run(rounds):
        state = start
        for _ in range(rounds):
            state = state + 1
            if not FIXED:
                array = state.cpu().numpy()
                state = torch.from_numpy(array).cuda()  # finding: round-trip-transfer
        return state.sum()

    return run


main(prepare, rounds=60)
