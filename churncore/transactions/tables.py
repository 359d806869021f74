"""A log's shards as a table of snapshots, which the stages read like any table of durations."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from churncore.arrays import Ints
from churncore.console import progress
from churncore.parallel import ordered_map
from churncore.schema import Schema
from churncore.tables.parts import Part
from churncore.tables.pieces import Piece, Pieces, keep
from churncore.transactions.histories import NEVER, Histories, customers_and_days, next_days
from churncore.transactions.shards import Shard, histories_of
from churncore.transactions.snapshots import RECENCY, build_snapshots


@dataclass(frozen=True)
class Schedule:
    """The snapshots to take of a log, whose every setting has been decided."""

    file: str
    log: Schema
    dates: Ints
    today: int
    """The log's last day, even if it is unfinished."""


@dataclass(frozen=True)
class Taken:
    """The snapshots of some shards. Those of all shards add up."""

    numbered: list[tuple[int, Part]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    churned: tuple[Piece, ...] = ()

    def __add__(self, other: "Taken") -> "Taken":
        counts = self.counts.copy()
        counts.update(other.counts)
        return Taken(self.numbered + other.numbered, counts, self.churned + other.churned)

    @property
    def parts(self) -> list[Part]:
        """The table."""
        return [part for _, part in sorted(self.numbered, key=lambda pair: pair[0])]


def merge_taken(some: Iterable[Taken]) -> Taken:
    """The snapshots of all these shards."""
    return sum(some, Taken())


def take_snapshots(
    group: int, shards: list[Shard], schedule: Schedule, folder: str | None
) -> Taken:
    """Take the snapshots of a worker's shards, into files in a folder or else into memory."""
    log, schemas = schedule.log, []

    def take(numbered: tuple[int, Shard]) -> tuple[list[Piece], Taken]:
        number, histories = group * 1000 + numbered[0], histories_of(numbered[1], log)
        pieces = []
        for index, batch in enumerate(build_snapshots(histories, log, schedule.dates)):
            schemas.append(batch.schema)
            pieces.append(keep(batch, folder, "snapshots", number, index))
            advance(len(batch), "")
        churned = _churned(histories, log, schedule.today)
        counts = Counter({**histories.counts, "customers_churned": len(churned)})
        return pieces, Taken([], counts, (keep(churned, folder, "churned", number, 0),))

    with progress("Taking snapshots", None, "rows") as advance:
        results = list(ordered_map(take, enumerate(shards)))
    pieces = [piece for some, _ in results for piece in some]
    table = Taken([(group, Pieces(schedule.file, schemas[0], pieces))] if pieces else [])
    return merge_taken([table, *(taken for _, taken in results)])


def _churned(histories: Histories, log: Schema, today: int) -> pa.RecordBatch:
    """The customers with no transaction in the last window."""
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
