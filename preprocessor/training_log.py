"""Reading a transaction log for training: its formats, dates and feature columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from churncore.arrays import ranks
from churncore.errors import ChurncastError
from churncore.events.calendar import is_unfinished
from churncore.events.pipeline import (
    Log,
    partition_log,
    with_event_tables,
)
from churncore.events.statuses import FAILED
from churncore.execution.flow import Flow
from churncore.io.tables.parts import Part
from churncore.outcomes.observations import cell_reader
from churncore.outcomes.schema import Schema, keyed_features
from churncore.parsing.as_of import first_day
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import with_formats
from churncore.parsing.rejected_rows import RejectedRows
from preprocessor.features.event_columns import open_for_training
from preprocessor.features.routine import Routine
from preprocessor.features.types import feature_kinds
from preprocessor.log_lookalikes import refuse_lookalikes
from preprocessor.profiling.reading import with_placeholder_ids
from preprocessor.profiling.scan import (
    PreprocessingJob,
    ScanResult,
    merge_scans,
    scan_part,
)

_FOLLOWS_THE_DATE, _MISTYPED = 0.95, 0.002


@dataclass(frozen=True, kw_only=True)
class TrainingLog(Log):
    """A transaction log that is being preprocessed for training."""

    job: PreprocessingJob
    left_out: dict[str, str]
    """The reason that each unused column of the log gives no feature, by name."""
    unfinished_rows: int = 0
    """The number of rows on an unfinished last day, which training leaves out."""


def read_log(
    flow: Flow,
    parts: list[Part],
    job: PreprocessingJob,
    folder: str | None,
    with_events: bool = False,
) -> TrainingLog:
    """Profile a log, decide its formats and dates, and partition its lines by customer.

    Args:
        flow: Runs the steps, in this process or on Beam.
        parts: The parts of the log to read.
        job: The log and its settings.
        folder: The staging folder for the shards, or None to keep them in memory.
        with_events: Whether to open and profile the job's tables of events too.
    """
    scan = flow.gather("Survey the log", scan_part, merge_scans, parts, job)
    log = flow.call("Decide the log's formats", _profiled_log, scan, job)
    if with_events:
        log = flow.call("Open the events", _with_opened_events, log)
        log = with_event_tables(flow, log, flow.field(log, "events"))
    parts = flow.call("Divide the log again", PreprocessingJob.divided, flow.field(log, "job"))
    log = flow.call(
        "Count the failed rows", _with_failures, partition_log(flow, parts, log, folder)
    )
    return flow.call("Check the last day", _without_an_unfinished_day, log)


def _profiled_log(scan: ScanResult, job: PreprocessingJob) -> TrainingLog:
    """Decide the log's formats, dates and feature columns from the first pass."""
    profile, columns, part = scan.profile, job.columns, job.first_part
    assert columns.transactions is not None
    status = columns.transactions.status
    if profile.rows and not profile.kept:
        causes = ["fails data.where"] if columns.where else []
        causes += [f"is failed or void by {status!r} (data.transactions.status)"] if status else []
        raise ChurncastError(f"{part.file}: every row {' or '.join(causes)}.")
    kinds, left_out = feature_kinds(
        profile,
        scan.sample,
        job.candidates,
        part,
        columns.categorical,
        columns.features is not None,
    )
    for name, shapes in profile.shapes.items():
        # Product codes are mostly digits, and their lines are purchases like any other.
        if name in kinds and shapes.numbers < (1 - _MISTYPED) * shapes.filled:
            kinds[name] = "category"
    if len(columns.transactions.factors) > 1:
        kinds |= dict.fromkeys(columns.transactions.factors, "number")
    schema = Schema(columns=columns, features=keyed_features(kinds.items()))
    schema = with_formats(schema, profile, part, columns.date_format, columns.decimal)
    refuse_lookalikes(scan.sample, schema, part.file)
    schema, id_notes = with_placeholder_ids(schema, profile)
    log = TrainingLog.from_profile(profile, schema, part, columns.as_of, job=job, left_out={})
    log = replace(log, notes=(*id_notes, *log.notes))
    days, as_of = log.days, log.schema.as_of
    assert as_of is not None
    first = columns.transactions.observed_from or date_of(first_day(days))
    if day_of(as_of) - max(days) > np.diff(sorted(days)[-30:]).max(initial=7):
        raise ChurncastError(
            f"{part.file} ends on {date_of(max(days))}, long before as_of, {as_of}, so everyone "
            "would seem to have stopped. Set data.transactions.as_of to the log's last day."
        )
    if columns.features is None:
        left_out |= dict.fromkeys(
            _columns_following_the_date(scan, schema), "it follows the date, like a row number"
        )
        if status:
            left_out[part.require(status)] = Routine("it is the status column")
    features = [feature for feature in schema.features if feature.name not in left_out]
    schema = schema.model_copy(update={"features": features})
    dated = schema.with_outcome(as_of=as_of, observed_from=first)
    return replace(log, schema=dated, left_out=job.left_out | left_out)


def _columns_following_the_date(scan: ScanResult, schema: Schema) -> Iterator[str]:
    """Yield the numeric columns that rise or fall with the date, such as row numbers."""
    assert schema.transactions is not None
    readers = [cell_reader(RejectedRows(rows), schema) for rows, _ in scan.sample.pieces]
    days = np.concatenate([reader.dates(schema.transactions.time) for reader in readers])
    for name in (feature.name for feature in schema.features if feature.kind == "number"):
        values = np.concatenate([reader.numbers(name) for reader in readers])
        both = np.stack([days, values])[:, ~np.isnan(days + values)]
        varied = both.size and np.ptp(both, axis=1).all()
        if varied and abs(np.corrcoef(ranks(both[0]), ranks(both[1]))[0, 1]) > _FOLLOWS_THE_DATE:
            yield name


def _with_opened_events(log: TrainingLog) -> TrainingLog:
    opened = open_for_training(log.job, log.schema)
    return replace(log, events=opened.tables, left_out=log.left_out | opened.left_out)


def _with_failures(log: TrainingLog) -> TrainingLog:
    """Add a note if the status column has left rows out."""
    if not (failed := log.shard_files.dropped.counts[FAILED]):
        return log
    note = (
        f"{failed:,} rows are not purchases, since {log.settings.status!r} says that they failed "
        "or are void. To keep them, set data.transactions.status: false."
    )
    return replace(log, notes=(*log.notes, note))


def _without_an_unfinished_day(log: TrainingLog) -> TrainingLog:
    """Move an inferred as-of date back by a day if the log's last day looks unfinished."""
    shard_files, last = log.shard_files, log.span.last
    if log.job.columns.as_of or not is_unfinished(last, shard_files.hours):
        return log
    rows = sum(count for (day, _), count in shard_files.hours.items() if day == last)
    note = f"The last day, {date_of(last)}, looks unfinished, so training stops the day before."
    schema = log.schema.with_outcome(as_of=date_of(last - 1))
    return replace(log, schema=schema, notes=(*log.notes, note), unfinished_rows=rows)
