"""Counting customers as a model's baseline counts them, at training time and later."""

from typing import TYPE_CHECKING

import numpy as np

from churncast.cases import Cohort
from churncast.decisions.bootstrap import estimate
from churncast.decisions.ranking import area, replicates
from churncast.layers import can_be_judged, riskiest
from churncast.rivals import codes_among
from churncore.arrays import Floats
from churncore.baseline import Baseline, Histogram
from churncore.curves import Remaining
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.readout import churn_within, facing_forward
from churncore.schema import Feature

if TYPE_CHECKING:
    from serving.network import Network

_DECILES, _MOST_VALUES, _MOST_ROWS = np.arange(1, 10) / 10, 20, 30_000
_FEWEST_UNSEEN = 50


def baseline_of(
    network: "Network",
    customers: Observations,
    validation: tuple["Network", Observations] | None,
    horizon: float,
) -> Baseline | None:
    """The baseline of the active among some customers. `validation` is a model and unseen rows."""
    manifest = network.manifest
    known = _sample(customers, manifest)
    # A network is a little kinder to those whom it has seen stay, so others' scores are the
    # baseline.
    unseen = _sample(validation[1], manifest) if validation and not manifest.table.log else known
    if not known:
        return None
    scored = unseen if len(unseen) >= _FEWEST_UNSEEN else known
    features = {f.key: bins_for(f, known, manifest) for f in manifest.table.features}
    risk = risk_of(network, scored, horizon)
    empty = Baseline(
        horizon=horizon,
        features=features,
        scores=_by_decile(risk),
        actions=Histogram(edges=[riskiest(risk)], counts=[]),
        roc_auc=_roc_auc(*validation, horizon) if validation else (np.nan, np.nan),
    )
    return recounted(empty, known, risk)


def _sample(customers: Observations, manifest: Manifest) -> Observations:
    if manifest.table.log:
        customers = customers.where(customers.censor_time == customers.censor_time.min())
    active = active_of(customers, manifest)
    return active.take(np.arange(0, len(active), 1 + len(active) // _MOST_ROWS))


def active_of(customers: Observations, manifest: Manifest) -> Observations:
    """Those who have started and have not left."""
    customers = facing_forward(customers, manifest.table)
    return customers.where(customers.active)


def risk_of(network: "Network", active: Observations, horizon: float) -> Floats:
    """`churn_<h>` from now."""
    remaining = Remaining.after(network.curves(network.inputs(active)), active.duration)
    return churn_within(remaining, horizon, network.manifest.table)


def recounted(baseline: Baseline, active: Observations, risk: Floats) -> Baseline:
    """The baseline's bins with these customers' counts."""
    counts = {
        "features": {key: counted(bins, active, key) for key, bins in baseline.features.items()},
        "scores": _of_numbers(baseline.scores, risk),
        "actions": _of_numbers(baseline.actions, risk),
    }
    return baseline.model_copy(update=counts)


def bins_for(feature: Feature, customers: Observations, manifest: Manifest) -> Histogram:
    """Empty bins: a number's deciles, or a category's commonest values."""
    if feature.kind == "number":
        return _by_decile(customers.column(feature.key))
    return Histogram(
        values=list(manifest.statistics.categories[feature.key])[:_MOST_VALUES], counts=[]
    )


def counted(bins: Histogram, customers: Observations, key: str) -> Histogram:
    """A feature's bins with these customers' counts."""
    if hasattr(column := customers.batch[key], "dictionary"):
        return _filled(bins, codes_among(column, bins.values), len(bins.values) + 1)
    return _of_numbers(bins, customers.column(key))


def _of_numbers(bins: Histogram, values: Floats) -> Histogram:
    places = np.where(np.isnan(values), len(bins.edges) + 1, np.digitize(values, bins.edges))
    return _filled(bins, places, len(bins.edges) + 2)


def _filled(bins: Histogram, places: np.ndarray, size: int) -> Histogram:
    return bins.model_copy(update={"counts": np.bincount(places, minlength=size).tolist()})


def _by_decile(values: Floats) -> Histogram:
    """Edges lie between the values, so that rounding cannot move a tie across one."""
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    ends = np.searchsorted(np.cumsum(counts), _DECILES * counts.sum())
    below = np.intersect1d([*ends, *(ends[-1:] - 1)], np.arange(len(distinct) - 1)).astype(int)
    return Histogram(edges=((distinct[below] + distinct[below + 1]) / 2).tolist(), counts=[])


def _roc_auc(network: "Network", validation: Observations, horizon: float) -> tuple[float, float]:
    schema = network.manifest.table
    cases = Cohort.of(validation, schema).cases(horizon)
    scores = cases.scored(cases.risk(network.curves(network.inputs(validation)), schema))
    if not can_be_judged(scores):
        return np.nan, np.nan
    found = estimate(replicates(scores, area))
    return found.value, found.error
