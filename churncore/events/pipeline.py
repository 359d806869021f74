"""The steps from a log to its snapshots, which preprocessing and serving share."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Self, TypeVar

from churncore.config import Transactions
from churncore.events.calendar import Span
from churncore.events.shards import ShardFiles, merge_shard_files, partition_lines
from churncore.events.snapshot_table import (
    Schedule,
    SnapshotPart,
    merge_snapshot_parts,
    take_snapshots,
)
from churncore.execution.flow import Flow
from churncore.io.tables.parts import Part
from churncore.io.tables.shards import Shard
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
    def groups(self) -> list[list[Shard]]:
        """The log's shards, in groups that one worker processes together."""
        return self.shard_files.groups


AnyLog = TypeVar("AnyLog", bound=Log)


def partition_log(flow: Flow, parts: list[Part], log: AnyLog, folder: str | None) -> AnyLog:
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
    reading = flow.field(log, "schema"), flow.field(log, "rows"), folder
    shard_files = flow.gather(
        "Deal by customer", partition_lines, merge_shard_files, parts, *reading
    )
    checked: AnyLog = flow.call("Check the lines", _checked, shard_files, log)
    return checked


def snapshots_of(flow: Flow, log: Log, schedule: Schedule, folder: str | None) -> SnapshotPart:
    """Take the scheduled snapshots of a partitioned log, into `folder` or else into memory."""
    groups = flow.field(log, "groups")
    return flow.gather(
        "Take snapshots", take_snapshots, merge_snapshot_parts, groups, schedule, folder
    )


def _checked(shard_files: ShardFiles, log: AnyLog) -> AnyLog:
    shard_files.refuse_if_unusable(log.file, log.schema.columns.max_bad_share, log.rows)
    return replace(log, shard_files=shard_files)
