"""The steps from a log to its snapshots, which preprocessing and serving share."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Self

from churncore.config import Transactions
from churncore.events.calendar import Span
from churncore.events.event_shards import EventShards, account_for_events, shard_events
from churncore.events.event_tables import EventTable, profile_event_tables
from churncore.events.shards import ShardFiles, merge_shard_files, partition_lines
from churncore.events.snapshot_table import (
    Schedule,
    SnapshotPart,
    merge_snapshot_parts,
    take_snapshots,
)
from churncore.execution.flow import Flow
from churncore.io.tables.parts import Part
from churncore.io.tables.shards import Shard, shard_count
from churncore.outcomes.schema import Schema
from churncore.parsing.as_of import default_as_of
from churncore.parsing.dates import day_of
from churncore.parsing.profile import TableProfile, start_days

UNFINISHED = "rows_on_unfinished_last_day"


@dataclass(frozen=True)
class Log:
    """A transaction log whose formats and as-of date are known."""

    file: str
    schema: Schema
    rows: int
    days: dict[int, int]
    """The number of rows on each day. It is empty if the log has not been profiled."""
    shard_files: ShardFiles = field(default_factory=ShardFiles)
    """Where the log's lines are, once `partition_log` has run."""
    notes: tuple[str, ...] = ()
    events: list[EventTable] = field(default_factory=list)
    """The profiled tables of `data.events`."""

    @classmethod
    def from_profile(
        cls,
        profile: TableProfile,
        schema: Schema,
        part: Part,
        as_of: date | None,
        at_least: date | None = None,
        **fields: Any,
    ) -> Self:
        """Build a log from its profile, deciding its as-of date.

        Args:
            profile: The profile of the log's rows.
            schema: The log's schema, with its formats decided.
            part: The log's first part, which messages name.
            as_of: The date that the user set, or None to infer it from the profile.
            at_least: The earliest as-of date to infer, such as that of the training data.
            **fields: Values for a subclass's own fields.
        """
        days, notes = start_days(profile, schema.columns), list[str]()
        if as_of is None or not (days or at_least):
            as_of, notes = default_as_of(profile, schema.columns, part, at_least)
        dated = schema.with_outcome(as_of=as_of)
        return cls(part.file, dated, profile.rows, dict(days), notes=tuple(notes), **fields)

    @property
    def settings(self) -> Transactions:
        """The config's `data.transactions`, with whatever has been decided so far."""
        assert self.schema.transactions is not None
        return self.schema.transactions

    @property
    def span(self) -> Span:
        """The days that the log covers."""
        assert self.settings.observed_from is not None
        assert self.settings.as_of is not None
        return Span(day_of(self.settings.observed_from), day_of(self.settings.as_of))

    @property
    def groups(self) -> list[list[tuple[int, Shard]]]:
        """The log's shards, in groups that one worker processes together."""
        return self.shard_files.groups

    @property
    def shards(self) -> int:
        """How many shards the lines and the events need."""
        return shard_count(self.rows + sum(table.rows for table in self.events))

    def event_notes(self, taken: SnapshotPart) -> list[str]:
        """Say how many events are used, and raise `ChurncastError` if almost none is."""
        customers = taken.counts["customers"]
        return [
            account_for_events(
                t, taken.dropped[t.columns.name], taken.event_counts, customers, self.schema
            )
            for t in self.events
        ]


def with_event_tables[AnyLog: Log](flow: Flow, log: AnyLog, tables: list[EventTable]) -> AnyLog:
    """Profile some opened tables of events, and return the log with them."""
    tables = profile_event_tables(flow, tables, flow.field(log, "schema"))
    added: AnyLog = flow.call("Add the events", _with_events, log, tables)
    return added


def _with_events[AnyLog: Log](log: AnyLog, tables: list[EventTable]) -> AnyLog:
    return replace(log, events=tables)


def partition_log[AnyLog: Log](
    flow: Flow, parts: list[Part], log: AnyLog, folder: str | None
) -> AnyLog:
    """Parse a log's lines and partition them by customer.

    Args:
        flow: Runs the steps, in this process or on Beam.
        parts: The parts of the log to read.
        log: The log's description.
        folder: The staging folder for the shards, or None to keep them in memory.

    Returns:
        `log` with its `shard_files` filled in.

    Raises:
        ChurncastError: If too many rows are bad, or none is usable.
    """
    reading = flow.field(log, "schema"), flow.field(log, "rows"), flow.field(log, "shards"), folder
    shard_files = flow.gather(
        "Deal by customer", partition_lines, merge_shard_files, parts, *reading
    )
    checked: AnyLog = flow.call("Check the lines", _checked, shard_files, log)
    return checked


def snapshots_of(
    flow: Flow, log: Log, schedule: Schedule, folder: str | None, with_events: bool
) -> SnapshotPart:
    """Take the scheduled snapshots of a partitioned log, into `folder` or else into memory."""
    events: dict[str, EventShards] = {}
    if with_events:
        tables, schema, count = (flow.field(log, name) for name in ("events", "schema", "shards"))
        events = shard_events(flow, tables, schema, count, folder)
    groups, columns = flow.field(log, "groups"), flow.field(log, "events")
    return flow.gather(
        "Take snapshots",
        take_snapshots,
        merge_snapshot_parts,
        groups,
        schedule,
        columns,
        events,
        folder,
    )


def _checked[AnyLog: Log](shard_files: ShardFiles, log: AnyLog) -> AnyLog:
    shard_files.refuse_if_unusable(log.file, log.schema.columns.max_bad_share, log.rows)
    return replace(log, shard_files=shard_files)
