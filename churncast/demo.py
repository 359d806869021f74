"""Simulated customers in a file, and a whole job on them."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from churncast import promotions
from churncast.simulation import as_durations, subscribers, transactions, true_survival
from churncore.console import note, progress
from churncore.drafts import write_whole
from churncore.errors import ChurncastError
from churncore.tables.writing import publish_table, writer_for

if TYPE_CHECKING:
    from churncast.jobs import Run

_DEMO_ROWS = 20_000
_TRUTH_DAYS = (30, 90, 180, 365, 730)
_DEMO_CONFIG = """\
# Written by `churncast demo`. Copy it, and point it at your own file.
data:
  source: customers.csv
  id: customer_id
  subscriptions: {start: start_date, end: end_date, active: active}
buckets: [30, 90, 180, 365, 730]
horizons: [30, 90, 365]
decision:
  horizon: 90
  value: {margin: monthly_fee, per: month}
  cost: 25
  save_rate: 0.3
  budget: 25000
output: .
"""


def simulate(output: str, rows: int, seed: int, kinds: list[str], truth: str | None = None) -> None:
    """Write simulated customers, and on request their true curves to a file apart."""

    def true_curves(batch: pa.RecordBatch) -> pa.RecordBatch:
        curves = {f"survival_{days}": true_survival(batch, days) for days in _TRUTH_DAYS}
        return pa.record_batch({"customer_id": batch["customer_id"]} | curves)

    for path in filter(None, (output, truth)):
        writer_for(path)
    if len(kinds) > 1 or (truth and {*kinds} - {"durations"}):
        raise ChurncastError("Give one kind of table at most. --truth is for subscribers alone.")
    makers: dict[str, Callable[[], Iterator[pa.RecordBatch]]] = {
        "subscriptions": lambda: subscribers(rows, seed),
        "durations": lambda: map(as_durations, subscribers(rows, seed)),
        "transactions": lambda: transactions(rows, seed),
        "promotions": lambda: iter(
            promotions.simulate(rows, seed=seed).drop(["true_roi"]).to_batches()
        ),
    }
    _write(output, makers[kinds[0] if kinds else "subscriptions"]())
    if truth:
        _write(truth, map(true_curves, subscribers(rows, seed)))


def demo(folder: Path) -> "Run":
    """Simulate customers in a folder, with a config beside them, and run it."""
    config = folder / "config.yaml"
    customers, first_line = folder / "customers.csv", _DEMO_CONFIG.encode().splitlines()[0]
    ours = config.is_file() and config.read_bytes().startswith(first_line)
    if not ours and folder.exists() and any(folder.iterdir()):
        raise ChurncastError(f"{folder} holds other files. Give the demo a new or empty folder.")
    # What is there already may have been edited, so it stays.
    if not ours:
        write_whole(str(config), _DEMO_CONFIG)
    if not customers.exists():
        simulate(str(customers), _DEMO_ROWS, seed=0, kinds=[])
        note(f"Simulated {_DEMO_ROWS:,} subscribers. Their config is {config}.")
    from churncast import jobs

    return jobs.run(config)


def _write(path: str, batches: Iterator[pa.RecordBatch]) -> None:
    with progress("Simulating", None, "rows") as advance:

        def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
            advance(len(batch), "")
            return batch

        first = next(batches)
        publish_table(path, first.schema, map(counted, chain([first], batches)))
