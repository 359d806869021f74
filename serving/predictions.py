"""Scoring a batch of rows and building its output columns, for batch, in-memory and HTTP use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.totals import Totals
from churncore.config.request import Request
from churncore.feature_sources.inputs import Input
from churncore.io.tables.parts import Rows
from churncore.io.tables.spill import SpilledBatch
from churncore.outcomes.observations import Observations, observe, typed_ids
from churncore.outcomes.schema import ID, SINCE_TRAINING, Schema
from churncore.parsing.rejected_rows import RejectionCounts
from churncore.survival.curves import Curves
from churncore.survival.predictor import EncodedFeatures, Predictor, curves_of
from serving.input_checks import InputChecks, check_inputs, describe
from serving.member_range import member_range
from serving.reasons.effects import reasons


@dataclass(frozen=True)
class ScoringLog:
    """A record of how some rows were scored. Add two to combine their batches."""

    rows: int = 0
    """The number of rows, including the rejected ones."""
    unscored: RejectionCounts = field(default_factory=RejectionCounts)
    """The counts of rejected rows, by reason."""
    checks: InputChecks | None = None
    """The counts of empty, out-of-range and unseen feature values."""
    pieces: tuple[SpilledBatch, ...] = ()
    """The staged files in which a batch job left the predictions."""
    totals: Totals | None = None
    """The totals over the active customers, if the job asked for them."""

    def __add__(self, other: ScoringLog) -> ScoringLog:
        return ScoringLog(
            self.rows + other.rows,
            self.unscored + other.unscored,
            _sum(self.checks, other.checks),
            self.pieces + other.pieces,
            _sum(self.totals, other.totals),
        )

    def notes(self, manifest: Manifest) -> Iterator[str]:
        """Yield messages for the user about rejected rows and unusual input."""
        if self.unscored.counts:
            yield f"Some rows have no prediction ({self.unscored}). Their `note` says why."
        if self.checks:
            yield from describe(self.checks, manifest)


def _sum(first: Any, second: Any) -> Any:
    """Add two values, either of which may be None."""
    return first + second if first and second else first or second


def merge_scoring_logs(logs: Iterable[ScoringLog]) -> ScoringLog:
    """Combine the scoring logs of several batches into one."""
    return sum(logs, ScoringLog())


@dataclass(frozen=True)
class Scored:
    """A batch with its survival curves. Predictions, totals and decisions are built from it."""

    schema: Schema
    """The model's schema, with the input's formats and as-of date."""
    observations: Observations
    """Every row of the batch, whether or not it was scored."""
    rejections: pa.Array
    """The reason why each row cannot be scored, or null."""
    is_scored: Bools
    """A mask of the rows that went through the model."""
    features: EncodedFeatures
    """The encoded features of the scored rows only."""
    curves: Curves
    """The survival curves of the scored rows only."""

    @property
    def is_active(self) -> Bools:
        """A mask of the rows that were scored and belong to an active customer."""
        return self.is_scored & self.observations.active

    @property
    def active_curves(self) -> Curves:
        """The survival curves of the rows in `is_active`."""
        return self.curves.where(self.is_active[self.is_scored])


def score(
    observations: Observations,
    schema: Schema,
    predictor: Predictor,
    rejections: pa.Array | None = None,
    active_only: bool = False,
) -> Scored:
    """Run the model on a batch of observations.

    Args:
        observations: The batch.
        schema: The model's schema, with the input's formats and as-of date.
        predictor: The model.
        rejections: The reason why each row cannot be scored, or null. Default: none is rejected.
        active_only: Whether to skip customers who are not active, too.

    Returns:
        The batch, with a survival curve for each row that was not skipped.
    """
    observations, calendar = schema.churn.today(observations), predictor.manifest.calendar
    if calendar and calendar.season and calendar.as_of and schema.as_of:
        since = schema.time_between(calendar.as_of, schema.as_of)
        observations = observations.replaced(**{SINCE_TRAINING: np.full(len(observations), since)})
    rejections = pa.nulls(len(observations), pa.string()) if rejections is None else rejections
    is_scored = np.asarray(rejections.is_null())
    if active_only:
        is_scored = is_scored & observations.active
    features = predictor.encode(observations.where(is_scored))
    curves = curves_of(predictor, features)
    return Scored(schema, observations, rejections, is_scored, features, curves)


def score_rows(
    rows: Rows, table: Input, predictor: Predictor, active_only: bool = False
) -> tuple[Scored, ScoringLog]:
    """Parse a batch of raw rows and `score` it. The log returned counts only the rejected rows."""
    ids = typed_ids(rows, table.schema.columns.id, table.several_files)
    observations, rejected = observe(rows, table.schema, ids, labelled=False)
    scored = score(observations, table.schema, predictor, rejected.reasons, active_only)
    return scored, ScoringLog(unscored=rejected.count())


def id_name_in(rows: Rows, schema: Schema) -> str:
    """Return the name for the output's id column: the input's own, or the default without one."""
    name = schema.columns.id
    return name if name and name in rows.cells.schema.names else ID


def predictions(
    scored: Scored, predictor: Predictor, request: Request, id_name: str
) -> tuple[pa.RecordBatch, ScoringLog]:
    """Build the output rows for a scored batch.

    Args:
        scored: The batch and its curves.
        predictor: The model, whose manifest gives the horizons, buckets and threshold.
        request: Says whether to add the `spread` and `explain` columns.
        id_name: The name for the id column. The default is used if an output column has that name.

    Returns:
        One output row for each row of the batch, and a log with the row count and input checks.
    """
    manifest, churn, observations = predictor.manifest, scored.schema.churn, scored.observations
    at_start = churn.at_start(observations.where(scored.is_scored))
    start_curves = scored.curves if at_start is None else curves_of(predictor, at_start)
    columns = churn.prediction_columns(
        scored.curves, observations, scored.is_scored, manifest, start_curves
    )
    for asked, add in ((request.spread, member_range), (request.explain, reasons)):
        if asked:
            columns |= add(predictor, observations.where(scored.is_active), scored.is_active)
    columns["note"] = pc.coalesce(scored.rejections, churn.notes(observations, manifest))
    ids = {ID if id_name in columns else id_name: observations.batch[ID]}
    is_checked = scored.schema.feature_source.like_training_rows(observations)[scored.is_scored]
    checked = (
        scored.features if is_checked.all() else scored.features.take(np.flatnonzero(is_checked))
    )
    scoring_log = ScoringLog(len(observations), checks=check_inputs(checked, manifest))
    return pa.record_batch(ids | columns), scoring_log
