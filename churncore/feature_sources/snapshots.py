"""Features of customers on a date: their columns then, their tenure, and any events so far."""

from dataclasses import replace

from churncore.arrays import Bools
from churncore.events.event_tables import (
    EventTable,
    open_event_tables,
    profile_event_tables,
)
from churncore.events.tenure_features import ON_THE_ROW, TENURE_FEATURE
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Input, Source
from churncore.feature_sources.table import TableFeatures, join_task, require_roles, with_spells
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Schema
from churncore.spells.snapshot_pipeline import snapshots_of_table
from churncore.spells.task import JoinTask


class SnapshotFeatures(TableFeatures):
    """Adds features of the spell and of any events to a table's rows, today and at their start."""

    are_columns = False
    rows_repeat_customers = True

    def __init__(self, trained: Schema) -> None:
        super().__init__(trained)
        self.row_for_row = trained.without_snapshots().feature_source.row_for_row

    @property
    def input_schema(self) -> Schema:
        return self.trained.without_snapshots()

    @property
    def share_of_rows(self) -> float:
        assert self.trained.snapshots is not None
        return self.trained.snapshots.share

    def like_training_rows(self, rows: Observations) -> Bools:
        # Training saw nobody after they had left and fallen silent.
        return rows.active

    def drifts_by_itself(self, key: str) -> bool:
        # Everyone's tenure grows, and the place in a yearly cycle moves with the season.
        name = next(feature.name for feature in self.trained.features if feature.key == key)
        return name in (TENURE_FEATURE, ON_THE_ROW) or name.startswith("time to ")

    def _joined(
        self, flow: Flow, table: Input, source: Source, folder: str | None, labelled: bool
    ) -> Input:
        table = flow.call("Add the snapshots", _with_snapshots, table, self.trained)
        schema = flow.field(table, "schema")
        events: list[EventTable] = []
        if has_events := bool(self.trained.columns.events):
            events = flow.call(
                "Open the events", open_event_tables, schema, flow.field(source, "events")
            )
            events = profile_event_tables(flow, events, schema)
        task = flow.call("Plan the snapshots", _task, table, events, labelled)
        spells = snapshots_of_table(flow, flow.field(table, "parts"), task, folder, has_events)
        return flow.call("Take the snapshots", with_spells, spells, table)


def _with_snapshots(table: Input, trained: Schema) -> Input:
    changes = {"features": trained.features, "snapshots": trained.snapshots}
    return replace(table, schema=table.schema.model_copy(update=changes))


def _task(table: Input, events: list[EventTable], labelled: bool) -> JoinTask | None:
    if not (events or labelled):
        return join_task(table, labelled)
    require_roles(table)
    task = join_task(table, labelled) or JoinTask(table.schema, table.profile.rows, labelled)
    return replace(task, events=events)
