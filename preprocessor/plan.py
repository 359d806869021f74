"""The plan made between the two passes over a table: formats, dates, features and time grid."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from churncore.artifacts.feature_statistics import NumberStatistics, number_statistics
from churncore.config import Split
from churncore.errors import ChurncastError
from churncore.io.tables.parts import Rows
from churncore.outcomes.future_ends import hindsight_note, shares_known_ahead, term_ends_note
from churncore.outcomes.observations import Observations, concatenate, observe
from churncore.outcomes.schema import ID, Feature, Schema, keyed_features
from churncore.parsing.as_of import default_as_of
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import TableProfile, end_days, with_formats
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.selection import find_codes, screen_features
from preprocessor.features.types import feature_kinds
from preprocessor.grid.intervals import choose_intervals, default_buckets, grid
from preprocessor.profiling.duplicates import DuplicateCheck, duplicates
from preprocessor.profiling.late_entry import days_since_records_begin
from preprocessor.profiling.sample import Sample
from preprocessor.profiling.scan import PreprocessingJob, ScanResult


@dataclass(frozen=True)
class PreprocessingPlan:
    """Everything that the second pass needs to turn rows into records."""

    job: PreprocessingJob
    rows: int
    """The number of rows that the first pass read."""
    schema: Schema
    intervals: list[float]
    """The upper edges of the model's time intervals."""
    buckets: list[float]
    """The upper edges of the output buckets."""
    numbers: dict[str, NumberStatistics]
    """The statistics of each numeric feature, by key."""
    left_out: dict[str, str]
    """The reason that each unused column is not a feature, by name."""
    notes: list[str]
    ends_in_hindsight: bool
    """Whether the table was exported after its as-of date, so later ends were not yet known."""


def split_observations(
    rows: Rows, job: PreprocessingJob, schema: Schema, split: Split
) -> tuple[dict[str, Observations], RejectedRows]:
    """Parse a batch of rows, and return the observations by split and the rejected rows."""
    ids = job.ids(rows)
    observations, rejected = observe(rows, schema, ids, labelled=True)
    if len(repeats := job.duplicates.get(rows.file, ())) and job.columns.id:
        rejected.add(np.isin(rows.positions, repeats), "exact duplicate", job.columns.id)
    id_hashes = hash_ids(ids, job.settings.seed)
    return schema.split_policy.divide(observations, id_hashes, split, rejected), rejected


def make_plan(scan: ScanResult, check: DuplicateCheck, job: PreprocessingJob) -> PreprocessingPlan:
    """Decide everything that the config leaves open.

    Args:
        scan: The table's profile and training sample, from the first pass.
        check: The row hashes from which exact duplicates are found.
        job: The table and its settings.

    Raises:
        ChurncastError: If the table cannot be trained on, as when its sample has no events.
    """
    job = replace(job, duplicates=duplicates(check.suspects))
    profile, settings, source_log = scan.profile, job.settings, job.source_log
    features, unusable = _candidate_features(scan, job)
    schema = Schema(
        columns=job.columns, features=features, log=source_log.log if source_log else None
    )
    formats = job.columns.date_format, job.columns.decimal
    schema, notes = _with_as_of(
        with_formats(schema, profile, job.first_part, *formats), profile, job
    )

    # Leakage and missing leavers show against full outcomes, not those censored at out_of_time.
    uncut = settings.split.model_copy(update={"out_of_time": None})
    uncut_sample = _observed(scan.sample, job, schema, uncut)
    schema, late_entry_notes = _with_late_entry(schema, uncut_sample)
    schema, code_notes = _with_codes(
        schema, [] if job.warm_start else find_codes(uncut_sample, job, schema)
    )
    if changes := [*late_entry_notes, *code_notes]:
        uncut_sample, notes = _observed(scan.sample, job, schema, uncut), notes + changes
    if job.attributes and (missing := job.attributes.count_missing(uncut_sample.batch[ID])):
        share = missing / pc.count_distinct(uncut_sample.batch[ID]).as_py()
        notes.append(f"About {share:.0%} of the customers have no attributes. They are kept.")
    screened_out: dict[str, str] = {}
    warnings: list[str] = []
    if job.warm_start is None:
        schema, screened_out, warnings = screen_features(uncut_sample, job, schema)
    is_cut = settings.split != uncut
    sample = _observed(scan.sample, job, schema, settings.split) if is_cut else uncut_sample

    intervals, buckets = _grid(sample, job, schema)
    numbers = {key: number_statistics(sample.column(key)) for key in schema.keys("number")}
    left_out = (source_log.left_out if source_log else {}) | job.left_out | unusable | screened_out
    notes = [*(source_log.notes if source_log else ()), *notes, *warnings]
    hindsight = _hindsight(schema, profile)
    if hindsight:
        notes.append(hindsight)
    return PreprocessingPlan(
        job, profile.rows, schema, intervals, buckets, numbers, left_out, notes, bool(hindsight)
    )


def _candidate_features(
    scan: ScanResult, job: PreprocessingJob
) -> tuple[list[Feature], dict[str, str]]:
    """Return the features before screening, and the reason for each unusable column."""
    columns, part = job.columns, job.first_part
    if job.warm_start is None:
        kinds, unusable = feature_kinds(
            scan.profile,
            scan.sample,
            job.candidates,
            part,
            columns.categorical,
            columns.features is not None,
        )
        return keyed_features(kinds.items()), unusable
    features = job.warm_start.table.features
    for feature in features:
        if part.find(feature.name) not in job.candidates:
            raise ChurncastError(
                f"The warm_start model uses {feature.name!r}, which {part.file} lacks or the "
                "config leaves out."
            )
    by_column = {part.find(feature.name): feature for feature in features}
    renamed = [feature.model_copy(update={"name": name}) for name, feature in by_column.items()]
    unused = (name for name in job.candidates if name not in by_column)
    return renamed, dict.fromkeys(unused, "the warm_start model does not use it")


def _grid(
    sample: Observations, job: PreprocessingJob, schema: Schema
) -> tuple[list[float], list[float]]:
    """Return the upper edges of the intervals, and those of the buckets."""
    settings, warm_start = job.settings, job.warm_start
    if warm_start:
        if (warm_start.table.kind, warm_start.table.windows) != (schema.kind, schema.windows):
            raise ChurncastError(
                "The warm_start model is of another kind of input, or has another window."
            )
        return warm_start.intervals, warm_start.buckets
    if isinstance(settings.intervals, list):
        edges, buckets = settings.intervals, settings.buckets or settings.intervals
    else:
        edges = choose_intervals(sample, settings.intervals)
        buckets = settings.buckets or default_buckets(sample, job.columns.unit)
    return grid([*edges, *schema.windows], buckets, float(sample.duration.max())), buckets


def _with_as_of(
    schema: Schema, profile: TableProfile, job: PreprocessingJob
) -> tuple[Schema, list[str]]:
    """Decide a subscription table's as-of date and how to treat later ends, with any notes."""
    if (outcome := schema.columns.subscriptions) is None:
        return schema, []
    as_of, notes = outcome.as_of, list[str]()
    if as_of is None:
        as_of, notes = default_as_of(profile, schema.columns, job.first_part)
    if (day := job.settings.split.out_of_time) and day >= as_of:
        raise ChurncastError(f"split.out_of_time is {day}. It must be before as_of, {as_of}.")
    ends = end_days(profile, schema.columns)
    on_the_day = ends[day_of(as_of)]
    if (
        not outcome.active
        and ends.total() == profile.rows
        and on_the_day >= max(10, profile.rows / 50)
    ):
        raise ChurncastError(
            f"{job.first_part.file}: everyone has an end, and {on_the_day:,} end on {as_of}, as if "
            "the active had been given the day of the export.\nName the column that tells them "
            "apart in data.subscriptions.active. If they did leave, set as_of to the day after."
        )
    schema = schema.with_outcome(as_of=as_of)
    if outcome.scheduled_ends is False or _hindsight(schema, profile):
        return schema, notes
    # One customer's row cannot show what the column means, so the model remembers it.
    if outcome.scheduled_ends is None and (note := term_ends_note(profile, schema.columns)):
        return schema.with_outcome(scheduled_ends=False), [*notes, note]
    known_ahead = shares_known_ahead(profile, schema.columns)
    return schema.model_copy(update={"known_ahead": known_ahead}), notes


def _hindsight(schema: Schema, profile: TableProfile) -> str | None:
    """Return a note if `scheduled_ends` is unset and the export postdates the as-of date."""
    dates = schema.columns.subscriptions
    return (
        hindsight_note(profile, schema.columns) if dates and dates.scheduled_ends is None else None
    )


def _with_codes(schema: Schema, codes: list[str]) -> tuple[Schema, list[str]]:
    """Make the numeric features named in `codes` categorical, with a note for each."""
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
    """Set `observed_from`, with a note, if the export seems to lack its earlier leavers."""
    outcome = schema.columns.subscriptions
    if outcome is None or outcome.observed_from is not None:
        return schema, []
    assert outcome.as_of is not None
    if (days_ago := days_since_records_begin(sample)) is None:
        return schema, []
    first_end = day_of(outcome.as_of) - days_ago
    first_start = date_of(day_of(outcome.as_of) - sample.censor_time.max())
    note = (
        f"Starts go back to {first_start}, but ends only to {date_of(first_end)}, although later "
        "rates imply many before. The export seems to lack earlier leavers, so observed_from is "
        f"set to {date_of(first_end)}. If nobody is missing, set it to the first start."
    )
    return schema.with_outcome(observed_from=date_of(first_end)), [note]


def _observed(sample: Sample, job: PreprocessingJob, schema: Schema, split: Split) -> Observations:
    """Parse the sample into training observations, and raise if none has an event."""
    pieces, dropped = [], RejectionCounts()
    for rows, _ in sample.pieces:
        splits, rejected = split_observations(rows, job, schema, split)
        pieces.append(splits["train"])
        dropped += rejected.count()
    observed = concatenate(pieces)
    if not observed.event.any():
        dropped.check_bad_share(job.columns.max_bad_share, len(observed) + dropped.counts.total())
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
            + (f" Rows set aside: {dropped}." if dropped.counts else "")
        )
    return observed
