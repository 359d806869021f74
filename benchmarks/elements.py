"""What the pipelines pass between their steps, at 1M and at 10M rows of CSV.

On Beam, each item and result of a step is an element, and each other argument a side input.
"""

import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa

from benchmarks import scale, table
from benchmarks.commands import check
from churncast.jobs.predict import predict
from churncast.jobs.preprocess import preprocess
from churncast.jobs.train import train
from churncore.config import Config
from churncore.config.request import Request
from churncore.execution.beam_options import Runner
from churncore.execution.flow import Flow
from churncore.io.tables.writing import write_table


class Measured(Flow):
    """Runs the steps in this process, and notes the size of what Beam would pass on."""

    def __init__(self) -> None:
        self.largest, self.items = 0, 0

    def seen(self, value):
        """Note a value's pickled size, and return the value."""
        self.largest = max(self.largest, len(pickle.dumps(value)))
        return value

    def call(self, name, function, *arguments):
        """Run a step."""
        return self.seen(function(*map(self.seen, arguments)))

    def gather(self, name, function, merge, items, *arguments):
        """Run a step on each item."""
        self.items += len(self.seen(items))
        self.seen(arguments)
        results = (self.seen(function(n, item, *arguments)) for n, item in enumerate(items))
        return self.seen(merge(results))


@contextmanager
def measured(found: list[Measured]) -> Iterator[None]:
    """Measure the pipeline that the block runs, and append its flow to `found`."""
    found.append(flow := Measured())
    with patch.object(Runner, "flow", contextmanager(lambda _: iter([flow]))):
        yield


def pipelines(folder: Path, millions: int) -> dict[str, Measured]:
    """Run each pipeline. The first size trains the model that both predict with."""
    source, log, found = folder / "table.csv", folder / "log.csv", []
    tables = (table.customers(1_000_000, seed) for seed in range(millions))
    batches = (
        batch
        for seed, cells in enumerate(tables)
        for batch in cells.set_column(
            0, "customer", pa.arange(seed * 1_000_000, (seed + 1) * 1_000_000)
        ).to_batches()
    )
    schema = table.customers(1).schema.set(0, pa.field("customer", pa.int64()))
    write_table(str(source), schema, batches)
    lines = (scale.merchants(10_000 * copy, 10_000, 1_000_000) for copy in range(millions))
    write_table(str(log), scale.merchants(0, 2, 1).schema, lines)
    config = table.config(source, folder / "out", training={"epochs": 1})
    with measured(found):
        preprocess(config)
    if not (folder / "out/model").exists():
        train(config)
    with measured(found):
        predict(str(folder / "out"), str(source), f"{folder}/scores/*.parquet", Request())
    kind = {"time": "date", "amount": "amount", "window": 240, "step": 30}
    data = {"source": str(log), "id": "customer", "transactions": kind}
    with measured(found):
        preprocess(Config(data=data, output=str(folder / "of_log")))
    return dict(zip(("preprocess", "predict", "preprocess a log"), found, strict=True))


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = (pipelines(Path(folder), millions) for millions in (1, 10))
    met = []
    for name, one in small.items():
        ten = large[name]
        print(
            f"{name}: {one.largest / 1e6:.2f} and {ten.largest / 1e6:.2f} MB, "
            f"{one.items} and {ten.items} work items"
        )
        met += [check("growth of the largest", ten.largest / one.largest, 2), ten.items > one.items]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
