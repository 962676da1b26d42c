# Has NumPy do what PyTorch could do on the device.
# sizes: 4 (MiB)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    start = torch.rand(size << 18, device="cuda")

    def run(rounds):
        state = start
        for _ in range(rounds):
            state = state * 3.7 * (1 - state)
            if FIXED:
                state = state.clamp(0.3, 0.8)
            else:
                array = state.cpu().numpy()  # finding: hidden-synchronization
                state = torch.from_numpy(array.clip(0.3, 0.8)).cuda()
        return state.sum()

    return run


main(prepare, rounds=60)
