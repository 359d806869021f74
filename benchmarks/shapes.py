"""Tables on which no default was chosen: `python -m benchmarks.shapes NAME DIR`."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from churncore.io.tables.writing import write_table


@dataclass(frozen=True)
class Shape:
    """A fifth of the features are categories, and the first of them has `values` values."""

    rows: int
    features: int
    values: int = 6
    files: int = 1
    suffix: str = "csv"


SHAPES = {
    "small": Shape(2000, 5),
    "large": Shape(2_000_000, 5),
    "wide": Shape(50_000, 300),
    "category": Shape(500_000, 5, values=50_000),
    "files": Shape(2_000_000, 5, files=1000),
    "gzip": Shape(2_000_000, 5, suffix="csv.gz"),
    "1M": Shape(1_000_000, 20),
    "10M": Shape(10_000_000, 20),
}


def batch(shape: Shape, first: int, rows: int) -> pa.RecordBatch:
    """Subscribers with log-logistic lifetimes."""
    random, kinds = np.random.default_rng(first), shape.features // 5
    numbers = random.standard_t(5, (shape.features - kinds, rows)).round(2)
    codes = [random.integers(6 if index else shape.values, size=rows) for index in range(kinds)]
    score = (
        0.5 * np.tanh(numbers[0] * numbers[1]) + 0.3 * np.abs(numbers[2]) + 0.4 * np.sin(codes[0])
    )
    start = random.integers(18_500, 20_000, rows, np.int32)
    end = start + np.exp(random.logistic(7 - score, 0.8)).clip(0, 1e5).astype(np.int32)
    columns = {
        "id": np.arange(first, first + rows),
        "start": pa.array(start, pa.date32()),
        "end": pa.array(end, pa.date32(), mask=end >= 20_000),
        **{f"x{index}": values for index, values in enumerate(numbers)},
    }
    labels = np.char.add("v", np.arange(shape.values).astype(str))
    return pa.record_batch(
        columns | {f"c{index}": pa.array(labels).take(own) for index, own in enumerate(codes)}
    )


def write(shape: Shape, folder: Path) -> None:
    """Write the table to `source`, and `config.yaml` beside it."""
    in_a_file = shape.rows // shape.files
    step = min(in_a_file, 50_000)
    for number in range(shape.files):
        firsts = range(number * in_a_file, (number + 1) * in_a_file, step)
        batches = (batch(shape, first, step) for first in firsts)
        write_table(
            str(folder / f"source/{number:04d}.{shape.suffix}"), batch(shape, 0, 1).schema, batches
        )
    data = {"source": "source", "id": "id", "subscriptions": {"start": "start", "end": "end"}}
    (folder / "config.yaml").write_text(yaml.safe_dump({"data": data, "output": "out"}))


if __name__ == "__main__":
    write(SHAPES[sys.argv[1]], Path(sys.argv[2]))
