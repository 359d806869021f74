"""`churncast monitor`: whether the features, scores or performance have changed since training."""

import posixpath
from functools import reduce

import numpy as np

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import calibration_of
from churncast.decisions.ranking import area, replicates
from churncast.evaluation.follow_up import after_training, follow
from churncast.evaluation.horizon_scores import can_be_judged
from churncast.monitoring.drift import shift_between
from churncast.monitoring.reference import active_of, added, recounted, risk_of
from churncast.opening import opened
from churncore.arrays import Ints, Number, ratio
from churncore.artifacts.drift_reference import DriftReference, Histogram
from churncore.artifacts.manifest import model_at
from churncore.config.request import Request
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.feature_sources.inputs import Input, Source
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.parts import Rows
from churncore.outcomes.schema import Schema, Stored
from churncore.outcomes.weights import copied
from churncore.parsing.rejected_rows import RejectionCounts
from churncore.survival.predictor import Predictor
from serving.inputs.observations import observe_rows, over_rows, report_rejections
from serving.models.loading import load_predictor

DRIFTED, WORSENED = 3, 4
# An alarm needs a change that is both statistically significant and large enough to matter.
_FALSE_ALARMS, _STANDARD_ERRORS = 0.01, 3.0
_LEAST_PSI, _LEAST_ACTION_CHANGE, _LEAST_AUC_FALL, _LEAST_MISCOUNT = 0.04, 0.2, 0.03, 0.2


class Drift(Stored):
    """How far a distribution has moved from the drift reference, and whether that is an alarm."""

    psi: float
    p_value: float
    alarm: bool


class Change(Stored):
    """A metric's current estimate beside its expected value, and whether that is an alarm."""

    expected: Number
    now: Estimate
    alarm: bool


class MonitoringResult(Stored):
    """The result of each monitoring check.

    `ranking` and `calibration` are None until enough outcomes are known.
    """

    horizon: float
    active: int
    """The number of active customers in the input."""
    features: dict[str, Drift]
    scores: Drift
    threshold: float
    """The risk at which the drift reference's riskiest tenth begins."""
    action_rate: Change
    """The share of active customers whose risk is at least `threshold`."""
    cases: int = 0
    """The number of labelled examples for the ranking and calibration checks."""
    ranking: Change | None = None
    calibration: Change | None = None

    @property
    def status(self) -> int:
        """The exit status: `WORSENED` for a performance alarm, `DRIFTED` for any other, or 0."""
        if any(check and check.alarm for check in (self.ranking, self.calibration)):
            return WORSENED
        drifts = [check.alarm for check in (*self.features.values(), self.scores)]
        return DRIFTED if any(drifts) or self.action_rate.alarm else 0


@one_snapshot()
def monitor(
    model: str, source: str, customers: str | None, request: Request, project: str | None = None
) -> MonitoringResult:
    """Compare an input with the drift reference that is stored in a model.

    Ranking and calibration are checked too if the input has outcome columns and, where there are
    dates, a horizon has passed since the model's as-of date.

    Args:
        model: The model's folder.
        source: The location of the input.
        customers: The location of a table of customer attributes to join to it, if any.
        request: How to read the input, such as its as-of date.
        project: The Google Cloud project that is billed for BigQuery, or None for the default.

    Raises:
        ChurncastError: The model has no drift reference, or the input has too many unreadable rows
            or no active customer.
    """
    folder, manifest = model_at(model)
    reference, schema = manifest.baseline, manifest.table
    if reference is None:
        raise ChurncastError(
            f"{folder} has no baseline of active customers to compare with. Run `churncast "
            "evaluate`, which adds one from "
            f"the records in {posixpath.dirname(folder) or '.'}."
        )
    tables = Source.at(source, customers, schema, project, request.events)

    predictor = load_predictor(folder, manifest)
    with opened(tables, schema, request) as table:
        now_counted = _count_active(table, predictor, reference)
    result = drift_of(schema, reference, now_counted)
    has_outcomes = all(map(table.first_part.find, schema.columns.outcome.columns.values()))
    then, now = schema.as_of, table.schema.as_of
    if not has_outcomes or (then and now and schema.time_between(then, now) < reference.horizon):
        return result
    return result.model_copy(update=_performance_changes(predictor, reference, tables, request))


def _count_active(table: Input, predictor: Predictor, reference: DriftReference) -> DriftReference:
    """Count an input's active customers into the reference's bins, a batch at a time."""
    schema, file = table.schema, table.first_part.file

    def count(rows: Rows) -> tuple[DriftReference, RejectionCounts, Ints]:
        observations, rejected = observe_rows(rows, table, labelled=False)
        active = active_of(observations.where(rejected.usable), predictor.manifest)
        active = copied(active, schema.copies)[0]
        counted = recounted(reference, active, risk_of(predictor, active, reference.horizon))
        sizes = len(rows), (~rejected.excluded).sum(), rejected.usable.sum()
        return counted, rejected.count(), np.array(sizes)

    batches = list(over_rows(table, count))
    read, judged, usable = sum((sizes for *_, sizes in batches), np.zeros(3, int))
    report_rejections(sum((dropped for _, dropped, _ in batches), RejectionCounts()), read, file)
    for text in table.notes:
        note(text)
    if (bad := judged - usable) > schema.columns.max_bad_share * judged:
        raise ChurncastError(
            f"{file}: {bad:,} of {judged:,} rows cannot be read, so it cannot be judged."
        )
    total = reduce(added, (counted for counted, *_ in batches))
    if not sum(total.scores.counts):
        raise ChurncastError(f"{file} has no active customer to compare with the baseline.")
    return total


def drift_of(schema: Schema, reference: DriftReference, now: DriftReference) -> MonitoringResult:
    """Run the checks that need no outcomes: feature drift, score drift and the action rate."""
    active = sum(now.scores.counts)
    level = _FALSE_ALARMS / (len(reference.features) + 2)

    def drift(before: Histogram, after: Histogram, can_alarm: bool = True) -> Drift:
        shift = shift_between(before.counts, after.counts)
        alarm = can_alarm and shift.p_value < level and shift.psi >= _LEAST_PSI
        return Drift(**vars(shift), alarm=alarm)

    features = {
        f.name: drift(
            reference.features[f.key],
            now.features[f.key],
            not schema.feature_source.drifts_by_itself(f.key),
        )
        for f in schema.features
    }
    usual, rate = (bins.counts[1] / sum(bins.counts) for bins in (reference.actions, now.actions))
    margin = 1.96 * np.sqrt(rate * (1 - rate) / active)
    significant = drift(reference.actions, now.actions).p_value < level
    return MonitoringResult(
        horizon=reference.horizon,
        active=active,
        features=dict(sorted(features.items(), key=lambda pair: (not pair[1].alarm, -pair[1].psi))),
        scores=drift(reference.scores, now.scores),
        threshold=reference.actions.edges[0],
        action_rate=Change(
            expected=usual,
            now=Estimate(rate, max(rate - margin, 0), min(rate + margin, 1)),
            alarm=significant and abs(rate - usual) > _LEAST_ACTION_CHANGE * usual,
        ),
    )


def _performance_changes(
    predictor: Predictor, reference: DriftReference, tables: Source, request: Request
) -> dict[str, object]:
    """Check ranking and calibration against outcomes, and give those `MonitoringResult` fields."""
    rows = follow(predictor, tables, request, reference.horizon)
    examples = after_training(rows.cases(reference.horizon), rows.schema, [predictor.manifest])
    scores = examples.scored(rows.risk(examples))
    if not can_be_judged(scores):
        return {"cases": len(examples)}
    auc, (usual, error) = estimate(replicates(scores, area)), reference.roc_auc
    # A validation AUC that is high by luck also has too small a standard error, so rescale that.
    error *= float(ratio(auc.value * (1 - auc.value), usual * (1 - usual))) ** 0.5
    fell = usual - auc.value > max(_LEAST_AUC_FALL, _STANDARD_ERRORS * np.hypot(error, auc.error))
    calibration = calibration_of(scores, by_band=False)
    rarer = min(calibration.predicted, 1 - calibration.predicted)
    # A sample with few leavers by luck understates its error too, so the binomial one is a floor.
    noise = max(calibration.excess.error, np.sqrt(rarer * (1 - rarer) / len(examples)))
    off = abs(calibration.excess.value) > max(_LEAST_MISCOUNT * rarer, _STANDARD_ERRORS * noise)
    return {
        "cases": len(examples),
        "ranking": Change(expected=usual, now=auc, alarm=fell),
        "calibration": Change(expected=calibration.predicted, now=calibration.observed, alarm=off),
    }
