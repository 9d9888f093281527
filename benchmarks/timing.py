"""Timing and reporting that every benchmark shares."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

DATA = Path(os.environ.get("CROWSIGHT_DATA", "../shared/data")).resolve()
CROWSIGHT = (sys.executable, "-m", "crowsight")


def seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The median wall time of a call."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def run(*command: object) -> tuple[float, float]:
    """Run a program to its end. Returns its wall time in seconds and its peak memory in MB."""
    started = time.perf_counter()
    # Linux starts a child's peak at its parent's size, so a small process goes between.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kilobytes = subprocess.check_output([sys.executable, "-S", "-c", launcher, *map(str, command)])
    return time.perf_counter() - started, int(kilobytes) / 1024


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print Markdown, ready for docs/benchmarks.md."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
