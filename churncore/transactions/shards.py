"""A log's lines, dealt out by customer into shards that each fit in memory."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from churncore import storage
from churncore.console import progress
from churncore.draws import draws
from churncore.errors import ChurncastError
from churncore.faults import FaultCounts, Faults
from churncore.parallel import ordered_map
from churncore.schema import ID, Schema
from churncore.tables.parts import Part, Rows
from churncore.tables.pieces import Piece, keep, read_pieces
from churncore.transactions.histories import Histories, build_histories
from churncore.transactions.lines import DAY, parse_lines
from churncore.values.dates import day_of, hours_of

_LINES_IN_A_SHARD, _MOST_SHARDS, _SHARDS_IN_A_GROUP = 1_000_000, 500, 8
_SALT = 2**32 - 1
_DAYS_OF_HOURS = 28

Shard = list[Piece]


@dataclass(frozen=True)
class Dealt:
    """Where some rows went. Those of a log's parts add up."""

    shards: dict[int, Shard] = field(default_factory=dict)
    dropped: FaultCounts = field(default_factory=FaultCounts)
    set_aside: tuple[Piece, ...] = ()
    hours: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Rows by day and hour, over the last few weeks."""

    def __add__(self, other: "Dealt") -> "Dealt":
        numbers = self.shards | other.shards
        return Dealt(
            {n: self.shards.get(n, []) + other.shards.get(n, []) for n in numbers},
            self.dropped + other.dropped,
            self.set_aside + other.set_aside,
            self.hours + other.hours,
        )

    @property
    def groups(self) -> list[list[Shard]]:
        """The shards, a few for each worker."""
        shards = [self.shards[number] for number in sorted(self.shards)]
        return [
            shards[at : at + _SHARDS_IN_A_GROUP] for at in range(0, len(shards), _SHARDS_IN_A_GROUP)
        ]

    def refuse_if_unusable(self, file: str, max_bad_share: float, rows: int) -> None:
        """Stop if too many of the rows are bad, since a lost purchase looks like churn."""
        self.dropped.refuse_past(max_bad_share, rows)
        if not self.shards:
            raise ChurncastError(
                f"{file} has no usable row ({str(self.dropped) or 'it is empty'})."
            )


def merge_dealt(some: Iterable[Dealt]) -> Dealt:
    """Where all these rows went."""
    return sum(some, Dealt())


def deal(index: int, part: Part, log: Schema, rows: int, folder: str | None) -> Dealt:
    """Deal out one part of a log of so many `rows`: to files in a folder, or else in memory."""
    count = min(-(-rows // _LINES_IN_A_SHARD), _MOST_SHARDS)

    def cut(batch: tuple[int, Rows]) -> tuple[list[pa.RecordBatch], Dealt]:
        lines, faults = parse_lines(batch[1], log)
        advance(len(faults.rows), "")
        bad = faults.mistakes
        aside = (keep(faults.listing(bad), folder, "bad", index, batch[0]),) if bad.any() else ()
        return _by_shard(lines, count), Dealt({}, faults.count(), aside, _hours(lines, faults, log))

    total, writers = Dealt(), {}
    held: dict[int, Shard] = {}
    with progress("Sorting by customer", rows, "rows") as advance, ExitStack() as files:
        for pieces, dealt in ordered_map(cut, enumerate(part.read(log.names))):
            total += dealt
            for number, lines in enumerate(pieces):
                if len(lines) and folder is None:
                    held.setdefault(number, []).append(lines)
                elif len(lines) and folder:
                    if number not in writers:
                        path = storage.join(folder, "lines", f"{number}-{index:06d}.arrow")
                        held[number], file = [path], files.enter_context(storage.create(path))
                        writers[number] = files.enter_context(pa.ipc.new_stream(file, lines.schema))
                    writers[number].write_batch(lines)
    return total + Dealt(held)


def histories_of(shard: Shard, log: Schema, bare: bool = False) -> Histories:
    """The histories of a shard's customers. `bare` ones lack the log's other columns."""
    log = log.model_copy(update={"features": []}) if bare else log
    return build_histories(pa.Table.from_batches(read_pieces(shard)), log)


def _by_shard(lines: pa.RecordBatch, count: int) -> list[pa.RecordBatch]:
    if count == 1 or not len(lines):
        return [lines]
    numbers = (draws(lines[ID], _SALT) * count).astype(np.int16)
    ordered, sizes = lines.take(np.argsort(numbers, kind="stable")), np.bincount(numbers)
    return [ordered[end - size : end] for end, size in zip(np.cumsum(sizes), sizes, strict=True)]


def _hours(lines: pa.RecordBatch, faults: Faults, log: Schema) -> Counter[tuple[int, int]]:
    assert log.transactions is not None
    assert log.as_of is not None
    days = np.asarray(lines[DAY])
    late = days >= day_of(log.as_of) - _DAYS_OF_HOURS
    if not late.any():
        return Counter()
    hours = hours_of(
        faults.rows.cells[log.transactions.time].take(faults.usable.nonzero()[0][late])
    )
    slots, counts = np.unique(days[late] * 100 + np.nan_to_num(hours), return_counts=True)
    return Counter({divmod(int(s), 100): int(n) for s, n in zip(slots, counts, strict=True)})
