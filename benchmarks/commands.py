"""Running a command in a process of its own, with its time and its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """What a process took."""

    seconds: float
    gigabytes: float
    cores: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def python(*arguments: object) -> Usage:
    """Run Python, and stop if it fails. An alarm from `monitor` is no failure."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = (
            time.perf_counter() - started,
            os.waitstatus_to_exitcode(status),
        )
        output.seek(0)
        text = output.read()
    if process.returncode not in (0, 3, 4):
        sys.exit(f"{arguments} failed:\n{text}")
    return Usage(seconds, usage.ru_maxrss / 1e6, (usage.ru_utime + usage.ru_stime) / seconds, text)


def churncast(*arguments: object) -> Usage:
    """Run a command."""
    return python("-m", "churncast", *arguments)


def check(name: str, value: float, target: float, higher: bool = False) -> bool:
    """Print a figure beside its target, and say whether it meets it."""
    met = value >= target if higher else value <= target
    print(f"{name}: {value:.3g} (target {target:g}): {'met' if met else 'MISSED'}", flush=True)
    return met
