"""The first steps for a transaction log, which end in a table of snapshots and a job for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from churncore.arrays import ranks
from churncore.as_of import default_as_of, first_day
from churncore.config import Columns, Split, Transactions
from churncore.errors import ChurncastError
from churncore.faults import Faults
from churncore.flows import Flow
from churncore.outcomes import OutcomeReader
from churncore.parallel import ordered_map
from churncore.schema import Schema, keyed_features
from churncore.survey import start_days, with_formats
from churncore.tables.parts import Part
from churncore.transactions.calendar import Span, in_phase, is_unfinished
from churncore.transactions.overlaps import overlap_notes
from churncore.transactions.shards import Dealt, Shard, deal, histories_of, merge_dealt
from churncore.transactions.silences import (
    Silences,
    Windows,
    candidate_windows,
    compare_windows,
    count_silences,
    default_step,
    merge_silences,
)
from churncore.transactions.snapshots import LATEST, OUTCOME, feature_names
from churncore.transactions.tables import Schedule, Taken, merge_taken, take_snapshots
from churncore.values.dates import date_of, day_of
from preprocessor.candidates import feature_kinds
from preprocessor.first_pass import Findings, Job, Origin, look_at, merge_findings

_FOLLOWS_THE_DATE, _MISTYPED = 0.95, 0.002
_ROUND_DAYS = (1, 3, 7, 14, 30, 60, 90, 180, 365)


@dataclass(frozen=True)
class Log:
    """A log as far as it has been read."""

    job: Job
    schema: Schema
    rows: int
    days: dict[int, int]
    """The rows on each day."""
    left_out: dict[str, str]
    dealt: Dealt = field(default_factory=Dealt)
    notes: tuple[str, ...] = ()
    unfinished_rows: int = 0

    @property
    def settings(self) -> Transactions:
        """Those of the config, and those that have been decided."""
        assert self.schema.transactions is not None
        return self.schema.transactions

    @property
    def span(self) -> Span:
        """The days that it covers."""
        assert self.settings.observed_from is not None
        assert self.settings.as_of is not None
        return Span(day_of(self.settings.observed_from), day_of(self.settings.as_of))

    @property
    def groups(self) -> list[list[Shard]]:
        """Its shards, a few for each worker."""
        return self.dealt.groups


@dataclass(frozen=True)
class Snapshots:
    """A log's snapshots, and the job that makes records of them."""

    parts: list[Part]
    job: Job


def read_log(flow: Flow, parts: list[Part], job: Job, folder: str | None) -> Log:
    """Survey a log, and deal its lines out by customer."""
    findings = flow.gather("Survey the log", look_at, merge_findings, parts, job)
    log = flow.call("Decide the log's formats", _surveyed, findings, job)
    reading = flow.field(log, "schema"), flow.field(log, "rows"), folder
    dealt = flow.gather("Deal by customer", deal, merge_dealt, parts, *reading)
    return flow.call("Check the log", _checked, log, dealt)


def window_table(flow: Flow, log: Log, longest: int | None, step: int | None) -> Windows:
    """The candidate windows, up to `longest` in steps of `step`."""
    groups = flow.field(log, "groups")
    windows = flow.call("Candidate windows", _candidates, log, longest, step)
    silences = flow.gather("Count silences", _silences, merge_silences, groups, log, windows)
    return flow.call("Compare windows", _compared, silences, log, windows)


def snapshot_table(
    flow: Flow, parts: list[Part], job: Job, window: int | None, folder: str | None
) -> Snapshots:
    """All the steps from a log to its snapshots. With no `window`, one is chosen."""
    log = read_log(flow, parts, job, folder)
    windows = None if window else window_table(flow, log, None, None)
    log = flow.call("Decide the window", _with_window, log, windows)
    schedule, groups = flow.call("Schedule", _schedule, log), flow.field(log, "groups")
    taken = flow.gather("Take snapshots", take_snapshots, merge_taken, groups, schedule, folder)
    return flow.call("Describe the snapshots", _snapshots, taken, log)


def _surveyed(findings: Findings, job: Job) -> Log:
    survey, columns, part = findings.survey, job.columns, job.first_part
    assert columns.transactions is not None
    kinds, left_out = feature_kinds(survey, findings.sample, job.candidates, columns, part)
    for name, shapes in survey.shapes.items():
        # Product codes are mostly digits, and their lines are purchases like any other.
        if name in kinds and shapes.numbers < (1 - _MISTYPED) * shapes.filled:
            kinds[name] = "category"
    if len(columns.transactions.factors) > 1:
        kinds |= dict.fromkeys(columns.transactions.factors, "number")
    schema = Schema(columns=columns, features=keyed_features(kinds.items()))
    schema = with_formats(schema, survey, part, columns.date_format, columns.decimal)
    days = start_days(survey, schema.columns)
    as_of = columns.transactions.as_of if days else None
    notes: list[str] = []
    if as_of is None:
        as_of, notes = default_as_of(survey, schema.columns, part)
    first = columns.transactions.observed_from or date_of(first_day(days))
    if day_of(as_of) - max(days) > np.diff(sorted(days)[-30:]).max(initial=7):
        raise ChurncastError(
            f"{part.file} ends on {date_of(max(days))}, long before as_of, {as_of}, so everyone "
            "would seem to have stopped. Set data.transactions.as_of to the log's last day."
        )
    if columns.features is None:
        left_out |= dict.fromkeys(
            _clocks(findings, schema), "it follows the date, like a row number"
        )
    features = [feature for feature in schema.features if feature.name not in left_out]
    schema = schema.model_copy(update={"features": features})
    dated = schema.with_outcome(as_of=as_of, observed_from=first)
    return Log(job, dated, survey.rows, dict(days), job.left_out | left_out, notes=tuple(notes))


def _clocks(findings: Findings, schema: Schema) -> Iterator[str]:
    assert schema.transactions is not None
    readers = [OutcomeReader(schema, Faults(rows), True) for rows, _ in findings.sample.pieces]
    days = np.concatenate([reader.dates(schema.transactions.time) for reader in readers])
    for name in (feature.name for feature in schema.features if feature.kind == "number"):
        values = np.concatenate([reader.numbers(name) for reader in readers])
        both = np.stack([days, values])[:, ~np.isnan(days + values)]
        varied = both.size and np.ptp(both, axis=1).all()
        if varied and abs(np.corrcoef(ranks(both[0]), ranks(both[1]))[0, 1]) > _FOLLOWS_THE_DATE:
            yield name


def _checked(log: Log, dealt: Dealt) -> Log:
    given = log.job.columns.transactions
    assert given is not None
    dealt.refuse_if_unusable(log.job.first_part.file, log.job.columns.max_bad_share, log.rows)
    log, last = replace(log, dealt=dealt), log.span.last
    if given.as_of or not is_unfinished(last, dealt.hours):
        return log
    rows = sum(count for (day, _), count in dealt.hours.items() if day == last)
    note = f"The last day, {date_of(last)}, looks unfinished, so training stops the day before."
    schema = log.schema.with_outcome(as_of=date_of(last - 1))
    return replace(log, schema=schema, notes=(*log.notes, note), unfinished_rows=rows)


def _candidates(log: Log, longest: int | None, step: int | None) -> list[int]:
    if log.span.longest_window() < 1:
        raise _too_short(log, "any window")
    return candidate_windows(log.span, longest, step)


def _silences(_: int, shards: list[Shard], log: Log, windows: list[int]) -> Silences:
    def count(shard: Shard) -> Silences:
        return count_silences(histories_of(shard, log.schema, bare=True), log.span, windows)

    return merge_silences(ordered_map(count, shards))


def _compared(silences: Silences, log: Log, windows: list[int]) -> Windows:
    return compare_windows(silences, log.span, windows)


def _with_window(log: Log, windows: Windows | None) -> Log:
    given, span = log.settings, log.span
    window = windows.window if windows else given.window
    assert window is not None
    tested = bool(log.job.settings.split.test)
    if window > (longest := span.longest_window(tested)):
        untested = f", or {span.longest_window(False)} with `split: {{test: 0}}`" * tested
        cure = f"The longest window that would work is {longest} days{untested}."
        raise _too_short(log, f"a window of {window} days", cure)
    lookback, step = given.lookback or window, given.step or default_step(window)
    notes = [f"The window is {window} days: {windows.reason}."] if windows else []
    notes.append(
        f"Churn is {window} days without a transaction. Snapshots are {step} days apart, and the "
        f"lookback is {lookback} days."
    )
    schema = log.schema.with_outcome(window=window, lookback=lookback, step=step)
    return replace(log, schema=schema, notes=(*log.notes, *notes))


def _too_short(log: Log, what: str, cure: str = "") -> ChurncastError:
    return ChurncastError(
        f"{log.job.first_part.file} covers {max(log.span.days, 0)} days, from "
        f"{log.settings.observed_from} to {log.settings.as_of}, which is too short for {what}.\n"
        f"{cure or 'Give a longer history.'}"
    )


def _test_date(log: Log) -> date | None:
    """The first test snapshot's date. Training sees nothing after it."""
    split, span, window = log.job.settings.split, log.span, log.settings.window
    assert window is not None
    earliest, latest = date_of(span.first + window), date_of(span.last - window)
    if split.test and split.out_of_time and not earliest <= split.out_of_time <= latest:
        raise ChurncastError(
            f"split.out_of_time is {split.out_of_time}. To leave a window on both sides, it must "
            f"be from {earliest} to {latest}."
        )
    return (split.out_of_time or latest) if split.test else None


def _schedule(log: Log) -> Schedule:
    settings = log.settings
    assert settings.window is not None
    assert settings.lookback is not None
    assert settings.step is not None
    anchor = day_of(_test_date(log) or date_of(log.span.last))
    dates = log.span.dates(settings.window, settings.lookback, settings.step, anchor)
    last, today = log.span.last, log.span.last + bool(log.unfinished_rows)
    more = in_phase(dates, log.days, (anchor, today))
    # The last day's snapshots have nothing to teach, but they are what `monitor` compares with.
    dates = np.union1d(dates, [*more[(more >= log.span.first) & (more < last)], last])
    return Schedule(log.job.first_part.file, log.schema, dates, today)


def _snapshots(taken: Taken, log: Log) -> Snapshots:
    job, window = log.job, log.settings.window
    assert window is not None
    if taken.counts["returns"] > taken.counts["transactions"]:
        raise ChurncastError(
            f"{job.first_part.file}: most amounts are negative, which would make them returns. If "
            "purchases are negative here, add ` * -1` to data.transactions.amount."
        )
    if not taken.parts:
        raise ChurncastError(f"{job.first_part.file}: nobody is active on any snapshot's date.")
    for name in filter(taken.parts[0].find, job.attributes.names if job.attributes else ()):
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
    buckets = [*[days for days in _ROUND_DAYS if days < 0.8 * window][-3:], window]
    split = Split(validation=settings.split.validation, test=0, out_of_time=_test_date(log))
    settings = settings.model_copy(
        update={"split": split} | ({} if listed else {"buckets": list(map(float, buckets))})
    )
    dropped = log.dealt.dropped.counts
    counts = {
        **taken.counts,
        "rows_with_no_customer": dropped["no customer"],
        "rows_on_unfinished_last_day": log.unfinished_rows,
    }
    notes = *log.notes, *overlap_notes(counts)
    origin = Origin(log.schema, log.rows, log.dealt, counts, notes, log.left_out, taken.churned)
    table = replace(Job.of(taken.parts, columns, settings, job.attributes), origin=origin)
    return Snapshots(table.parts, table)
