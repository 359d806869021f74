"""The keyed steps that join a table's rows into spells, for preprocessing and serving alike.

The table is copied to the staging folder as it is read, and a few numbers from each row go to its
customer's shard. Each shard is joined in memory. The results then go back to the copy's batches, so
the rows keep their order.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats, Ints
from churncore.config import Columns
from churncore.console import progress
from churncore.events.event_shards import (
    EventShards,
    ShardEvents,
    account_for_events,
    merge_event_shards,
    partition_events,
)
from churncore.events.event_tables import EventTable, numbered_parts
from churncore.execution.flow import Flow
from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.io.tables.parts import Part, Rows, batch_rows
from churncore.io.tables.shards import (
    SALT,
    Shard,
    ShardWriter,
    by_shard,
    in_groups,
    merged_shards,
    shard_count,
)
from churncore.io.tables.spill import SpilledRows, read_spilled, spill_rows
from churncore.outcomes.observations import cell_reader, exclude_placeholders
from churncore.outcomes.schema import Schema
from churncore.parsing.dates import date_of
from churncore.parsing.ids import id_text
from churncore.parsing.numbers import is_numeric
from churncore.parsing.profile import TableProfile
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category
from churncore.spells.episodes import (
    Episodes,
    JoinedRows,
    Service,
    ServiceRows,
    Standing,
    Status,
    codes_of,
)
from churncore.spells.snapshot_rows import take_snapshots
from churncore.splits.id_hashing import hash_ids

_IS_JOINED = "is joined"
_LONGEST_GAP_COUNTED = 400


@dataclass(frozen=True)
class JoinTask:
    """A table's rows that are to be joined."""

    schema: Schema
    """The table's schema, with its formats and its as-of date."""
    rows: int
    labelled: bool
    """Whether the rows are wanted with their outcomes, as episodes, and not for scoring."""
    names: list[str] | None = None
    """The columns that will be read afterwards. Default: all."""
    compared: list[str] | None = None
    """The columns whose change starts a new episode. Default: every row is one."""
    current_only: bool = False
    """Whether to give only each customer's current row."""
    events: list[EventTable] = field(default_factory=list)
    """The tables that snapshots are built from, if the schema has any."""

    @property
    def shards(self) -> int:
        """How many shards the rows and their events need."""
        return shard_count(self.rows + sum(table.rows for table in self.events))


@dataclass(frozen=True)
class SpellCounts:
    """What the joining found. Use `+` to merge the counts of shards."""

    rows: int = 0
    starts: Counter[int] = field(default_factory=Counter)
    """The number of spells that start at each time."""
    ends: Counter[int] = field(default_factory=Counter)
    departures: Counter[int] = field(default_factory=Counter)
    """As `ends`, without the spells that are marked as active."""
    gaps: Counter[int] = field(default_factory=Counter)
    """The number of returns after a gap of each length."""
    duplicates: int = 0

    def __add__(self, other: "SpellCounts") -> "SpellCounts":
        return SpellCounts(**{name: own + vars(other)[name] for name, own in vars(self).items()})

    @property
    def continuing_rows(self) -> int:
        """The number of rows that continue another."""
        return self.rows - self.duplicates - self.starts.total()


@dataclass(frozen=True)
class SpellTable:
    """A table after the joining. If there was nothing to join, it has its own parts."""

    parts: list[Part]
    counts: SpellCounts | None
    copies: list[Part]
    """The table as it was, in a form that is quick to read again."""
    notes: list[str] = field(default_factory=list)

    def profile(self, of_rows: TableProfile, columns: Columns) -> TableProfile:
        """Return the profile of a table of subscriptions as if it had a row for each spell."""
        if self.counts is None or columns.subscriptions is None:
            return of_rows
        start, end, left_on = (
            Counter({str(date_of(day)): count for day, count in days.items()})
            for days in (self.counts.starts, self.counts.ends, self.counts.departures)
        )
        dates = {columns.subscriptions.start: start, columns.subscriptions.end: end}
        return replace(of_rows, rows=start.total(), left_out=0, dates=dates, left_on=left_on)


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

    def __add__(self, other: "_Progress") -> "_Progress":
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
        return in_groups({number: (number, shard) for number, shard in self.shards.items()}) or [[]]

    @property
    def batches(self) -> dict[int, int]:
        copies = self.parts.items()
        return {n: len(part.batches) for n, part in copies if isinstance(part, SpilledRows)}


@dataclass(frozen=True)
class _WithEpisodes(Part):
    """The copy of a part, read with each row's episode as its marks."""

    copy: Part
    episodes: list[Shard]
    current_only: bool

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        streams = [read_spilled(shard) for shard in self.episodes]
        own = [name for name in columns if name in self.copy.schema.names]
        derived = set(self.schema.names) - set(self.copy.schema.names)
        for rows in self.copy.read(own):
            # A row that could not be joined stays, so that it is rejected and counted as usual.
            alone = np.flatnonzero(~rows.marks[_IS_JOINED] & (not self.current_only))
            nothing = np.full(len(alone), np.nan)
            blank = Service(nothing, nothing, np.zeros(len(alone), np.int8), nothing)
            unjoined = {"row": alone.astype(np.int32), **Episodes.of_single_rows(blank)._asdict()}
            tables = [pa.table(unjoined), *(pa.table(next(stream)) for stream in streams)]
            found = pa.concat_tables(tables, promote_options="permissive").sort_by("row")
            rows = replace(rows, cells=rows.cells.select(own or rows.cells.schema.names[:1]))
            for batch in found.combine_chunks().to_batches(batch_rows(len(columns) or 1)):
                yield _with_episodes(rows, batch, derived, columns)


def _with_episodes(
    rows: Rows, batch: pa.RecordBatch, derived: set[str], columns: list[str]
) -> Rows:
    """Return the rows that a batch of episodes points to, with its marks and its features."""
    names = batch.schema.names
    picked = rows.take(np.asarray(batch["row"]))
    cells = dict(zip(picked.cells.schema.names, picked.cells.columns, strict=True))
    for name in derived.intersection(columns):
        cells[name] = batch[name] if name in names else pa.nulls(len(batch), pa.float32())
    marks = {name: np.asarray(batch[name]) for name in names[1:] if name not in derived}
    return replace(picked, cells=pa.record_batch(cells), marks={**picked.marks, **marks})


def join_spells(
    flow: Flow,
    parts: list[Part],
    task: JoinTask | None,
    folder: str | None,
    with_events: bool = False,
) -> SpellTable:
    """Join each customer's rows into spells.

    Args:
        flow: Runs the steps, in this process or on Beam.
        parts: The table, as its workers read it.
        task: What to do, or None if no customer has several rows. Nothing is read then.
        folder: The staging folder for the copy and the shards, or None to keep them in memory.
        with_events: Whether the task has events, which on Beam cannot be read off it yet.
    """
    events: dict[str, EventShards] = {}
    if with_events:
        flow = flow.named("Snapshots")
        folder = flow.call("Folder", _subfolder, folder)
        listed = flow.call("List the events", numbered_parts, flow.field(task, "events"))
        events = flow.gather(
            "Sort events", _partition_events, merge_event_shards, listed, task, folder
        )
    copied = flow.gather("Sort rows by customer", _partition, _merge, parts, task, folder)
    groups, batches = flow.field(copied, "groups"), flow.field(copied, "batches")
    joined = flow.gather("Join spells", _join_shards, _merge, groups, batches, events, task, folder)
    return flow.call("Mark the rows", _table, joined, copied, events, task)


def _subfolder(folder: str | None) -> str | None:
    return folder and storage.join(folder, "snapshots")


def _partition_events(
    index: int, numbered: tuple[int, Part], task: JoinTask, folder: str | None
) -> dict[str, EventShards]:
    table = task.events[numbered[0]]
    return partition_events(index, numbered[1], table, task.schema, task.shards, folder)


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
        marked = replace(rows, cells=cells, marks={**rows.marks, _IS_JOINED: is_usable})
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
        found, added = _Progress(counts=_counts(joined, len(table))), {}
        if task.events:
            own = {name: tables.shards.get(number, []) for name, tables in events.items()}
            customers = np.asarray(pa.array(column["customer"]).unique())
            loaded = ShardEvents(own, customers, [one.columns for one in task.events])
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


def _counts(joined: JoinedRows, rows: int) -> SpellCounts:
    def counted(times: Floats | Ints) -> Counter[int]:
        values, counts = np.unique(times[~np.isnan(times)].astype(int), return_counts=True)
        return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    episodes = joined.episodes
    closing = episodes.standing <= Standing.OTHER_SPELL
    return SpellCounts(
        rows=rows,
        starts=counted(episodes.start[closing]),
        ends=counted(episodes.end[closing]),
        departures=counted(episodes.end[closing & (episodes.status != Status.ACTIVE)]),
        gaps=counted(np.minimum(joined.gaps, _LONGEST_GAP_COUNTED)),
        duplicates=int((episodes.standing == Standing.DUPLICATE).sum()),
    )


def _table(
    joined: _Progress, copied: _Progress, events: dict[str, EventShards], task: JoinTask | None
) -> SpellTable:
    copies = [part for _, part in sorted(copied.parts.items())]
    if task is None:
        return SpellTable(copies, None, copies)
    episodes: dict[int, list[Shard]] = {index: [] for index in copied.parts}
    for (index, _), shard in sorted(joined.episodes.items(), key=lambda item: item[0]):
        episodes[index].append(shard)
    derived = joined.features or (task.schema.snapshots.derived if task.schema.snapshots else ())
    fields = [pa.field(name, pa.float32()) for name in derived]
    marked: list[Part] = [
        _WithEpisodes(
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
