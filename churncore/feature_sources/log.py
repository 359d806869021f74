"""Features that are derived from each customer's history in a transaction log."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.artifacts.summary import Summary
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.events.event_tables import open_event_tables
from churncore.events.opening import opened_log
from churncore.events.overlaps import overlap_notes
from churncore.events.pipeline import (
    UNFINISHED,
    Log,
    partition_log,
    snapshots_of,
    with_event_tables,
)
from churncore.events.snapshot_table import Schedule, SnapshotPart
from churncore.events.snapshots import GROWING, feature_names
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Input, Source, profile_part
from churncore.feature_sources.source import FeatureSource
from churncore.feature_sources.table import with_profile
from churncore.io.tables.join import joined
from churncore.io.tables.parts import Part, pieces_of, plain_name
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Feature, Schema
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import TableProfile, merge_profiles, with_formats

_DAYS_OF_SLACK = 7


class LogFeatures(FeatureSource):
    """Turns a log into a snapshot of each active customer on each requested date."""

    row_for_row = False
    rows_repeat_customers = True

    def open(
        self,
        flow: Flow,
        source: Source,
        request: Request,
        folder: str | None = None,
        moments: Sequence[int | date] = (0,),
        labelled: bool = False,
    ) -> Input:
        parts = flow.call("Divide the log", _divided, source, self._log)
        profile = flow.gather(
            "Survey the log", profile_part, merge_profiles, parts, self._log, False
        )
        log = flow.call(
            "Decide the log's formats", _profiled_log, profile, source, self._log, request
        )
        parts = flow.call("Divide the log again", _divided_again, log, source)
        return with_profile(
            flow, self._snapshots(flow, source, parts, log, folder, moments), request, folder
        )

    def reopen(self, flow: Flow, source: Source, summary: Summary, folder: str | None) -> Input:
        schema = self._log
        assert schema.as_of is not None
        if summary.source_counts[UNFINISHED]:  # Training left that day out, and scoring needs it.
            schema = schema.with_outcome(as_of=schema.as_of + timedelta(days=1))
        parts = _divided(source, schema)
        log = Log(source.parts[0].file, schema, summary.rows_read, days={})
        return self._snapshots(flow, source, parts, log, folder, (0,))

    @property
    def input_schema(self) -> Schema:
        fields = self._log.features + self.attributes
        status = self._log.transactions and self._log.transactions.status
        if status and plain_name(status) not in map(plain_name, self._log.names):
            fields.append(Feature(name=status, key=status, kind="category"))
        return self._log.model_copy(update={"features": fields})

    @property
    def own_columns(self) -> list[Feature]:
        return self._log.features

    @property
    def attributes(self) -> list[Feature]:
        derived = feature_names(self._log)
        return [feature for feature in self.trained.features if feature.name not in derived]

    def drifts_by_itself(self, key: str) -> bool:
        return key in GROWING

    def latest(self, sample: Observations) -> Observations:
        return sample.where(sample.censor_time == sample.censor_time.min())

    def row_keys(self, rows: Observations, positions: pa.Array) -> pa.Array:
        days_ago = pa.array(rows.censor_time).cast(pa.string())
        return pc.binary_join_element_wise(rows.batch[ID], days_ago, " ")

    @property
    def _log(self) -> Schema:
        assert self.trained.log is not None
        return self.trained.log

    def _snapshots(
        self,
        flow: Flow,
        source: Source,
        parts: list[Part],
        log: Log,
        folder: str | None,
        moments: Sequence[int | date],
    ) -> Input:
        """Partition the log by customer, and take its snapshots at `moments`."""
        if has_events := bool(self._log.columns.events):
            tables = flow.call(
                "Open the events",
                open_event_tables,
                flow.field(log, "schema"),
                flow.field(source, "events"),
            )
            log = with_event_tables(flow, log, tables)
        log = partition_log(flow, parts, log, folder)
        schedule = flow.call("Schedule", _schedule, log, moments)
        taken = snapshots_of(flow, log, schedule, folder, has_events)
        return flow.call(
            "Describe the snapshots", _as_input, taken, log, schedule, source, self.trained
        )


def _divided(source: Source, log: Schema) -> list[Part]:
    """Check that the log has the model's columns, and divide it into parts for the workers."""
    for name in log.names:
        source.parts[0].require(name)
    return pieces_of(opened_log(source.parts, log.columns), log.names)


def _divided_again(log: Log, source: Source) -> list[Part]:
    return _divided(source, log.schema)


def _profiled_log(profile: TableProfile, source: Source, trained: Schema, request: Request) -> Log:
    """Return the log with its formats and as-of date decided from its profile."""
    part = source.parts[0]
    schema = with_formats(trained, profile, part, request.date_format, request.decimal)
    return Log.from_profile(profile, schema, part, request.as_of, at_least=trained.as_of)


def _schedule(log: Log, moments: Sequence[int | date]) -> Schedule:
    last = log.span.last
    days = [day_of(moment) if isinstance(moment, date) else last - moment for moment in moments]
    return Schedule(log.file, log.schema, np.unique(days), last)


def _as_input(
    taken: SnapshotPart, log: Log, schedule: Schedule, source: Source, trained: Schema
) -> Input:
    """Join the snapshots with the customers' attributes, and check that no feature is missing."""
    if not taken.parts:
        raise ChurncastError(
            f"{log.file}: nobody has a purchase in the {log.settings.lookback} days up to "
            f"{date_of(int(schedule.dates[-1]))}, so nobody is active. Check --as-of."
        )
    parts = joined(taken.parts, source.attributes)
    for feature in trained.features:
        if not parts[0].find(feature.name):
            raise ChurncastError(
                f"The model needs the customers' {feature.name!r}. Give a table that has it, with "
                "--customers."
            )
    notes = [*log.notes, *_coverage_notes(log), *overlap_notes(taken.counts)] if log.days else []
    notes += _missing_status_notes(source.parts, log) + log.event_notes(taken)
    return Input(parts, trained.model_copy(update={"log": log.schema}), notes, parts[0])


def _missing_status_notes(parts: Sequence[Part], log: Log) -> list[str]:
    """Return a note if a file lacks the column by which training left out failed rows."""
    status = log.settings.status
    lacking = [part.file for part in parts if status and not part.find(status)]
    if not lacking:
        return []
    return [
        f"{lacking[0]} has no column {status!r}, so all of its rows count as purchases. If it has "
        "failed or void rows, add the column or remove them."
    ]


def _coverage_notes(log: Log) -> Iterator[str]:
    """Yield notes if rows were dropped, or if the log starts late or ends early."""
    if log.shard_files.dropped.counts:
        yield f"Rows that are not used: {log.shard_files.dropped}."
    if min(log.days) > log.span.first + _DAYS_OF_SLACK:
        yield (
            f"{log.file} starts on {date_of(min(log.days))}, and the model's log on "
            f"{log.settings.observed_from}. Give each customer's whole history, or they will seem "
            "newer than they are."
        )
    if max(log.days) < log.span.last - _DAYS_OF_SLACK:
        yield (
            f"{log.file} ends on {date_of(max(log.days))}. If that is when it was taken, set "
            "--as-of."
        )
