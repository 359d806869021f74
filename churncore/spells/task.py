"""The description of a table whose rows are to be joined."""

from dataclasses import dataclass, field

from churncore.events.event_tables import EventTable
from churncore.io.tables.shards import (
    shard_count,
)
from churncore.outcomes.schema import Schema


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
    def takes_snapshots(self) -> bool:
        """Whether the joined rows become snapshots, or get the features of events."""
        return bool(self.events) or (self.labelled and self.schema.snapshots is not None)

    @property
    def shards(self) -> int:
        """How many shards the rows and their events need."""
        return shard_count(self.rows + sum(table.rows for table in self.events))
