"""Choosing a transaction log's churn window and dates, and making it a table of snapshots.

The snapshots are then preprocessed like any table of durations.
"""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from churncore.config import Columns, Split
from churncore.errors import ChurncastError
from churncore.events.calendar import billing_cycle_dates
from churncore.events.overlaps import overlap_notes
from churncore.events.pipeline import (
    UNFINISHED,
    snapshots_of,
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
from churncore.execution.flow import Flow
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part
from churncore.io.tables.shards import Shard
from churncore.outcomes.schema import SnapshotPlan
from churncore.parsing.dates import date_of, day_of
from preprocessor.features.event_columns import windows_for, with_common_values
from preprocessor.profiling.scan import (
    PreprocessingJob,
    SourceLog,
)
from preprocessor.training_log import TrainingLog, read_log

_ROUND_DAYS = (1, 3, 7, 14, 30, 60, 90, 180, 365)


@dataclass(frozen=True)
class Snapshots:
    """A log's table of snapshots, and the job that turns that table into records."""

    parts: list[Part]
    job: PreprocessingJob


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
