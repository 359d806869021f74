"""Turns a log's shards into a table of snapshots, which is read like any table of durations."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from churncore.arrays import Ints
from churncore.console import progress
from churncore.events.event_shards import EventShards, ShardEvents
from churncore.events.event_tables import EventTable
from churncore.events.histories import NEVER, Histories, customers_and_days, next_days
from churncore.events.shards import histories_of
from churncore.events.snapshots import RECENCY, build_snapshots
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part
from churncore.io.tables.shards import SALT, Shard
from churncore.io.tables.spill import SpilledBatch, SpillFiles, spill_batch
from churncore.outcomes.schema import Schema
from churncore.parsing.rejected_rows import RejectionCounts
from churncore.splits.id_hashing import hash_ids


@dataclass(frozen=True)
class Schedule:
    """Which snapshots to take of a log, once all of the log's settings are decided."""

    file: str
    log: Schema
    dates: Ints
    """The snapshot dates, sorted, as days since 1970-01-01."""
    today: int
    """The log's last day, even if it is unfinished."""


@dataclass(frozen=True)
class SnapshotPart:
    """The snapshots of some of a log's shards. Use `+` to merge them with those of the others."""

    numbered: list[tuple[int, Part]] = field(default_factory=list)
    """The parts of the snapshot table, each paired with its number for ordering."""
    counts: Counter[str] = field(default_factory=Counter)
    """Counts of customers, transactions, returns and so on, for `summary.json`."""
    churned: tuple[SpilledBatch, ...] = ()
    """The table of the customers who have no transaction in the last window."""
    event_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """As `ShardEvents.counts`."""
    dropped: dict[str, RejectionCounts] = field(default_factory=dict)
    """The events that could not be used, by their table's name."""

    def __add__(self, other: SnapshotPart) -> SnapshotPart:
        counts = self.counts.copy()
        counts.update(other.counts)
        return SnapshotPart(
            self.numbered + other.numbered,
            counts,
            self.churned + other.churned,
            self.event_counts + other.event_counts,
            self.dropped | other.dropped,
        )

    @property
    def parts(self) -> list[Part]:
        """The parts of the snapshot table, in order."""
        return [part for _, part in sorted(self.numbered, key=lambda pair: pair[0])]


def merge_snapshot_parts(results: Iterable[SnapshotPart]) -> SnapshotPart:
    """Merge the snapshots of several groups of shards."""
    return sum(results, SnapshotPart())


def take_snapshots(
    group: int,
    shards: list[tuple[int, Shard]],
    schedule: Schedule,
    tables: list[EventTable],
    events: dict[str, EventShards],
    folder: str | None,
) -> SnapshotPart:
    """Take the scheduled snapshots of one group of shards.

    Args:
        group: The group's number, which orders its output.
        shards: The group's shards, with their numbers.
        schedule: The log's schema and the snapshot dates.
        tables: The log's tables of events.
        events: Their shards.
        folder: The staging folder for the snapshots, or None to keep them in memory.
    """
    log, schemas = schedule.log, []

    def take(numbered: tuple[int, Shard]) -> tuple[list[SpilledBatch], SnapshotPart]:
        number, histories = numbered[0], histories_of(numbered[1], log)
        customers = hash_ids(histories.ids, SALT) if tables else np.zeros(0)
        loaded = ShardEvents(events, number, customers, [table.columns for table in tables])
        pieces = []
        for index, batch in enumerate(build_snapshots(histories, log, schedule.dates, loaded)):
            schemas.append(batch.schema)
            pieces.append(spill_batch(batch, folder, "snapshots", number, index))
            advance(len(batch), "")
        churned = _churned(histories, log, schedule.today)
        counts = Counter({**histories.counts, "customers_churned": len(churned)})
        return pieces, SnapshotPart(
            [],
            counts,
            (spill_batch(churned, folder, "churned", number, 0),),
            loaded.counts,
            {name: own.dropped for name, own in events.items()},
        )

    with progress("Taking snapshots", None, "rows") as advance:
        results = list(ordered_map(take, shards))
    pieces = [piece for shard_pieces, _ in results for piece in shard_pieces]
    table = SnapshotPart([(group, SpillFiles(schedule.file, schemas[0], pieces))] if pieces else [])
    return merge_snapshot_parts([table, *(taken for _, taken in results)])


def _churned(histories: Histories, log: Schema, today: int) -> pa.RecordBatch:
    """Return a row for each customer with no transaction in the last window."""
    assert log.transactions is not None
    assert log.transactions.window is not None
    customers, days = customers_and_days(histories.keys)
    silent = today - days
    gone = (next_days(histories.keys) == NEVER) & (silent >= log.transactions.window)
    columns = {
        log.columns.id: histories.ids.take(customers[gone]),
        "last_transaction": pa.array(days[gone].astype(np.int32), pa.date32()),
        RECENCY: silent[gone],
    }
    return pa.record_batch(columns)
