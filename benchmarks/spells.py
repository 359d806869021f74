"""Preprocessing 10M renewal rows of 500,000 customers, beside 10M rows of one customer each."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from benchmarks import table, timing
from benchmarks.commands import check, churncast

MOST_GIGABYTES, MOST_TIMES_AS_LONG, ROWS_OF_A_CUSTOMER = 2, 2, 20
TODAY = 20_000  # days since 1970


def subscriptions(rows: int, each: int) -> pa.Table:
    """Shuffled rows, `each` to a customer on average. A fiftieth of the renewals change plan."""
    random = np.random.default_rng(0)
    customer = np.sort(random.integers(rows // each, size=rows)) if each > 1 else np.arange(rows)
    counts = np.bincount(customer)
    number = np.arange(rows) - (np.cumsum(counts) - counts)[customer]
    days = np.full(len(counts), 30) if each > 1 else random.integers(1, 900, len(counts))
    days_gone = np.maximum(
        random.integers(-900, 900, len(counts)), -random.integers(1, 30, len(counts))
    )
    start = (TODAY - days_gone - counts * days)[customer] + number * days[customer]
    end = start + days[customer]
    plan = (customer + np.cumsum(random.random(rows) < 0.02)) % 4
    columns = {
        "customer": pa.array(customer).cast(pa.string()),
        "start": pa.array(np.minimum(start, TODAY).astype(np.int32), pa.date32()),
        "end": pa.array(end.astype(np.int32), pa.date32(), mask=(end > TODAY) & (each == 1)),
        "plan": pa.array(["basic", "plus", "pro", "team"]).take(plan),
        "fee": 10.0 * (1 + plan),
        "region": pa.array([f"region {n}" for n in range(12)]).take(customer % 12),
        "seats": random.integers(1, 50, len(counts))[customer],
        "age": random.integers(18, 80, len(counts))[customer],
    }
    return pa.table(columns).take(random.permutation(rows))


def write(rows: int, each: int, path: Path) -> Path:
    """Write such a table."""
    return table.write(subscriptions(rows, each), path)


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, met = parser.parse_args().rows, []
    print(timing.machine())
    for suffix in ("csv", "parquet"):
        usage = {}
        for name, each in (("plain", 1), ("renewals", ROWS_OF_A_CUSTOMER)):
            with tempfile.TemporaryDirectory() as folder:
                # A child process starts with its parent's peak memory, so the parent stays small.
                with ProcessPoolExecutor(1) as pool:
                    source = pool.submit(write, rows, each, Path(folder, f"rows.{suffix}")).result()
                dates = {"start": "start", "end": "end"}
                data = {"source": source.name, "id": "customer", "subscriptions": dates}
                (config := Path(folder, "config.yaml")).write_text(yaml.safe_dump({"data": data}))
                usage[name] = churncast("preprocess", config)
            print(f"{suffix}, {name}: {usage[name]}")
        ratio = usage["renewals"].seconds / usage["plain"].seconds
        met.append(check("times as long", ratio, MOST_TIMES_AS_LONG))
        met.append(check("gigabytes", usage["renewals"].gigabytes, MOST_GIGABYTES))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
