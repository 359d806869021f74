"""The keyed steps that join a table's rows into spells, for preprocessing and serving alike.

The table is copied to the staging folder as it is read, and a few numbers from each row go to its
customer's shard. Each shard is joined in memory. The results then go back to the copy's batches, so
the rows keep their order.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.console import progress
from churncore.events.event_shards import (
    EventShards,
    ShardEvents,
    account_for_events,
)
from churncore.execution.flow import Flow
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
from churncore.io.tables.spill import SpilledRows, read_spilled, spill_rows
from churncore.outcomes.observations import cell_reader, exclude_placeholders
from churncore.parsing.ids import id_text
from churncore.parsing.numbers import is_numeric
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category
from churncore.spells.episodes import (
    Service,
    ServiceRows,
    Standing,
    codes_of,
)
from churncore.spells.marked_part import IS_JOINED, MarkedPart
from churncore.spells.snapshot_rows import take_snapshots
from churncore.spells.spell_table import SpellCounts, SpellTable, count_spells
from churncore.spells.task import JoinTask
from churncore.splits.id_hashing import hash_ids


@dataclass(frozen=True)
class _Progress:
    """What the steps have written so far. Use `+` to merge the results of workers."""

    parts: dict[int, Part] = field(default_factory=dict)
    shards: dict[int, Shard] = field(default_factory=dict)
    episodes: dict[tuple[int, int], Shard] = field(default_factory=dict)
    """By the number of the part, and then of the shard."""
    counts: SpellCounts = field(default_factory=SpellCounts)
    event_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    features: tuple[str, ...] = ()
    """The names of the columns that snapshots add."""

    def __add__(self, other: _Progress) -> _Progress:
        return _Progress(
            self.parts | other.parts,
            merged_shards(self.shards, other.shards),
            self.episodes | other.episodes,
            self.counts + other.counts,
            self.event_counts + other.event_counts,
            self.features or other.features,
        )

    @property
    def groups(self) -> list[list[tuple[int, Shard]]]:
        return in_groups(self.shards) or [[]]

    @property
    def batches(self) -> dict[int, int]:
        copies = self.parts.items()
        return {n: len(part.batches) for n, part in copies if isinstance(part, SpilledRows)}


def join_spells(
    flow: Flow,
    parts: list[Part],
    task: JoinTask | None,
    folder: str | None,
    events: dict[str, EventShards] | None = None,
) -> SpellTable:
    """Join each customer's rows into spells.

    Args:
        flow: Runs the steps, in this process or on Beam.
        parts: The table, as its workers read it.
        task: What to do, or None if no customer has several rows. Nothing is read then.
        folder: The staging folder for the copy and the shards, or None to keep them in memory.
        events: The task's events, from `shard_events`.
    """
    sharded = {} if events is None else events
    copied = flow.gather("Sort rows by customer", _partition, _merge, parts, task, folder)
    groups, batches = flow.field(copied, "groups"), flow.field(copied, "batches")
    joined = flow.gather(
        "Join spells", _join_shards, _merge, groups, batches, sharded, task, folder
    )
    return flow.call("Mark the rows", _table, joined, copied, sharded, task)


def _merge(results: Iterable[_Progress]) -> _Progress:
    return sum(results, _Progress())


def _partition(index: int, part: Part, task: JoinTask | None, folder: str | None) -> _Progress:
    if task is None:
        return _Progress({index: part})
    schema, count = task.schema, task.shards
    names = task.names or [name for name in part.schema.names if not part.is_nested(name)]
    wanted = list(filter(part.find, schema.names))

    def copy_and_split(batch: tuple[int, Rows]) -> tuple[Any, dict[int, pa.RecordBatch]]:
        number, rows = batch
        columns, is_usable = _service_columns(rows, task)
        columns |= {
            "part": np.full(len(rows), index, np.int32),
            "batch": np.full(len(rows), number, np.int32),
            "row": np.arange(len(rows), dtype=np.int32),
        }
        narrow = pa.record_batch(columns).filter(is_usable)
        cells = pa.record_batch({part.require(name): rows.cells[name] for name in names})
        marked = replace(rows, cells=cells, marks={**rows.marks, IS_JOINED: is_usable})
        advance(len(rows), "")
        return spill_rows(marked, folder, index, number), by_shard(
            narrow, columns["customer"][is_usable], count
        )

    copies, bar = [], progress("Sorting by customer", task.rows, "rows")
    with bar as advance, ShardWriter(folder, "service", index) as writer:
        for copy, shards in ordered_map(copy_and_split, enumerate(part.read([*wanted, *names]))):
            copies.append(copy)
            for number, narrow in shards.items():
                writer.write(number, narrow)
    return _Progress({index: SpilledRows(part.file, part.schema, copies)}, writer.shards)


def _service_columns(rows: Rows, task: JoinTask) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return all that the joining needs of some rows, and a mask of those that can be joined."""
    schema, rejected = task.schema, RejectedRows(rows)
    assert schema.columns.id is not None
    ids = id_text(rows.cells[schema.columns.id])
    exclude_placeholders(rejected, ids, schema.columns)
    service = schema.churn.read_service(cell_reader(rejected, schema), task.labelled)
    files, numbers, _ = rows.origins()
    features: Ints = rows.positions.astype(np.uint64)
    if task.compared is not None:
        features = _row_hashes([rows.cells[name] for name in task.compared], len(rows))
    columns = service._asdict() | {
        "customer": hash_ids(ids, SALT),
        "features": features,
        "file": hash_ids(pa.array(files), SALT).astype(np.float32)[numbers],
    }
    return columns, rejected.usable & np.asarray(pc.not_equal(ids, ""))


def _row_hashes(columns: list[pa.Array], rows: int) -> Ints:
    state = np.zeros(rows, np.uint64)
    for column in columns:
        if is_numeric(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            coded = as_category(column)
            values = hash_ids(coded.dictionary, SALT)[coded.indices.to_numpy()]
        state ^= values.view(np.uint64)
        state ^= state >> np.uint64(32)
        state *= np.uint64(0x9E3779B97F4A7C15)
    return state


def _join_shards(
    _: int,
    shards: list[tuple[int, Shard]],
    batches: dict[int, int],
    events: dict[str, EventShards],
    task: JoinTask | None,
    folder: str | None,
) -> _Progress:
    if task is None:
        return _Progress()

    def join(numbered: tuple[int, Shard]) -> _Progress:
        number, table = numbered[0], pa.Table.from_batches(read_spilled(numbered[1]))
        column = {name: np.asarray(table[name]) for name in table.column_names}
        service = Service(*(column[name] for name in Service._fields))
        rows = ServiceRows(
            service, codes_of(column["customer"]), column["features"], column["file"]
        )
        joined = task.schema.churn.join(rows, task.labelled)
        found, added = _Progress(counts=count_spells(joined, len(table))), {}
        if task.takes_snapshots:
            customers = np.asarray(pa.array(column["customer"]).unique())
            loaded = ShardEvents(events, number, customers, [one.columns for one in task.events])
            taken = take_snapshots(
                joined, rows, column["customer"], loaded, task.schema, task.labelled
            )
            joined, added = taken.joined, taken.features | taken.marks
            found = replace(found, event_counts=loaded.counts, features=tuple(taken.features))
        is_wanted = (joined.episodes.standing == Standing.CURRENT) | (not task.current_only)
        part, batch, row = (column[name][joined.rows] for name in ("part", "batch", "row"))
        keys = part.astype(np.int64) << 32 | batch
        order = np.flatnonzero(is_wanted)[np.argsort(keys[is_wanted], kind="stable")]
        episodes = pa.record_batch({"row": row, **joined.episodes._asdict(), **added}).take(order)
        with ShardWriter(folder, "episodes", number) as writer:
            for index in np.unique(column["part"]).tolist():
                edges = np.searchsorted(keys[order], index << 32 | np.arange(batches[index] + 1))
                for first, end in pairwise(edges):
                    writer.write(index, episodes[first:end])
        advance(len(table), "")
        written = {(index, number): shard for index, shard in writer.shards.items()}
        return replace(found, episodes=written)

    with progress("Joining spells", task.rows, "rows") as advance:
        return _merge(ordered_map(join, shards))


def _table(
    joined: _Progress, copied: _Progress, events: dict[str, EventShards], task: JoinTask | None
) -> SpellTable:
    copies = [part for _, part in sorted(copied.parts.items())]
    if task is None:
        return SpellTable(copies, None, copies)
    episodes: dict[int, list[Shard]] = {index: [] for index in copied.parts}
    for (index, _), shard in sorted(joined.episodes.items(), key=lambda item: item[0]):
        episodes[index].append(shard)
    derived = joined.features or task.schema.event_features
    fields = [pa.field(name, pa.float32()) for name in derived]
    marked: list[Part] = [
        MarkedPart(
            part.file, pa.schema([*part.schema, *fields]), part, episodes[index], task.current_only
        )
        for index, part in enumerate(copies)
    ]
    spells = joined.counts.starts.total()
    notes = [
        account_for_events(
            table, events[table.columns.name].dropped, joined.event_counts, spells, task.schema
        )
        for table in task.events
    ]
    return SpellTable(marked, joined.counts, copies, notes)
