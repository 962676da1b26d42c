# Empties the allocator's cache in every step.
# sizes: 1024 (features)
import torch
from harness import FIXED, main


def prepare(size):
    torch.manual_seed(0)
    layers = [part for _ in range(4) for part in (torch.nn.Linear(size, size), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    batch = torch.rand(4096, size, device="cuda")

    def run(rounds):
        total = 0
        for _ in range(rounds):
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            total += loss.detach()
            if not FIXED:
                torch.cuda.empty_cache()  # finding: allocation-churn
        return total

    return run


main(prepare, rounds=100)
