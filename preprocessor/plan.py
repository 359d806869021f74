"""All that is decided between the two passes: formats, dates, features and the grid."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.config import Split
from churncore.errors import ChurncastError
from churncore.faults import FaultCounts, Faults
from churncore.observations import Observations, concatenate, observe
from churncore.schema import ID, Kind, Schema, keyed_features
from churncore.statistics import NumberStatistics
from churncore.survey import Survey, end_days, latest_date, with_formats, without_strays
from churncore.tables.parts import Rows, is_text
from churncore.values.dates import date_of, day_of
from churncore.values.text import as_text
from preprocessor.candidates import Unusable, text_kind, typed_kind
from preprocessor.duplicates import Suspects, duplicates
from preprocessor.features import number_statistics
from preprocessor.first_pass import Findings, Job
from preprocessor.intervals import choose_intervals, default_buckets, grid
from preprocessor.late_entry import missing_ends
from preprocessor.leaks import Screen
from preprocessor.sample import Sample
from preprocessor.splits import cut_at, draws, split_of


@dataclass(frozen=True)
class Plan:
    """How the second pass turns rows into records."""

    job: Job
    rows: int
    schema: Schema
    intervals: list[float]
    buckets: list[float]
    numbers: dict[str, NumberStatistics]
    left_out: dict[str, str]
    notes: list[str]


def split_observations(
    rows: Rows, job: Job, schema: Schema, split: Split
) -> tuple[Observations, Ints, Faults]:
    """Every row as an observation, with its split, and which rows cannot be used."""
    ids = job.ids(rows)
    observations, faults = observe(rows, schema, ids, labelled=True)
    if len(repeats := job.duplicates.get(rows.file, ())) and job.columns.id:
        faults.add(np.isin(rows.positions, repeats), "exact duplicate", job.columns.id)
    splits = split_of(draws(ids, job.settings.seed), split)
    if split.out_of_time and (outcome := schema.columns.subscriptions):
        observations = cut_at(split.out_of_time, outcome, observations, splits, faults)
    return observations, splits, faults


def make_plan(findings: Findings, suspects: list[Suspects], job: Job) -> Plan:
    """Decide everything that the config leaves open."""
    job = replace(job, duplicates=duplicates(suspects))
    survey, settings = findings.survey, job.settings
    if not survey.rows:
        raise ChurncastError(f"{job.first_part.file} has a header but no rows.")
    kinds, unusable = _kinds(findings, job)
    schema = Schema(columns=job.columns, features=keyed_features(kinds.items()))
    formats = job.columns.date_format, job.columns.decimal
    schema = _with_as_of(with_formats(schema, survey, job.first_part, *formats), survey, job)

    # Leaks and gaps show against whole outcomes, not against those cut at an out-of-time date.
    uncut = settings.split.model_copy(update={"out_of_time": None})
    whole = _observed(findings.sample, job, schema, uncut)
    schema, notes = _with_late_entry(schema, survey, whole)
    schema, screened_out, warnings = _screened(whole, job, schema)
    sample = _observed(findings.sample, job, schema, settings.split)

    listed = settings.intervals if isinstance(settings.intervals, list) else None
    buckets = settings.buckets or listed or default_buckets(sample, job.columns.outcome.unit)
    edges = (
        settings.intervals
        if isinstance(settings.intervals, list)
        else choose_intervals(sample, settings.intervals)
    )
    numbers = {key: number_statistics(sample.column(key)) for key in schema.keys("number")}
    left_out = job.left_out | unusable | screened_out
    intervals = grid(edges, buckets, float(sample.duration.max()))
    return Plan(job, survey.rows, schema, intervals, buckets, numbers, left_out, notes + warnings)


def _kinds(findings: Findings, job: Job) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kind of each candidate that can be a feature, and the reason for each that cannot."""
    part = job.first_part
    codes = {part.require(name) for name in job.columns.categorical}
    if not findings.sample.pieces:
        raise ChurncastError(
            f"{part.file}: the training split is empty. Add rows, or lower `split`."
        )
    kinds: dict[str, Kind] = {}
    unusable = {}
    for name in job.candidates:
        cells = [rows.cells[name] for rows, _ in findings.sample.pieces]
        kind: Kind | Unusable
        if name in codes or pa.types.is_dictionary(part.schema.field(name).type):
            kind = "category"
        elif typed := [some.type for some in cells if not is_text(some.type)]:
            kind = typed_kind(typed[0])
        else:
            text = pa.chunked_array(map(as_text, cells))
            kind = text_kind(findings.survey.shapes[name], pc.unique(text))
        if not isinstance(kind, Unusable):
            kinds[name] = kind
        elif job.columns.features is None:
            unusable[name] = kind.reason
        else:
            raise ChurncastError(f"{part.file}: {name!r} cannot be a feature: {kind.reason}.")
    return kinds, unusable


def _with_as_of(schema: Schema, survey: Survey, job: Job) -> Schema:
    if (outcome := schema.columns.subscriptions) is None:
        return schema
    as_of = outcome.as_of or latest_date(survey, schema.columns, job.first_part)
    if (day := job.settings.split.out_of_time) and day >= as_of:
        raise ChurncastError(f"split.out_of_time is {day}. It must be before as_of, {as_of}.")
    ends = end_days(survey, schema.columns)
    on_the_day = ends[day_of(as_of)]
    if (
        not outcome.active
        and ends.total() == survey.rows
        and on_the_day >= max(10, survey.rows / 50)
    ):
        raise ChurncastError(
            f"{job.first_part.file}: everyone has an end, and {on_the_day:,} end on {as_of}, as if "
            "the active had been given the day of the export.\nName the column that tells them "
            "apart in data.subscriptions.active. If they did leave, set as_of to the day after."
        )
    return schema.with_dates(as_of=as_of)


def _with_late_entry(
    schema: Schema, survey: Survey, sample: Observations
) -> tuple[Schema, list[str]]:
    outcome = schema.columns.subscriptions
    if outcome is None or outcome.observed_from is not None:
        return schema, []
    assert outcome.as_of is not None
    first_end = -without_strays({-day: n for day, n in end_days(survey, schema.columns).items()})
    if not missing_ends(sample, day_of(outcome.as_of) - first_end):
        return schema, []
    first_start = date_of(day_of(outcome.as_of) - sample.censor_time.max())
    note = (
        f"Starts go back to {first_start}, but ends only to {date_of(first_end)}, although later "
        "rates imply many before. The export seems to lack earlier leavers, so observed_from is "
        f"set to {date_of(first_end)}. If nobody is missing, set it to the first start."
    )
    return schema.with_dates(observed_from=date_of(first_end)), [note]


def _screened(
    sample: Observations, job: Job, schema: Schema
) -> tuple[Schema, dict[str, str], list[str]]:
    """The schema without useless and leaking features; the reasons; and warnings on the rest."""
    screen = Screen(sample, draws(sample.batch[ID], job.settings.seed))
    left_out, warnings = {}, []
    for feature in schema.features:
        if finding := screen.judge(feature):
            if finding.certain and job.columns.features is None:
                left_out[feature.name] = finding.reason
            else:
                warnings.append(f"{feature.name!r} is used, but check it: {finding.reason}.")
    kept = [feature for feature in schema.features if feature.name not in left_out]
    return schema.model_copy(update={"features": kept}), left_out, warnings


def _observed(sample: Sample, job: Job, schema: Schema, split: Split) -> Observations:
    """The sample's usable rows, among which someone must have left."""
    pieces, dropped = [], FaultCounts()
    for rows, _ in sample.pieces:
        observations, _, faults = split_observations(rows, job, schema, split)
        pieces.append(observations.where(faults.usable))
        dropped += faults.count()
    observed = concatenate(pieces)
    if not observed.event.any():
        dropped.refuse_past(job.columns.max_bad_share, len(observed) + dropped.counts.total())
        outcome = schema.columns.outcome.columns
        raise ChurncastError(
            f"{job.first_part.file}: nobody in the training split has left, so there are no events "
            f"to learn from.\nCheck the column {outcome.get('event') or outcome['end']!r}"
            f"{', and as_of' if 'end' in outcome else ''}."
            + f" Rows set aside: {dropped}."
            * bool(dropped.counts)
        )
    return observed
