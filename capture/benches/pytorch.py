"""What recording costs in PyTorch, beside torch.profiler without stacks.

Usage: python capture/benches/pytorch.py TRACE_LINT [ROUNDS]
It needs a CUDA GPU, torch, torchvision and transformers. The weights are random.
"""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

WORKLOADS = ["generate", "train"]
# Makes new data, which is not timed, and returns the work on it.
Workload = Callable[[], Callable[[], object]]


def generate() -> Workload:
    """GPT-2 with 6 layers samples 64 tokens, which is bound by launches."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=6)).cuda().eval()
    options = {"do_sample": True, "min_new_tokens": 64, "max_new_tokens": 64, "pad_token_id": 0}

    def prepare() -> Callable[[], object]:
        prompt = torch.randint(1000, (1, 16), device="cuda")
        return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)

    return prepare


def train() -> Workload:
    """ResNet-18 takes 20 steps, each on 32 images of 224 x 224 from pinned memory."""
    import torch
    from torchvision.models import resnet18

    model = resnet18().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    batches = [torch.randn(32, 3, 224, 224).pin_memory() for _ in range(20)]
    labels = torch.arange(32, device="cuda")

    def steps() -> None:
        for batch in batches:
            optimizer.zero_grad()
            scores = model(batch.cuda(non_blocking=True))
            torch.nn.functional.cross_entropy(scores, labels).backward()
            optimizer.step()

    def prepare() -> Callable[[], object]:
        for batch in batches:
            batch += 0.01
        return steps

    return prepare


def serve(is_profiled: bool) -> None:
    """Runs each workload that standard input names, and prints its milliseconds."""
    import torch

    workloads = dict(zip(WORKLOADS, [generate(), train()]))
    for line in sys.stdin:
        work = workloads[line.strip()]()
        torch.cuda.synchronize()
        with torch.profiler.profile() if is_profiled else contextlib.nullcontext():
            start = time.perf_counter()
            work()
            torch.cuda.synchronize()
            elapsed = time.perf_counter() - start
        print(elapsed * 1000, flush=True)


def ask(server: "subprocess.Popen[str]", workload: str) -> float:
    assert server.stdin and server.stdout
    print(workload, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def compare(trace_lint: str, rounds: int) -> None:
    command = [sys.executable, __file__, "--serve"]
    commands = {
        "alone": command,
        "recorded": [trace_lint, "record", "--no-measure", "-o", "/dev/null", "--", *command],
        "torch.profiler": [*command, "--profile"],
    }
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        servers = [
            stack.enter_context(subprocess.Popen(each, stdin=pipe, stdout=pipe, text=True))
            for each in commands.values()
        ]
        print(f"ms, median (range) of {rounds}, and ratio")
        for workload in WORKLOADS:
            # Rounds interleave the cases, so that a slow minute hits them all. The first warms up.
            rows = [[ask(server, workload) for server in servers] for _ in range(rounds + 1)][1:]
            alone = statistics.median(row[0] for row in rows)
            for name, times in zip(commands, zip(*rows)):
                median = statistics.median(times)
                figure = f"{median:.0f} ({min(times):.0f}-{max(times):.0f})"
                print(f"{workload:9} {name:15} {figure:16} {median / alone:.2f}", flush=True)


if sys.argv[1] == "--serve":
    serve("--profile" in sys.argv)
else:
    compare(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 5)
