"""Tables of events: features beside DuckDB's range join, and a large job from end to end."""

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks import timing
from benchmarks.commands import check, churncast
from churncast.simulated_business import business
from churncast.simulation import AS_OF
from churncore.events import feature_names as names
from churncore.events.event_features import TIME, Snapshots, event_features
from churncore.outcomes.schema import EventColumns
from churncore.parsing.dates import day_of

TIMES_AS_FAST, MOST_SECONDS, MOST_GIGABYTES = 2, 300, 4
WINDOWS = [7, 14, 30, 60, 120, 365]
SESSIONS = names.column_name("usage", "sessions")


def beside_duckdb(customers: int) -> bool:
    """Time one table's features. DuckDB's query gives only the aggregates that they are made of."""
    batches = list(business(customers))
    usage, spells = (pa.Table.from_batches(b[n] for b in batches) for n in ("usage", "customers"))

    def days(column: pa.ChunkedArray) -> np.ndarray:
        return np.asarray(column.fill_null(AS_OF).cast(pa.int32()), float)

    grid, start = day_of(AS_OF) - 30.0 * np.arange(30, 0, -1), days(spells["start_date"])
    rows, steps = np.nonzero((start[:, None] <= grid) & (grid < days(spells["end_date"])[:, None]))
    snapshots = Snapshots(np.asarray(spells["customer_id"])[rows], grid[steps], start[rows])
    ids = np.asarray(usage["customer_id"])
    events = {TIME: days(usage["date"]), "sessions": np.asarray(usage["sessions"], float)}
    columns = EventColumns(name="usage", numbers=["sessions"], categories={}, dates=[])

    database = duckdb.connect()
    for name, table in (
        ("e", {"id": ids, "day": events[TIME], "sessions": events["sessions"]}),
        ("s", {"id": snapshots.customers, "day": snapshots.time}),
    ):
        database.from_arrow(pa.table(table)).create(name)
    recent = "FILTER (e.day > s.day - 60)"
    counts = ", ".join(f"count(e.id) FILTER (e.day > s.day - {window})" for window in WINDOWS)
    query = f"""
        SELECT {counts}, s.day - max(e.day), arg_max(sessions, e.day), avg(sessions),
            avg(sessions) {recent}, coalesce(sum(sessions) {recent}, 0) AS recent
        FROM s LEFT JOIN e ON e.id = s.id AND e.day <= s.day AND e.day > s.day - 365
        GROUP BY s.id, s.day ORDER BY s.id, s.day
    """

    def ours() -> np.ndarray:
        features = event_features(events, ids, snapshots, columns, WINDOWS)
        return features[names.SUM.format(SESSIONS, 60)]

    def peer() -> np.ndarray:
        return database.sql(query).fetchnumpy()["recent"]

    np.testing.assert_allclose(ours(), peer())
    return timing.verdict("features", len(ids), *timing.medians(3, ours, peer), TIMES_AS_FAST)


def from_files_to_report(customers: int) -> bool:
    """Time `churncast run` on a simulated business."""
    with tempfile.TemporaryDirectory() as folder:
        churncast("simulate", folder, "--events", "--rows", customers)
        config = Path(folder, "config.yaml")
        config.write_text(
            "data:\n  source: customers.parquet\n  id: customer_id\n"
            "  subscriptions: {start: start_date, end: end_date}\n  events:\n"
            "    usage: {source: usage.parquet, time: date}\n"
            "    tickets: {source: tickets.parquet, time: opened_at}\n"
            "    invoices: {source: invoices.parquet, time: invoice_date}\nhorizons: [30, 90]\n"
        )
        usage = churncast("run", config)
        events = duckdb.sql(
            f"SELECT count(*) FROM read_parquet('{folder}/[uti]*.parquet', union_by_name=true)"
        ).fetchall()[0][0]
    print(f"{customers:,} customers, {events:,} events: {usage}")
    return check("seconds", usage.seconds, MOST_SECONDS) & check(
        "gigabytes", usage.gigabytes, MOST_GIGABYTES
    )


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=300_000, help="About 50M events.")
    customers = parser.parse_args().customers
    print(timing.machine())
    # A child process starts with its parent's peak memory, so the large job goes first.
    sys.exit(not from_files_to_report(customers) & beside_duckdb(customers // 10))


if __name__ == "__main__":
    main()
