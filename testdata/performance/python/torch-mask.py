# Uploads a fixed mask in every step.
# sizes: 1024 (rows)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    mask = torch.ones(size, size).tril()
    kept = mask.cuda()
    scores = torch.rand(size, size, device="cuda")

    def run(rounds):
        total = torch.zeros((), device="cuda")
        for _ in range(rounds):
            on_device = kept if FIXED else mask.cuda()  # finding: duplicate-upload
            total += (scores * on_device).softmax(-1).amax()
        return total

    return run


main(prepare, rounds=200)
