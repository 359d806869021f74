"""All that is decided between the two passes: formats, dates, features and the grid."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from churncore.as_of import default_as_of
from churncore.config import Split
from churncore.draws import draws
from churncore.errors import ChurncastError
from churncore.faults import FaultCounts, Faults
from churncore.future_ends import hindsight_note, term_ends_note
from churncore.observations import Observations, concatenate, observe
from churncore.schema import ID, Schema, keyed_features
from churncore.statistics import NumberStatistics
from churncore.survey import Survey, end_days, with_formats
from churncore.tables.parts import Rows
from churncore.values.dates import date_of, day_of
from preprocessor.candidates import feature_kinds
from preprocessor.duplicates import Suspects, duplicates
from preprocessor.features import number_statistics
from preprocessor.first_pass import Findings, Job
from preprocessor.intervals import choose_intervals, default_buckets, grid
from preprocessor.late_entry import first_complete_day
from preprocessor.sample import Sample
from preprocessor.screening import find_codes, screened
from preprocessor.splits import by_date, cut_at, split_of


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
) -> tuple[dict[str, Observations], Faults]:
    """The usable rows as observations by split, and the faults of the others."""
    ids = job.ids(rows)
    observations, faults = observe(rows, schema, ids, labelled=True)
    if len(repeats := job.duplicates.get(rows.file, ())) and job.columns.id:
        faults.add(np.isin(rows.positions, repeats), "exact duplicate", job.columns.id)
    splits = split_of(draws(ids, job.settings.seed), split)
    if split.out_of_time and schema.log:
        usable = faults.usable
        return by_date(
            split.out_of_time, schema, observations.where(usable), splits[usable]
        ), faults
    if split.out_of_time and (outcome := schema.columns.subscriptions):
        observations = cut_at(split.out_of_time, outcome, observations, splits, faults)
    numbered = enumerate(("train", "validation", "test"))
    return {name: observations.where(faults.usable & (splits == n)) for n, name in numbered}, faults


def make_plan(findings: Findings, suspects: list[Suspects], job: Job) -> Plan:
    """Decide everything that the config leaves open."""
    job = replace(job, duplicates=duplicates(suspects))
    survey, settings, origin = findings.survey, job.settings, job.origin
    kinds, unusable = feature_kinds(
        survey, findings.sample, job.candidates, job.columns, job.first_part
    )
    features = keyed_features(kinds.items())
    schema = Schema(columns=job.columns, features=features, log=origin.log if origin else None)
    formats = job.columns.date_format, job.columns.decimal
    schema, notes = _with_as_of(with_formats(schema, survey, job.first_part, *formats), survey, job)

    # Leaks and gaps show against whole outcomes, not against those cut at an out-of-time date.
    uncut = settings.split.model_copy(update={"out_of_time": None})
    whole = _observed(findings.sample, job, schema, uncut)
    schema, on_late_entry = _with_late_entry(schema, whole)
    schema, on_codes = _with_codes(schema, find_codes(whole, job, schema))
    if changes := [*on_late_entry, *on_codes]:
        whole, notes = _observed(findings.sample, job, schema, uncut), notes + changes
    if job.attributes and (missing := job.attributes.count_missing(whole.batch[ID])):
        share = missing / pc.count_distinct(whole.batch[ID]).as_py()
        notes.append(f"About {share:.0%} of the customers have no attributes. They are kept.")
    schema, screened_out, warnings = screened(whole, job, schema)
    is_cut = settings.split != uncut
    sample = _observed(findings.sample, job, schema, settings.split) if is_cut else whole

    listed = settings.intervals if isinstance(settings.intervals, list) else None
    buckets = settings.buckets or listed or default_buckets(sample, job.columns.outcome.unit)
    edges = (
        settings.intervals
        if isinstance(settings.intervals, list)
        else choose_intervals(sample, settings.intervals)
    )
    numbers = {key: number_statistics(sample.column(key)) for key in schema.keys("number")}
    left_out = (origin.left_out if origin else {}) | job.left_out | unusable | screened_out
    intervals = grid([*edges, *schema.windows], buckets, float(sample.duration.max()))
    notes = [*(origin.notes if origin else ()), *notes, *warnings]
    return Plan(job, survey.rows, schema, intervals, buckets, numbers, left_out, notes)


def _with_as_of(schema: Schema, survey: Survey, job: Job) -> tuple[Schema, list[str]]:
    if (outcome := schema.columns.subscriptions) is None:
        return schema, []
    as_of, notes = (
        (outcome.as_of, [])
        if outcome.as_of
        else default_as_of(survey, schema.columns, job.first_part)
    )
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
    schema = schema.with_outcome(as_of=as_of)
    if outcome.scheduled_ends is not None or hindsight_note(survey, schema.columns):
        return schema, notes
    # One customer's row cannot show what the column means, so the model remembers it.
    if note := term_ends_note(survey, schema.columns):
        return schema.with_outcome(scheduled_ends=False), [*notes, note]
    return schema, notes


def _with_codes(schema: Schema, codes: list[str]) -> tuple[Schema, list[str]]:
    features = [
        feature.model_copy(update={"kind": "category"}) if feature.name in codes else feature
        for feature in schema.features
    ]
    notes = [
        f"{name!r} is taken as a code and not as a quantity, since its values differ in churn "
        "with no regard to their order."
        for name in codes
    ]
    return schema.model_copy(update={"features": features}), notes


def _with_late_entry(schema: Schema, sample: Observations) -> tuple[Schema, list[str]]:
    outcome = schema.columns.subscriptions
    if outcome is None or outcome.observed_from is not None:
        return schema, []
    assert outcome.as_of is not None
    if (days_ago := first_complete_day(sample)) is None:
        return schema, []
    first_end = day_of(outcome.as_of) - days_ago
    first_start = date_of(day_of(outcome.as_of) - sample.censor_time.max())
    note = (
        f"Starts go back to {first_start}, but ends only to {date_of(first_end)}, although later "
        "rates imply many before. The export seems to lack earlier leavers, so observed_from is "
        f"set to {date_of(first_end)}. If nobody is missing, set it to the first start."
    )
    return schema.with_outcome(observed_from=date_of(first_end)), [note]


def _observed(sample: Sample, job: Job, schema: Schema, split: Split) -> Observations:
    """The sample's usable rows, among which someone must have left."""
    pieces, dropped = [], FaultCounts()
    for rows, _ in sample.pieces:
        splits, faults = split_observations(rows, job, schema, split)
        pieces.append(splits["train"])
        dropped += faults.count()
    observed = concatenate(pieces)
    if not observed.event.any():
        dropped.refuse_past(job.columns.max_bad_share, len(observed) + dropped.counts.total())
        if schema.log:
            raise ChurncastError(
                f"{job.first_part.file}: no customer in the training split buys again after a "
                "snapshot, so there is nothing to learn from.\nCheck the column "
                f"{schema.columns.id!r}."
            )
        outcome = schema.columns.outcome.columns
        raise ChurncastError(
            f"{job.first_part.file}: nobody in the training split has left, so there are no events "
            f"to learn from.\nCheck the column {outcome.get('event') or outcome['end']!r}"
            f"{', and as_of' if 'end' in outcome else ''}."
            + f" Rows set aside: {dropped}."
            * bool(dropped.counts)
        )
    return observed
