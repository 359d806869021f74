"""The plan made between the two passes over a table: formats, dates, features and time grid."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from churncore.artifacts.feature_statistics import NumberStatistics, number_statistics
from churncore.config import Split
from churncore.errors import ChurncastError
from churncore.outcomes.observations import Observations, concatenate, observe
from churncore.outcomes.schema import ID, Schema
from churncore.outcomes.weights import copied, plan_copies
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts
from churncore.spells.spell_table import SpellCounts, SpellTable
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.selection import change_often, find_codes, screen_features
from preprocessor.grid.intervals import choose_intervals, default_buckets, default_horizons, grid
from preprocessor.profiling.causes import with_candidate_causes, with_common_causes
from preprocessor.profiling.end_dates import with_future_ends, with_late_entry
from preprocessor.profiling.plausibility import refuse_quick_returns, refuse_unjoined_renewals
from preprocessor.profiling.reading import Reading
from preprocessor.profiling.sample import Sample
from preprocessor.profiling.scan import PreprocessingJob, ScanResult

_MANY_ROWS = 0.1


@dataclass(frozen=True)
class PreprocessingPlan:
    """Everything that the second pass needs to turn rows into records."""

    job: PreprocessingJob
    rows: int
    """The number of rows that the second pass will read, which are episodes if rows are joined."""
    rows_read: int
    """The number of rows in the source."""
    spells: SpellCounts | None
    outcomes: Observations
    """Those of the sample of the training split."""
    schema: Schema
    intervals: list[float]
    """The upper edges of the model's time intervals."""
    buckets: list[float]
    """The upper edges of the output buckets."""
    default_horizons: list[float]
    numbers: dict[str, NumberStatistics]
    """The statistics of each numeric feature, by key."""
    left_out: dict[str, str]
    """The reason that each unused column is not a feature, by name."""
    notes: list[str]
    ends_in_hindsight: bool
    """Whether the table was exported after its as-of date, so later ends were not yet known."""
    columns_change: bool
    """Whether many customers' features change within a spell, so that snapshots are called for."""


def divided(
    observations: Observations,
    rejected: RejectedRows,
    job: PreprocessingJob,
    schema: Schema,
    split: Split,
) -> dict[str, Observations]:
    """Return the usable observations by split, with one for each customer of a weighted row."""
    if schema.copies:
        usable = np.flatnonzero(rejected.usable)
        observations, rows = copied(observations.take(usable), schema.copies)
        rejected = RejectedRows(rejected.rows.take(usable[rows]))
    id_hashes = hash_ids(observations.batch[ID], job.settings.seed)
    return schema.split_policy.divide(observations, id_hashes, split, rejected)


def make_plan(
    reading: Reading, spells: SpellTable, episodes: ScanResult, job: PreprocessingJob
) -> PreprocessingPlan:
    """Decide everything that the config leaves open.

    Args:
        reading: What the first pass decided.
        spells: The result of joining each customer's rows.
        episodes: The count and a sample of the joined rows. It is empty if none were joined.
        job: The table and its settings.

    Raises:
        ChurncastError: If the table cannot be trained on, as when its sample has no events.
    """
    settings, source_log, schema = job.settings, job.source_log, reading.schema
    scan = episodes if spells.counts and episodes.sample.pieces else reading.scan
    profile = spells.profile(reading.scan.profile, schema.columns)
    schema, end_notes, in_hindsight = with_future_ends(schema, profile, job.first_part.file)
    notes = [*reading.notes, *end_notes]
    if spells.counts:
        refuse_quick_returns(spells.counts, schema, job.first_part.file)
        continues = spells.counts.continuing_rows > _MANY_ROWS * spells.counts.rows
        continues &= "observed_from" not in schema.columns.roles  # Each snapshot stands alone.
        schema = schema.model_copy(update={"joined": "histories" if continues else "spells"})
    else:
        refuse_unjoined_renewals(scan.sample, schema, job.first_part.file)
    if schema.joined == "histories" and settings.calibration.leaver_share:
        raise ChurncastError("calibration.leaver_share needs a table with one row for each spell.")

    if job.warm_start:
        schema = schema.model_copy(update={"causes": job.warm_start.table.causes})
    else:
        schema = with_candidate_causes(schema, reading.scan.sample)

    # Leakage and missing leavers show against full outcomes, not those censored at out_of_time.
    uncut = settings.split.model_copy(update={"out_of_time": None})
    uncut_sample = sampled_observations(scan.sample, job, schema, uncut)
    if schema.columns.weight:
        copies = plan_copies(uncut_sample, scan.profile.kept, schema)
        schema = schema.model_copy(update={"copies": copies})
        uncut_sample = sampled_observations(scan.sample, job, schema, uncut)
    schema, late_entry_notes = with_late_entry(schema, uncut_sample)
    schema, code_notes = _with_codes(
        schema, [] if job.warm_start else find_codes(uncut_sample, job, schema)
    )
    if changes := [*late_entry_notes, *code_notes]:
        uncut_sample, notes = sampled_observations(scan.sample, job, schema, uncut), notes + changes
    if job.attributes and (missing := job.attributes.count_missing(uncut_sample.batch[ID])):
        share = missing / pc.count_distinct(uncut_sample.batch[ID]).as_py()
        notes.append(f"About {share:.0%} of the customers have no attributes. They are kept.")
    screened_out: dict[str, str] = {}
    warnings: list[str] = []
    if job.warm_start is None:
        schema, screened_out, warnings = screen_features(uncut_sample, job, schema)
        schema, cause_notes = with_common_causes(schema, uncut_sample)
        notes += cause_notes
    is_cut = settings.split != uncut
    sample = (
        sampled_observations(scan.sample, job, schema, settings.split) if is_cut else uncut_sample
    )

    intervals, buckets, horizons = _grid(sample, job, schema)
    numbers = {key: number_statistics(sample.column(key)) for key in schema.keys("number")}
    left_out = (
        (source_log.left_out if source_log else {}) | job.left_out | reading.unusable | screened_out
    )
    notes = [*(source_log.notes if source_log else ()), *notes, *warnings]
    return PreprocessingPlan(
        job=job,
        rows=(episodes if spells.counts else reading.scan).profile.rows,
        rows_read=reading.scan.profile.rows,
        spells=spells.counts,
        outcomes=uncut_sample.outcomes(),
        schema=schema,
        intervals=intervals,
        buckets=buckets,
        default_horizons=horizons,
        numbers=numbers,
        left_out=left_out,
        notes=notes,
        ends_in_hindsight=in_hindsight,
        columns_change=change_often(uncut_sample, schema) and not schema.copies,
    )


def _grid(
    sample: Observations, job: PreprocessingJob, schema: Schema
) -> tuple[list[float], list[float], list[float]]:
    """Return the upper edges of the intervals and of the buckets, and the default horizons."""
    settings, warm_start = job.settings, job.warm_start
    if warm_start:
        if _kind_of(warm_start.table) != _kind_of(schema):
            raise ChurncastError(
                "The warm_start model has another kind of input, another window or other events."
            )
        return warm_start.intervals, warm_start.buckets, warm_start.horizons
    if isinstance(settings.intervals, list):
        edges, listed = settings.intervals, settings.buckets or settings.intervals
    else:
        edges, listed = choose_intervals(sample, settings.intervals), settings.buckets or []
    horizons = listed or default_horizons(sample, schema.columns.unit)
    buckets = listed or default_buckets(sample, schema.columns.unit)
    intervals = grid([*edges, *schema.windows], horizons, float(sample.duration.max()))
    return intervals, buckets, horizons


def _kind_of(schema: Schema) -> tuple[object, ...]:
    return schema.kind, schema.windows, set(schema.history.columns.events)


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


def sampled_observations(
    sample: Sample, job: PreprocessingJob, schema: Schema, split: Split
) -> Observations:
    """Parse the sample into training observations, and raise if none has an event."""
    pieces, dropped = [], RejectionCounts()
    for rows, _ in sample.pieces:
        observations, rejected = observe(rows, schema, job.ids(rows), labelled=True)
        pieces.append(divided(observations, rejected, job, schema, split)["train"])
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
        roles = schema.columns.roles
        name = next(roles[role] for role in ("event", "end", "active", "time") if role in roles)
        raise ChurncastError(
            f"{job.first_part.file}: nobody in the training split has left, so there are no events "
            f"to learn from.\nCheck the column {name!r}"
            f"{', and as_of' if 'end' in roles else ''}."
            + (f" Rows set aside: {dropped}." if dropped.counts else "")
        )
    return observed
