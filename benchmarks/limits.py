"""What the machine allows: moving the bytes alone, and the matrix products alone."""

import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks import timing
from churncore.execution.parallel import ordered_map

_BLOCK = bytes(1 << 20)


def reading(source: Path) -> float:
    """The seconds that Arrow takes to read a file once."""
    read = csv.read_csv if source.suffix == ".csv" else pq.read_table
    return timing.medians(3, lambda: read(source))[0]


def writing(size: int) -> float:
    """The seconds that writing so many bytes from memory takes."""

    def write(path: Path) -> None:
        with path.open("wb", buffering=0) as file:
            file.writelines([_BLOCK] * 32)

    def write_all() -> None:
        with tempfile.TemporaryDirectory() as folder:
            list(ordered_map(write, (Path(folder, str(n)) for n in range(size >> 25))))

    return timing.medians(3, write_all)[0]


def products(rows: int, widths: list[int], members: int = 1, training: bool = False) -> float:
    """The seconds that a network's products would take at the speed of one large product."""
    square = np.ones((2048, 2048), np.float32)
    rate = len(square) ** 3 / min(timing.seconds(lambda: square @ square) for _ in range(5))
    layers = [inputs * outputs for inputs, outputs in pairwise(widths)]
    # Going back takes two more products in each layer, but one in the first.
    return rows * members * (3 * sum(layers) - layers[0] if training else sum(layers)) / rate
