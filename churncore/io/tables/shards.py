"""Partitioning rows by customer into shards that each fit in memory."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.io import storage
from churncore.io.tables.spill import SpilledBatch

SALT = 2**32 - 1
"""The seed of the id hash that picks a shard. No split uses it."""
_ROWS_IN_A_SHARD, _MOST_SHARDS, _SHARDS_IN_A_GROUP = 1_000_000, 500, 2

Shard = list[SpilledBatch]


class ShardWriter(ExitStack):
    """Appends batches to numbered shards, with one file for each shard and writer.

    Args:
        folder: Where to write, or None to keep the batches in memory.
        kind: The sub-folder, which separates the outputs of different steps.
        writer: The number of this writer. A retry has the same, and so replaces its files.
    """

    def __init__(self, folder: str | None, kind: str, writer: int) -> None:
        super().__init__()
        self._folder, self._kind, self._number = folder, kind, writer
        self._streams: dict[int, Any] = {}
        self.shards: dict[int, Shard] = {}
        """What has been written, by the shard's number."""

    def write(self, shard: int, batch: pa.RecordBatch) -> None:
        """Append a batch to a shard."""
        if self._folder is None:
            self.shards.setdefault(shard, []).append(batch)
            return
        if shard not in self._streams:
            path = storage.join(self._folder, self._kind, f"{shard}-{self._number:06d}.arrow")
            file = self.enter_context(storage.create(path))
            self._streams[shard] = self.enter_context(pa.ipc.new_stream(file, batch.schema))
            self.shards[shard] = [path]
        self._streams[shard].write_batch(batch)


def shard_count(rows: int) -> int:
    """Return how many shards a table of so many rows needs."""
    return int(np.clip(-(-rows // _ROWS_IN_A_SHARD), 1, _MOST_SHARDS))


def by_shard(batch: pa.RecordBatch, id_hashes: Floats, count: int) -> dict[int, pa.RecordBatch]:
    """Split a batch between `count` shards by its id hashes. Empty shards are left out."""
    if count == 1:
        return {0: batch} if len(batch) else {}
    numbers = (id_hashes * count).astype(np.int16)
    ordered, sizes = batch.take(np.argsort(numbers, kind="stable")), np.bincount(numbers)
    ends = np.cumsum(sizes)
    return {int(n): ordered[ends[n] - sizes[n] : ends[n]] for n in np.flatnonzero(sizes)}


def merged_shards(first: Mapping[int, Shard], second: Mapping[int, Shard]) -> dict[int, Shard]:
    """Combine what two writers have written."""
    return {number: first.get(number, []) + second.get(number, []) for number in {*first, *second}}


def in_groups(shards: Mapping[int, Shard]) -> list[list[tuple[int, Shard]]]:
    """Return the shards with their numbers, in groups of the size that one worker takes."""
    ordered = [(number, shards[number]) for number in sorted(shards)]
    firsts = range(0, len(ordered), _SHARDS_IN_A_GROUP)
    return [ordered[first : first + _SHARDS_IN_A_GROUP] for first in firsts]
