"""Running a command in a process of its own, with its time and its peak memory."""

import subprocess
import sys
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


# A process inherits its parent's peak memory, so a small one stands between us and the command.
_MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(time.perf_counter() - started, used.ru_maxrss / 1e6, used.ru_utime + used.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def python(*arguments: object) -> Usage:
    """Run Python, and stop if it fails. An alarm from `monitor` is no failure."""
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 3, 4):
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    seconds, gigabytes, busy = map(float, done.stdout.split())
    return Usage(seconds, gigabytes, busy / seconds, done.stderr)


def churncast(*arguments: object) -> Usage:
    """Run a command."""
    return python("-m", "churncast", *arguments)


def check(name: str, value: float, target: float, higher: bool = False) -> bool:
    """Print a figure beside its target, and say whether it meets it."""
    met = value >= target if higher else value <= target
    print(f"{name}: {value:.3g} (target {target:g}): {'met' if met else 'MISSED'}", flush=True)
    return met
