#!/usr/bin/env python3
"""Runs trace-lint on real programs, and shows the findings that a change gains and loses."""

import argparse
import csv
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from record import record
from workloads import WORKLOADS, prepare

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "target" / "trial"
STORED = ROOT / "trial" / "traces"
VERDICTS = ["act", "useless", "false", "unlabelled"]


@dataclass(frozen=True, order=True)
class Finding:
    workload: str
    rule: str
    severity: str
    fingerprint: str
    message: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.workload}: {self.severity}: {self.message} [{self.rule}]"


def build(source: Path, target: Path) -> Path:
    cargo = ["cargo", "build", "--quiet", "--release", "--package", "trace-lint"]
    subprocess.run([*cargo, "--target-dir", target], cwd=source, check=True)
    return target / "release" / "trace-lint"


def build_revision(revision: str) -> Path:
    name = subprocess.check_output(["git", "rev-parse", revision], cwd=ROOT, text=True).strip()
    source = FOLDER / "revisions" / name
    if not source.exists():
        source.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", name], cwd=ROOT)
        subprocess.run(["tar", "--extract", "--touch"], input=archive, cwd=source, check=True)
    return build(source, source / "target")


def workload_of(trace: Path) -> str:
    return trace.name.split(".")[0]


def findings(binary: Path, traces: list[Path]) -> set[Finding]:
    command: list[str | Path] = [binary, "--format", "json", "--fail-on", "never", *traces]
    if traces[0].parent == STORED:
        command += ["--devices", STORED / "devices.json"]
    keys = ("rule", "severity", "fingerprint", "message")
    return {
        Finding(workload_of(Path(found["trace"])), *(found[key] for key in keys))
        for found in json.loads(subprocess.check_output(command))["findings"]
    }


def verdict(finding: Finding, labels: list[dict[str, str]]) -> str:
    for label in labels:
        is_its_rule = label["rule"] == finding.rule
        if is_its_rule and re.fullmatch(label["workload"], finding.workload):
            if re.search(label["message"], finding.message):
                return label["verdict"]
    return "unlabelled"


def print_table(traces: list[Path], found: set[Finding]) -> None:
    with open(ROOT / "trial" / "labels.tsv", newline="") as table:
        labels = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    counts: Counter[tuple[str, str, str]] = Counter()
    for finding in sorted(found):
        judged = "" if finding.severity == "note" else verdict(finding, labels)
        counts.update((name, finding.severity, judged) for name in (finding.workload, "all"))
        if judged in ("false", "unlabelled"):
            print(f"{judged}: {finding}")
    print("\n| Workload | Errors | Warnings | Notes |\n|---|---|---|--:|")
    for name in [*map(workload_of, traces), "all"]:
        cells = [
            ", ".join(f"{n} {judged}" for judged in VERDICTS if (n := counts[name, level, judged]))
            for level in ("error", "warning")
        ]
        print(f"| {name} | {cells[0]} | {cells[1]} | {counts[name, 'note', '']} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", help="the git revision to compare the working tree with")
    parser.add_argument("--only", default="", help="a pattern for the workloads to run")
    parser.add_argument("--traces", type=Path, help="where they are kept")
    parser.add_argument("--sanitize", action="store_true", help="record with that option")
    parser.add_argument("--binary", type=Path, help="use this build, not the working tree's")
    parser.add_argument("--no-record", action="store_true", help="only read existing traces")
    parser.add_argument("--stored", action="store_true", help="read the traces in trial/traces")
    options = parser.parse_args()
    options.traces = options.traces or FOLDER / ("sanitized" if options.sanitize else "traces")

    binary = options.binary.resolve() if options.binary else build(ROOT, ROOT / "target")
    agree = True
    if not options.no_record and not options.stored:
        prepare(FOLDER)
        flags = ["--sanitize"] if options.sanitize else []
        agree = record(binary, FOLDER, options.traces.resolve(), options.only, flags)
    wanted = [
        options.traces / f"{w.name}.atp" for w in WORKLOADS if re.search(options.only, w.name)
    ]
    if options.stored:
        wanted = sorted(path for path in STORED.glob("*.gz") if re.search(options.only, path.name))
    traces = [trace for trace in wanted if trace.exists()]
    now = findings(binary, traces)
    if options.base:
        before = findings(build_revision(options.base), traces)
        for change, changed in {"gained": now - before, "lost": before - now}.items():
            print(f"{len(changed)} {change}", *sorted(changed), sep="\n  ")
    print_table(traces, now)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
