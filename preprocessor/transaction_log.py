"""Preprocessing for a transaction log, which turns it into a table of snapshots.

The snapshots are then preprocessed like any table of durations.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from churncore.arrays import ranks
from churncore.config import Columns, Split
from churncore.errors import ChurncastError
from churncore.events.calendar import billing_cycle_dates, is_unfinished
from churncore.events.overlaps import overlap_notes
from churncore.events.pipeline import (
    UNFINISHED,
    Log,
    partition_log,
    snapshots_of,
    with_event_tables,
)
from churncore.events.shards import histories_of
from churncore.events.silences import (
    Silences,
    Windows,
    candidate_windows,
    compare_windows,
    count_silences,
    default_step,
    merge_silences,
)
from churncore.events.snapshot_table import Schedule, SnapshotPart
from churncore.events.snapshots import LATEST, OUTCOME, feature_names
from churncore.events.statuses import FAILED
from churncore.execution.flow import Flow
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part
from churncore.io.tables.shards import Shard
from churncore.outcomes.observations import cell_reader
from churncore.outcomes.schema import Schema, SnapshotPlan, keyed_features
from churncore.parsing.as_of import first_day
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import with_formats
from churncore.parsing.rejected_rows import RejectedRows
from preprocessor.features.event_columns import open_for_training, windows_for, with_common_values
from preprocessor.features.routine import Routine
from preprocessor.features.types import feature_kinds
from preprocessor.log_lookalikes import refuse_lookalikes
from preprocessor.profiling.reading import with_placeholder_ids
from preprocessor.profiling.scan import (
    PreprocessingJob,
    ScanResult,
    SourceLog,
    merge_scans,
    scan_part,
)

_FOLLOWS_THE_DATE, _MISTYPED = 0.95, 0.002
_ROUND_DAYS = (1, 3, 7, 14, 30, 60, 90, 180, 365)


@dataclass(frozen=True, kw_only=True)
class TrainingLog(Log):
    """A transaction log that is being preprocessed for training."""

    job: PreprocessingJob
    left_out: dict[str, str]
    """The reason that each unused column of the log gives no feature, by name."""
    unfinished_rows: int = 0
    """The number of rows on an unfinished last day, which training leaves out."""


@dataclass(frozen=True)
class Snapshots:
    """A log's table of snapshots, and the job that turns that table into records."""

    parts: list[Part]
    job: PreprocessingJob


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


def window_table(flow: Flow, log: TrainingLog, longest: int | None, step: int | None) -> Windows:
    """Compare candidate churn windows on a partitioned log, and recommend one.

    Args:
        flow: Runs the steps, in this process or on Beam.
        log: The result of `read_log`.
        longest: The longest candidate in days, or None to choose it from the log's length.
        step: The days between candidates, or None to choose it from `longest`.
    """
    groups = flow.field(log, "groups")
    windows = flow.call("Candidate windows", _candidates, log, longest, step)
    silences = flow.gather("Count silences", _silences, merge_silences, groups, log, windows)
    return flow.call("Compare windows", _compared, silences, log, windows)


def snapshot_table(
    flow: Flow, parts: list[Part], job: PreprocessingJob, columns: Columns, folder: str | None
) -> Snapshots:
    """Run all the steps from a raw log to its table of snapshots.

    Args:
        flow: Runs the steps, in this process or on Beam.
        parts: The parts of the log to read.
        job: The log and its settings.
        columns: The config's columns. With no window, the recommended one is used.
        folder: The staging folder for intermediate files, or None to keep them in memory.
    """
    assert columns.transactions is not None
    log = read_log(flow, parts, job, folder, bool(columns.events))
    windows = None if columns.transactions.window else window_table(flow, log, None, None)
    log = flow.call("Decide the window", _with_window, log, windows)
    taken = snapshots_of(
        flow, log, flow.call("Schedule", _schedule, log), folder, bool(columns.events)
    )
    return flow.call("Describe the snapshots", _snapshots, taken, log)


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


def _with_event_plan(log: TrainingLog, step: int) -> TrainingLog:
    """Choose the values and the windows of the features of events, if there are any."""
    if not log.events:
        return log
    tables, warm_start = log.events, log.job.warm_start
    if not (warm_start and (plan := warm_start.table.history.snapshots)):
        tables = [with_common_values(table) for table in tables]
        columns = [table.columns for table in tables]
        plan = SnapshotPlan(step=step, windows=windows_for(step, True), cycles={}, tables=columns)
    return replace(log, events=tables, schema=log.schema.model_copy(update={"snapshots": plan}))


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


def _candidates(log: TrainingLog, longest: int | None, step: int | None) -> list[int]:
    if log.span.longest_window() < 1:
        raise _too_short(log, "any window")
    return candidate_windows(log.span, longest, step)


def _silences(
    _: int, shards: list[tuple[int, Shard]], log: TrainingLog, windows: list[int]
) -> Silences:
    def count(shard: Shard) -> Silences:
        return count_silences(histories_of(shard, log.schema, bare=True), log.span, windows)

    return merge_silences(ordered_map(count, (shard for _, shard in shards)))


def _compared(silences: Silences, log: TrainingLog, windows: list[int]) -> Windows:
    return compare_windows(silences, log.span, windows)


def _with_window(log: TrainingLog, windows: Windows | None) -> TrainingLog:
    """Decide the window, the lookback and the step, and check that the log is long enough."""
    given, span = log.settings, log.span
    window = windows.window if windows else given.window
    assert window is not None
    tested = bool(log.job.settings.split.test)
    if window > (longest := span.longest_window(tested)):
        untested = f", or {span.longest_window(False)} with `split: {{test: 0}}`" if tested else ""
        advice = f"The longest window that would work is {longest} days{untested}."
        raise _too_short(log, f"a window of {window} days", advice)
    lookback, step = given.lookback or window, given.step or default_step(window)
    notes = [f"The window is {window} days: {windows.reason}."] if windows else []
    notes.append(
        f"Churn is {window} days without a transaction. The model learns from snapshots of each "
        f"customer, {step} days apart, which look back {lookback} days."
    )
    schema = log.schema.with_outcome(window=window, lookback=lookback, step=step)
    return _with_event_plan(replace(log, schema=schema, notes=(*log.notes, *notes)), step)


def _too_short(log: TrainingLog, what: str, advice: str = "") -> ChurncastError:
    return ChurncastError(
        f"{log.job.first_part.file} covers {max(log.span.days, 0)} days, from "
        f"{log.settings.observed_from} to {log.settings.as_of}, which is too short for {what}.\n"
        f"{advice or 'Give a longer history.'}"
    )


def _test_date(log: TrainingLog) -> date | None:
    """Return the first test snapshot's date, or None with no test. Training sees nothing later."""
    split, span, window = log.job.settings.split, log.span, log.settings.window
    assert window is not None
    earliest, latest = date_of(span.first + window), date_of(span.last - window)
    if split.test and split.out_of_time and not earliest <= split.out_of_time <= latest:
        raise ChurncastError(
            f"split.out_of_time is {split.out_of_time}. To leave a window on both sides, it must "
            f"be from {earliest} to {latest}."
        )
    return (split.out_of_time or latest) if split.test else None


def _schedule(log: TrainingLog) -> Schedule:
    """Choose the snapshot dates, aligned with the test date or else with the log's last day."""
    settings = log.settings
    assert settings.window is not None
    assert settings.lookback is not None
    assert settings.step is not None
    anchor = day_of(_test_date(log) or date_of(log.span.last))
    dates = log.span.dates(settings.window, settings.lookback, settings.step, anchor)
    last, today = log.span.last, log.span.last + bool(log.unfinished_rows)
    more = billing_cycle_dates(dates, log.days, (anchor, today))
    # The last day's snapshots have nothing to teach, but they are what `monitor` compares with.
    dates = np.union1d(dates, [*more[(more >= log.span.first) & (more < last)], last])
    return Schedule(log.job.first_part.file, log.schema, dates, today)


def _snapshots(taken: SnapshotPart, log: TrainingLog) -> Snapshots:
    """Check the snapshots, and build the job that preprocesses them as a table of durations."""
    job, window = log.job, log.settings.window
    assert window is not None
    if taken.counts["returns"] > taken.counts["transactions"]:
        raise ChurncastError(
            f"{job.first_part.file}: most amounts are negative, which would make them returns. If "
            "purchases are negative here, add ` * -1` to data.transactions.amount."
        )
    if not taken.parts:
        raise ChurncastError(f"{job.first_part.file}: nobody is active on any snapshot's date.")
    attribute_names = job.attributes.names if job.attributes else []
    if clashes := [name for name in attribute_names if taken.parts[0].find(name)]:
        name = clashes[0]
        raise ChurncastError(
            f"data.customers has a column {name!r}, and so have the log's snapshots. Rename it."
        )
    asked = job.attribute_columns
    assert asked is not None
    latest = [LATEST.format(f.name) for f in log.schema.features if f.kind == "category"]
    columns = Columns(
        id=job.columns.id,
        durations=OUTCOME,
        features=None
        if job.columns.features is None
        else [*feature_names(log.schema), *(asked.features or ())],
        exclude=asked.exclude,
        categorical=[*latest, *asked.categorical],
        decimal=job.columns.decimal,
        max_bad_share=job.columns.max_bad_share,
    )
    settings = job.settings
    listed = settings.buckets or isinstance(settings.intervals, list)
    shorter = [days for days in _ROUND_DAYS if days < 0.8 * window]
    buckets = [*shorter[-3:], window]
    split = Split(validation=settings.split.validation, test=0, out_of_time=_test_date(log))
    settings = settings.model_copy(
        update={"split": split} | ({} if listed else {"buckets": list(map(float, buckets))})
    )
    dropped = log.shard_files.dropped.counts
    counts = {
        **taken.counts,
        "rows_with_no_customer": dropped["no customer"],
        UNFINISHED: log.unfinished_rows,
    }
    notes = *log.notes, *overlap_notes(counts), *log.event_notes(taken)
    source_log = SourceLog(
        log.schema, log.rows, log.shard_files, counts, notes, log.left_out, taken.churned
    )
    table = replace(
        PreprocessingJob.of(taken.parts, columns, settings, job.attributes),
        source_log=source_log,
        warm_start=job.warm_start,
    )
    return Snapshots(table.parts, table)
