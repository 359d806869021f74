"""Timing two ways of doing a job in turn, and printing them beside a target."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable


def seconds(job: Callable[[], object]) -> float:
    """How long a job takes."""
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def medians(repeats: int, *jobs: Callable[[], object]) -> list[float]:
    """Each job's median time. They take turns, so a busy spell on the machine hits them alike."""
    times = [[seconds(job) for job in jobs] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def import_seconds(modules: str) -> float:
    """How long a new process takes to import these modules."""
    command = [sys.executable, "-c", f"import {modules}"]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def verdict(name: str, rows: int, ours: float, peer: float, target: float | None) -> bool:
    """Print both speeds and their ratio, and say whether the ratio meets the target."""
    met = target is None or peer / ours >= target
    outcome = "no target" if target is None else f"target {target:g}x: {'met' if met else 'MISSED'}"
    print(
        f"{name}: churncast {ours:.2f} s ({rows / ours:,.0f} rows/s), "
        f"peer {peer:.2f} s ({rows / peer:,.0f} rows/s), {peer / ours:.1f}x, {outcome}",
        flush=True,
    )
    return met


def machine() -> str:
    """What the figures were measured on."""
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
