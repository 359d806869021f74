"""The HTTP server's latency, and its errors and memory under load, on 127.0.0.1."""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

import churncast
from benchmarks import timing
from churncast.simulation import subscribers

MEDIAN_MS, SLOW_MS, THOUSAND_MS = 2, 20, 50
CONNECTIONS, GROWTH_MB = 32, 20


def requests(port: int, bodies: list[bytes], seconds: float) -> tuple[list[float], int]:
    """Send the bodies in turn on one connection. Gives their milliseconds, and the errors."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    times, errors, until = [], 0, time.monotonic() + seconds
    while time.monotonic() < until:
        started = time.perf_counter()
        connection.request("POST", "/predict", bodies[len(times) % len(bodies)])
        reply = connection.getresponse()
        reply.read()
        times.append(1000 * (time.perf_counter() - started))
        errors += reply.status != 200
    connection.close()
    return times, errors


def megabytes(process: subprocess.Popen) -> float:
    """A process's resident memory, on Linux."""
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
    )


def measure(server: subprocess.Popen, rows: list[dict], seconds: float) -> bool:
    """Print each figure beside its target, and say whether all are met."""
    port = int(re.search(r"127.0.0.1:(\d+)", server.stderr.readline())[1])
    ones = [json.dumps({"instances": [row]}, default=str).encode() for row in rows]
    one, errors = requests(port, ones, 5)
    median, slow = np.percentile(one, [50, 99])
    print(
        f"one instance: median {median:.2f} ms (target {MEDIAN_MS}), 99% {slow:.1f} ms ({SLOW_MS})"
    )
    many, more = requests(port, [json.dumps({"instances": rows}, default=str).encode()], 3)
    print(f"1,000 instances: median {np.median(many):.1f} ms (target {THOUSAND_MS})")

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        loads = [pool.submit(requests, port, ones, seconds) for _ in range(CONNECTIONS)]
        time.sleep(seconds / 6)
        early = megabytes(server)
    late, count = megabytes(server), sum(len(load.result()[0]) for load in loads)
    errors += more + sum(load.result()[1] for load in loads)
    print(
        f"{CONNECTIONS} connections for {seconds:g} s: {count:,} requests, {errors} errors, ",
        end="",
    )
    print(f"memory {early:.0f} MB, then {late:.0f} MB")
    quick = median < MEDIAN_MS and slow < SLOW_MS and np.median(many) < THOUSAND_MS
    return quick and not errors and late - early < GROWTH_MB


def main() -> None:
    """Run the benchmark on the default model, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds = parser.parse_args().seconds
    print(timing.machine())
    table = pa.Table.from_batches(subscribers(5000))
    with tempfile.TemporaryDirectory() as folder:
        dates = {"start": "start_date", "end": "end_date", "active": "active"}
        churncast.fit(table, id="customer_id", **dates).save(folder)
        command = [sys.executable, "-m", "churncast", "serve", folder, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                met = measure(server, next(subscribers(1000, seed=1)).to_pylist(), seconds)
            finally:
                server.terminate()
    sys.exit(not met)


if __name__ == "__main__":
    main()
