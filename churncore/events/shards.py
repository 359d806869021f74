"""Partitions a log's lines by customer, into shards that each fit in memory."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.events.histories import Histories, build_histories
from churncore.events.lines import DAY, parse_lines
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.shards import (
    SALT,
    Shard,
    ShardWriter,
    by_shard,
    in_groups,
    merged_shards,
)
from churncore.io.tables.spill import SpilledBatch, read_spilled, spill_batch
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.dates import day_of, hours_of
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts
from churncore.splits.id_hashing import hash_ids

_DAYS_OF_HOURS = 28


@dataclass(frozen=True)
class ShardFiles:
    """The result of partitioning log rows. Use `+` to merge the results of a log's parts."""

    shards: dict[int, Shard] = field(default_factory=dict)
    """Each shard's files or in-memory batches, by shard number."""
    dropped: RejectionCounts = field(default_factory=RejectionCounts)
    """The number of rejected rows for each reason."""
    set_aside: tuple[SpilledBatch, ...] = ()
    """The bad rows, kept so that they can be listed for the user."""
    hours: Counter[tuple[int, int]] = field(default_factory=Counter)
    """Row counts by (day, hour) over the last four weeks, to detect an unfinished last day."""

    def __add__(self, other: ShardFiles) -> ShardFiles:
        return ShardFiles(
            merged_shards(self.shards, other.shards),
            self.dropped + other.dropped,
            self.set_aside + other.set_aside,
            self.hours + other.hours,
        )

    @property
    def groups(self) -> list[list[tuple[int, Shard]]]:
        """The shards with their numbers, in groups that one worker processes together."""
        return in_groups(self.shards)

    def refuse_if_unusable(self, file: str, max_bad_share: float, rows: int) -> None:
        """Raise `ChurncastError` if no row is usable, or over `max_bad_share` of `rows` are bad.

        Bad rows matter because a lost purchase looks like churn.
        """
        self.dropped.check_bad_share(max_bad_share, rows)
        if not self.shards:
            raise ChurncastError(
                f"{file} has no usable row ({str(self.dropped) or 'it is empty'})."
            )


def merge_shard_files(results: Iterable[ShardFiles]) -> ShardFiles:
    """Merge the results of partitioning several parts of a log."""
    return sum(results, ShardFiles())


def partition_lines(
    index: int, part: Part, log: Schema, rows: int, count: int, folder: str | None
) -> ShardFiles:
    """Parse one part of a log, and partition its lines by the hash of the customer's id.

    Args:
        index: The part's number, which makes its file names unique.
        part: The part to read.
        log: The log's schema.
        rows: The number of rows in the whole log.
        count: The number of shards.
        folder: The staging folder for the shards, or None to keep them in memory.
    """

    def partition_batch(batch: tuple[int, Rows]) -> tuple[dict[int, pa.RecordBatch], ShardFiles]:
        lines, rejected = parse_lines(batch[1], log)
        advance(len(rejected.rows), "")
        bad = rejected.mistakes
        aside = (
            (spill_batch(rejected.listing(bad), folder, "bad", index, batch[0]),)
            if bad.any()
            else ()
        )
        id_hashes = hash_ids(lines[ID], SALT) if count > 1 and len(lines) else np.zeros(0)
        return by_shard(lines, id_hashes, count), ShardFiles(
            {}, rejected.count(), aside, _hours(lines, rejected, log)
        )

    total, bar = ShardFiles(), progress("Sorting by customer", rows, "rows")
    with bar as advance, ShardWriter(folder, "lines", index) as writer:
        for shards, shard_files in ordered_map(partition_batch, enumerate(part.read(log.names))):
            total += shard_files
            for number, lines in shards.items():
                writer.write(number, lines)
    return total + ShardFiles(writer.shards)


def histories_of(shard: Shard, log: Schema, bare: bool = False) -> Histories:
    """Load a shard and build its customers' histories. `bare` skips the log's other columns."""
    log = log.model_copy(update={"features": []}) if bare else log
    return build_histories(pa.Table.from_batches(read_spilled(shard)), log)


def _hours(lines: pa.RecordBatch, rejected: RejectedRows, log: Schema) -> Counter[tuple[int, int]]:
    """Count the lines by (day, hour), over the four weeks up to the as-of date."""
    assert log.transactions is not None
    assert log.as_of is not None
    days = np.asarray(lines[DAY])
    recent = days >= day_of(log.as_of) - _DAYS_OF_HOURS
    if not recent.any():
        return Counter()
    hours = hours_of(
        rejected.rows.cells[log.transactions.time].take(rejected.usable.nonzero()[0][recent])
    )
    slots, counts = np.unique(days[recent] * 100 + np.nan_to_num(hours), return_counts=True)
    return Counter({divmod(int(s), 100): int(n) for s, n in zip(slots, counts, strict=True)})
