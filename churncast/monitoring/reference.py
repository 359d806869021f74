"""The drift reference: histograms of a model's active customers at training time.

Monitoring counts later customers into the same bins with the same functions.
"""

from collections.abc import Callable

import numpy as np

from churncast.decisions.bootstrap import estimate
from churncast.decisions.ranking import area, replicates
from churncast.evaluation.horizon_labels import Cohort
from churncast.evaluation.horizon_scores import can_be_judged, top_decile_threshold
from churncast.evaluation.segments import codes_among
from churncore.arrays import Floats
from churncore.artifacts.drift_reference import DriftReference, Histogram
from churncore.artifacts.feature_statistics import Statistics
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import SplitName, Summary
from churncore.events.feature_names import SINCE_THE_LAST
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Feature
from churncore.survival.looking_ahead import look_ahead
from churncore.survival.predictor import Predictor, curves_of

_DECILES, _MOST_VALUES, _MOST_ROWS = np.arange(1, 10) / 10, 20, 30_000
_FEWEST_UNSEEN = 50


def drift_reference_for(
    predictor: Predictor,
    tested: Predictor,
    summary: Summary,
    sample: Callable[[SplitName], Observations | None],
    horizon: float,
) -> DriftReference | None:
    """Build a newly trained model's drift reference.

    Args:
        predictor: The model that will be used for prediction.
        tested: A model that has not seen the validation split, which may be `predictor` itself.
        summary: The summary of the training data.
        sample: Gives a sample of the named split, or None if the split is empty.
        horizon: The horizon at which scores are compared.

    Returns:
        The drift reference, or None if the training data has no active customer.
    """
    manifest = predictor.manifest
    customers, held_out = sample(summary.final_split), sample("validation")
    assert customers is not None
    validation = (tested, held_out) if held_out else None
    known = _sample(customers, manifest)
    # A network gives slightly lower risks to the customers whom it saw stay in training, so the
    # reference scores come from unseen customers where possible.
    unseen = known
    if validation and not manifest.table.feature_source.rows_repeat_customers:
        unseen = _sample(validation[1], manifest)
    if not known:
        return None
    scored = unseen if len(unseen) >= _FEWEST_UNSEEN else known
    features = {f.key: _drift_bins(f, known, manifest) for f in manifest.table.features}
    risk = risk_of(predictor, scored, horizon)
    empty = DriftReference(
        horizon=horizon,
        features=features,
        scores=_by_decile(risk),
        actions=Histogram(edges=[top_decile_threshold(risk)], counts=[]),
        roc_auc=_roc_auc(*validation, horizon) if validation else (np.nan, np.nan),
    )
    return recounted(empty, known, risk)


def _sample(customers: Observations, manifest: Manifest) -> Observations:
    active = active_of(manifest.table.feature_source.latest(customers), manifest)
    return active.take(np.arange(0, len(active), 1 + len(active) // _MOST_ROWS))


def active_of(customers: Observations, manifest: Manifest) -> Observations:
    """The customers who have started and not left, with their tenure so far as the duration."""
    customers = manifest.table.churn.today(customers)
    return customers.where(customers.active)


def risk_of(predictor: Predictor, active: Observations, horizon: float) -> Floats:
    """Each active customer's probability of churning within `horizon` from now."""
    remaining = look_ahead(curves_of(predictor, active), active.duration, predictor.manifest)
    return predictor.manifest.table.churn.churn_within(remaining, horizon)


def recounted(reference: DriftReference, active: Observations, risk: Floats) -> DriftReference:
    """A copy of a drift reference with the same bins, and the counts of these customers."""
    counts = {
        "features": {key: counted(bins, active, key) for key, bins in reference.features.items()},
        "scores": _of_numbers(reference.scores, risk),
        "actions": _of_numbers(reference.actions, risk),
    }
    return reference.model_copy(update=counts)


def added(first: DriftReference, second: DriftReference) -> DriftReference:
    """The sum of two results of `recounted` for one reference."""

    def both(one: Histogram, other: Histogram) -> Histogram:
        return one.model_copy(update={"counts": np.add(one.counts, other.counts).tolist()})

    counts = {
        "features": {key: both(own, second.features[key]) for key, own in first.features.items()},
        "scores": both(first.scores, second.scores),
        "actions": both(first.actions, second.actions),
    }
    return first.model_copy(update=counts)


def bins_for(feature: Feature, customers: Observations, statistics: Statistics) -> Histogram:
    """An empty histogram for a feature: a number's deciles, or a category's commonest values."""
    if feature.kind == "number":
        return _by_decile(customers.column(feature.key))
    return Histogram(values=list(statistics.categories[feature.key])[:_MOST_VALUES], counts=[])


def _drift_bins(feature: Feature, customers: Observations, manifest: Manifest) -> Histogram:
    """Like `bins_for`, but in weeks for the time since an event. Days would show the weekday."""
    bins = bins_for(feature, customers, manifest.statistics)
    if feature.name.endswith(SINCE_THE_LAST.format("")) and manifest.table.columns.unit == "days":
        weeks = np.unique(np.ceil(np.array(bins.edges) / 7))
        return bins.model_copy(update={"edges": (7 * weeks - 0.5).tolist()})
    return bins


def counted(bins: Histogram, customers: Observations, key: str) -> Histogram:
    """Count the customers' values of the feature with this key into a histogram's bins."""
    if hasattr(column := customers.batch[key], "dictionary"):
        return _filled(bins, codes_among(column, bins.values), len(bins.values) + 1)
    return _of_numbers(bins, customers.column(key))


def _of_numbers(bins: Histogram, values: Floats) -> Histogram:
    places = np.where(np.isnan(values), len(bins.edges) + 1, np.digitize(values, bins.edges))
    return _filled(bins, places, len(bins.edges) + 2)


def _filled(bins: Histogram, places: np.ndarray, size: int) -> Histogram:
    return bins.model_copy(update={"counts": np.bincount(places, minlength=size).tolist()})


def _by_decile(values: Floats) -> Histogram:
    """Empty decile bins. Edges lie between values, so that rounding cannot move a tie over one."""
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    ends = np.searchsorted(np.cumsum(counts), _DECILES * counts.sum())
    below = np.intersect1d([*ends, *(ends[-1:] - 1)], np.arange(len(distinct) - 1)).astype(int)
    return Histogram(edges=((distinct[below] + distinct[below + 1]) / 2).tolist(), counts=[])


def _roc_auc(predictor: Predictor, validation: Observations, horizon: float) -> tuple[float, float]:
    """The validation ROC-AUC and its standard error, or NaNs if there are too few outcomes."""
    manifest = predictor.manifest
    examples = Cohort.of(validation, manifest.table).cases(horizon).at_one_level()
    scores = examples.scored(examples.risk(curves_of(predictor, validation), manifest))
    if not can_be_judged(scores):
        return np.nan, np.nan
    auc = estimate(replicates(scores, area))
    return auc.value, auc.error
