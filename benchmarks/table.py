"""The speed benchmarks' table: 16 numbers and 4 categories, on a grid of 24 intervals."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from churncore.config import Config

NUMBERS = [f"number_{index}" for index in range(16)]
CATEGORIES = {"plan": 3, "channel": 5, "device": 8, "region": 16}
INTERVALS = [30.0 * step for step in range(1, 25)]
BUCKETS = [60.0, 120.0, 180.0, 240.0]
HORIZONS = [30.0, 90.0]


def customers(rows: int, seed: int = 0) -> pa.Table:
    """Customers with Weibull lifetimes that depend on their features, about half censored."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(len(NUMBERS), rows)).round(3)
    codes = {name: random.integers(count, size=rows) for name, count in CATEGORIES.items()}
    score = (
        0.5 * numbers[0]
        + 0.3 * numbers[1] ** 2
        + 0.4 * numbers[2] * numbers[3]
        + 0.5 * np.sin(2 * numbers[4])
        + 0.1 * numbers[5:10].sum(axis=0)
        + 0.3 * codes["plan"]
        + 0.3 * np.cos(codes["region"])
    )
    shape = np.where(codes["channel"] < 2, 0.8, 1.3)
    stay = np.ceil(900 * (random.exponential(size=rows) / np.exp(score)) ** (1 / shape))
    seen = random.integers(1, 1000, rows)
    return pa.table(
        {
            "customer": pa.array(np.arange(rows)).cast(pa.string()),
            "duration": np.minimum(stay, seen).astype(np.int32),
            "event": (stay <= seen).astype(np.int8),
            **dict(zip(NUMBERS, numbers, strict=True)),
            **{
                name: pa.array([f"{name}_{code}" for code in range(count)]).take(codes[name])
                for name, count in CATEGORIES.items()
            },
        }
    )


def write(table: pa.Table, path: Path) -> Path:
    """Write the table as Parquet or CSV, by the path's suffix."""
    if path.suffix == ".csv":
        csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    else:
        pq.write_table(table, path)
    return path


def config(source: Path, output: Path, **sections: object) -> Config:
    """The job that every speed benchmark runs a part of."""
    durations = {"duration": "duration", "event": "event"}
    return Config(
        data={"source": str(source), "id": "customer", "durations": durations},
        intervals=INTERVALS,
        buckets=BUCKETS,
        horizons=HORIZONS,
        output=str(output),
        **sections,
    )
