"""Sending events to their customers' shards, and building a shard's features from them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.events.event_features import TIME, Snapshots, event_features
from churncore.events.event_tables import CUSTOMER, EventTable, numbered_parts, parse_events
from churncore.execution.flow import Flow, added_by_key
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.shards import Shard, ShardWriter, by_shard, merged_shards
from churncore.io.tables.spill import read_spilled
from churncore.outcomes.schema import EventColumns, Schema
from churncore.parsing.rejected_rows import RejectionCounts

_FEW_MATCHES, _FEWEST_JUDGED = 0.05, 50


@dataclass(frozen=True)
class EventShards:
    """Where one table's events went. Use `+` to merge the results of its parts."""

    shards: dict[int, Shard] = field(default_factory=dict)
    dropped: RejectionCounts = field(default_factory=RejectionCounts)

    def __add__(self, other: EventShards) -> EventShards:
        return EventShards(merged_shards(self.shards, other.shards), self.dropped + other.dropped)


def shard_events(
    flow: Flow, tables: list[EventTable], schema: Schema, count: int, folder: str | None
) -> dict[str, EventShards]:
    """Parse some tables, and send their events to `count` shards by customer."""
    parts = flow.call("List the events to sort", numbered_parts, tables)
    return flow.gather(
        "Sort events", _partition, added_by_key, parts, tables, schema, count, folder
    )


def _partition(
    index: int,
    numbered: tuple[int, Part],
    tables: list[EventTable],
    schema: Schema,
    count: int,
    folder: str | None,
) -> dict[str, EventShards]:
    table, part = tables[numbered[0]], numbered[1]

    def parse(rows: Rows) -> tuple[dict[int, pa.RecordBatch], RejectionCounts]:
        events, rejected = parse_events(rows, table, schema)
        advance(len(rows), "")
        return by_shard(events, np.asarray(events[CUSTOMER]), count), rejected.count()

    name, dropped = table.columns.name, RejectionCounts()
    bar = progress(f"Sorting {name} by customer", table.rows, "rows")
    with bar as advance, ShardWriter(folder, "events", index) as writer:
        for shards, rejected in ordered_map(parse, part.read(table.names)):
            dropped += rejected
            for number, events in shards.items():
                writer.write(number, events)
    return {name: EventShards(writer.shards, dropped)}


class ShardEvents:
    """All tables' events for the customers of one shard, in memory.

    Args:
        sharded: The result of `shard_events`.
        number: This shard's number.
        customers: The id hash of each of the shard's customers, in the order of their codes.
        tables: The tables' columns.
    """

    def __init__(
        self,
        sharded: Mapping[str, EventShards],
        number: int,
        customers: Floats,
        tables: list[EventColumns],
    ) -> None:
        self._tables, self._events = tables, {}
        self.counts: Counter[tuple[str, str]] = Counter()
        """By table: its `matched` events, and the `customers` who have any."""
        for own in tables:
            names = [TIME, *own.numbers, *own.categories, *own.dates]
            empty = pa.record_batch({name: np.zeros(0) for name in (CUSTOMER, *names)})
            shard = sharded.get(own.name, EventShards()).shards.get(number, [])
            table = pa.Table.from_batches([*read_spilled(shard)] or [empty])
            codes = pc.index_in(table[CUSTOMER], pa.array(customers))
            if codes.null_count:
                table, codes = table.filter(codes.is_valid()), codes.drop_null()
            self._events[own.name] = {n: np.asarray(table[n]) for n in names}, np.asarray(codes)
            self.counts[own.name, "matched"] = len(codes)
            self.counts[own.name, "customers"] = int(np.count_nonzero(np.bincount(codes)))

    def features(self, snapshots: Snapshots, windows: list[float]) -> dict[str, Floats]:
        """Compute every table's features at some snapshots."""
        features: dict[str, Floats] = {}
        for own in self._tables:
            features |= event_features(*self._events[own.name], snapshots, own, windows)
        return features


def account_for_events(
    table: EventTable,
    dropped: RejectionCounts,
    counts: Counter[tuple[str, str]],
    customers: int,
    schema: Schema,
) -> str:
    """Return a note on how many of a table's events are used.

    Raises:
        ChurncastError: Too many are bad, or almost none belongs to any of the `customers`.
    """
    name, file = table.columns.name, table.parts[0].file
    dropped.check_bad_share(schema.columns.max_bad_share, table.rows)
    usable, matched = table.rows - dropped.counts.total(), counts[name, "matched"]
    is_judged = min(table.rows, customers) >= _FEWEST_JUDGED
    if is_judged and not usable:
        raise ChurncastError(f"{file}: none of its events can be used ({dropped}).")
    few_have_any = counts[name, "customers"] < _FEW_MATCHES * customers
    if is_judged and matched < _FEW_MATCHES * usable and few_have_any:
        raise ChurncastError(
            f"{file}: only {matched:,} of {usable:,} events have a customer's id in {table.id!r}, "
            f"so nearly everyone would seem idle. Check data.events.{name}.id, and how its ids "
            "are written."
        )
    unused = RejectionCounts(dropped.counts + Counter({"unknown id": usable - matched}))
    text = f"Of {table.rows:,} events in {name!r}, {matched:,} are used"
    return f"{text} ({unused})." if unused.counts else f"{text}."
