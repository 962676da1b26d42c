"""Records the workloads, and checks that the recorder leaves their results alone."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from workloads import WORKLOADS, Workload

TIMEOUT_S = 900


def result(workload: Workload, prefix: list[str], folder: Path) -> tuple[int, str]:
    run = subprocess.run(
        [*prefix, *shlex.split(workload.command)],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        timeout=TIMEOUT_S,
        check=False,
    )
    output = run.stdout.decode(errors="replace")
    return run.returncode, re.sub(workload.varies, "", output) if workload.varies else output


def record(binary: Path, folder: Path, traces: Path, wanted: str, options: list[str]) -> bool:
    """Records the wanted workloads that have no trace yet. Says whether all results agreed."""
    os.environ["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    # OpenCV takes only a GPU unless it is told otherwise.
    os.environ.setdefault("OPENCV_OPENCL_DEVICE", ":ALL:0")
    traces.mkdir(parents=True, exist_ok=True)
    agree = True
    for workload in WORKLOADS:
        trace = traces / f"{workload.name}.atp"
        if trace.exists() or not re.search(wanted, workload.name):
            continue
        if not shutil.which(shlex.split(workload.command)[0]):
            print(f"{workload.name}: skipped, as it is not installed", file=sys.stderr)
            continue
        plain = result(workload, [], folder)
        recorder = [str(binary), "record", *options, "-o", str(trace), "--"]
        recorded = result(workload, recorder, folder)
        print(f"{workload.name}: exit {plain[0]}, same result: {plain == recorded}", flush=True)
        if plain != recorded:
            agree = False
            for form, (status, output) in {"plain": plain, "recorded": recorded}.items():
                trace.with_suffix(f".{form}.txt").write_text(f"{output}\nexit {status}\n")
    return agree
