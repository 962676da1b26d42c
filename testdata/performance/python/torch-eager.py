# Runs a small model one launch at a time.
# sizes: 12 (layers)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    layers = [part for _ in range(size) for part in (torch.nn.Linear(64, 64), torch.nn.Tanh())]
    model = torch.nn.Sequential(*layers).cuda().requires_grad_(False)
    batch = torch.rand(8, 64, device="cuda")
    if FIXED:
        model(batch)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            captured = model(batch)

    def run(rounds):
        for _ in range(rounds):
            if FIXED:
                graph.replay()
                output = captured
            else:
                output = model(batch)  # finding: launch-bound-kernels
        return output.sum()

    return run


main(prepare, rounds=300)
