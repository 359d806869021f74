"""`churncast simulate` and `churncast demo`: writing simulated data, and running a job on it."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from churncast import promotions
from churncast.simulated_business import TABLES, business
from churncast.simulation import as_durations, subscribers, transactions, true_survival
from churncore.console import note, progress
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.atomic import write_atomically
from churncore.io.tables.writing import publish_table, writer_for

if TYPE_CHECKING:
    from churncast.jobs.run import Run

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
_BUSINESS_ROWS = 3000
_BUSINESS_CONFIG = """\
# Written by `churncast demo`. Copy it, and point it at your own files.
data:
  source: customers.parquet
  id: customer_id
  subscriptions: {start: start_date, end: end_date}
  events:
    usage: {source: usage.parquet, time: date}
    tickets: {source: tickets.parquet, time: opened_at}
    invoices: {source: invoices.parquet, time: invoice_date}
horizons: [30, 90]
decision:
  value: {margin: monthly_fee, per: month}
  cost: 10
  save_rate: 0.3
  capacity: 100
  actionable: [usage, tickets, invoices, renewal]
output: .
"""


def simulate(output: str, rows: int, seed: int, kinds: list[str], truth: str | None = None) -> None:
    """Write simulated customers to a file.

    Args:
        output: The .csv, .parquet or .jsonl file to write, or for `events` a folder.
        rows: How many customers to simulate.
        seed: Fixes the simulation.
        kinds: At most one of `durations`, `transactions`, `promotions` and `events`. With none,
            the table has subscriptions with start and end dates.
        truth: A second file, for the true survival curves. Only for subscriptions and durations.
    """

    def true_curves(batch: pa.RecordBatch) -> pa.RecordBatch:
        curves = {f"survival_{days}": true_survival(batch, days) for days in _TRUTH_DAYS}
        return pa.record_batch({"customer_id": batch["customer_id"]} | curves)

    if len(kinds) > 1 or (truth and {*kinds} - {"durations"}):
        raise ChurncastError("Give one kind of table at most. --truth is for subscribers alone.")
    if kinds == ["events"]:
        _write_business(output, rows, seed)
        return
    for path in filter(None, (output, truth)):
        writer_for(path)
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


def demo(folder: Path) -> list[Run]:
    """Do `churncast run` on a simulated table in a folder, and on a business in its `events`.

    Raises:
        ChurncastError: The folder holds files, and is not that of an earlier demo.
    """
    config = folder / "config.yaml"
    customers, first_line = folder / "customers.csv", _DEMO_CONFIG.encode().splitlines()[0]
    is_demo_folder = config.is_file() and config.read_bytes().startswith(first_line)
    if not is_demo_folder and folder.exists() and any(folder.iterdir()):
        raise ChurncastError(f"{folder} holds other files. Give the demo a new or empty folder.")
    # What is there already may have been edited, so it stays.
    if not is_demo_folder:
        write_atomically(str(config), _DEMO_CONFIG)
    if not customers.exists():
        simulate(str(customers), _DEMO_ROWS, seed=0, kinds=[])
        note(f"Simulated {_DEMO_ROWS:,} subscribers. Their config is {config}.")
    if not (business_config := folder / "events" / "config.yaml").exists():
        simulate(str(business_config.parent), _BUSINESS_ROWS, seed=0, kinds=["events"])
        write_atomically(str(business_config), _BUSINESS_CONFIG)
        note(f"Simulated a business with usage, tickets and invoices. See {business_config}.")
    from churncast.jobs.run import run

    return [run(config), run(business_config)]


def _write_business(folder: str, rows: int, seed: int) -> None:
    """Write a Parquet file for each table of a simulated business."""
    batches = []
    with progress("Simulating", rows, "customers") as advance:
        for tables in business(rows, seed):
            batches.append(tables)
            advance(len(tables["customers"]), "")
    for name in TABLES:
        path = storage.join(folder, f"{name}.parquet")
        publish_table(path, batches[0][name].schema, [tables[name] for tables in batches])


def _write(path: str, batches: Iterator[pa.RecordBatch]) -> None:
    """Write batches to a table file, with a progress bar."""
    with progress("Simulating", None, "rows") as advance:

        def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
            advance(len(batch), "")
            return batch

        first = next(batches)
        publish_table(path, first.schema, map(counted, chain([first], batches)))
