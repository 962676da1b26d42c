# Reads each parameter's gradient norm by itself.
# sizes: 1536 (features)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    layers = [part for _ in range(4) for part in (torch.nn.Linear(size, size), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    batch = torch.rand(1024, size, device="cuda")

    def run(rounds):
        total = 0
        for _ in range(rounds):
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            for parameter in model.parameters():
                norm = parameter.grad.norm()
                total += norm if FIXED else norm.item()  # finding: hidden-synchronization
        return total

    return run


main(prepare, rounds=100)
