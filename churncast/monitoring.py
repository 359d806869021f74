"""`churncast monitor`: whether the customers, the scores and the model's record have changed."""

import posixpath
from typing import TYPE_CHECKING

import numpy as np

from churncast.baselines import active_of, recounted, risk_of
from churncast.comparison import after_training, follow
from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import calibration_of
from churncast.decisions.drift import shift_between
from churncast.decisions.ranking import area, replicates
from churncast.inputs import opened
from churncast.layers import can_be_judged
from churncore.arrays import Number, ratio
from churncore.baseline import Baseline, Histogram
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.manifest import model_at
from churncore.observations import Observations
from churncore.request import Request
from churncore.schema import Stored
from churncore.transactions.snapshots import GROWING
from serving.inputs import Source
from serving.observing import observe_table

if TYPE_CHECKING:
    from serving.network import Network

DRIFTED, WORSENED = 3, 4
# An alarm needs a change that is both sure and large enough to matter.
_FALSE_ALARMS, _SURE = 0.01, 3.0
_LEAST_PSI, _LEAST_ACTION_CHANGE, _LEAST_AUC_FALL, _LEAST_MISCOUNT = 0.04, 0.2, 0.03, 0.2


class Drift(Stored):
    """A distribution against the baseline's."""

    psi: float
    p_value: float
    alarm: bool


class Change(Stored):
    """A figure against what it should be."""

    expected: Number
    now: Estimate
    alarm: bool


class Watch(Stored):
    """Each kind of change apart. The last two wait until outcomes have matured."""

    horizon: float
    active: int
    features: dict[str, Drift]
    scores: Drift
    threshold: float
    action_rate: Change
    cases: int = 0
    ranking: Change | None = None
    calibration: Change | None = None

    @property
    def status(self) -> int:
        """The command's exit status."""
        if any(one and one.alarm for one in (self.ranking, self.calibration)):
            return WORSENED
        drifts = [one.alarm for one in (*self.features.values(), self.scores)]
        return DRIFTED if any(drifts) or self.action_rate.alarm else 0


def monitor(model: str, source: str, customers: str | None, request: Request) -> Watch:
    """Compare an input with the baseline in a model folder."""
    folder, manifest = model_at(model)
    baseline, schema = manifest.baseline, manifest.table
    if baseline is None:
        raise ChurncastError(
            f"{folder} has no baseline of active customers. `churncast evaluate` adds one, from "
            f"the records in {posixpath.dirname(folder) or '.'}."
        )
    tables = Source.at(source, customers, schema, None)

    from serving.network import load_network

    network = load_network(folder, manifest)
    with opened(tables, schema, request) as table:
        everyone, reasons = observe_table(table, labelled=False)
    for text in table.notes:
        note(text)
    if (bad := len(reasons) - reasons.null_count) > schema.columns.max_bad_share * len(reasons):
        raise ChurncastError(
            f"{source}: {bad:,} of {len(reasons):,} rows cannot be read, so it cannot be judged."
        )
    active = active_of(everyone.where(np.asarray(reasons.is_null())), manifest)
    if not active:
        raise ChurncastError(f"{source} has no active customer to compare with the baseline.")
    watch = drift_of(network, baseline, active)
    has_outcomes = all(map(table.first_part.find, schema.columns.outcome.columns.values()))
    then, now = schema.as_of, table.schema.as_of
    if not has_outcomes or (then and now and (now - then).days < baseline.horizon):
        return watch
    return watch.model_copy(update=_record(network, baseline, tables, request))


def drift_of(network: "Network", baseline: Baseline, active: Observations) -> Watch:
    """The changes that need no outcomes."""
    schema = network.manifest.table
    now = recounted(baseline, active, risk_of(network, active, baseline.horizon))
    level = _FALSE_ALARMS / (len(baseline.features) + 2)

    def drift(before: Histogram, after: Histogram, watched: bool = True) -> Drift:
        shift = shift_between(before.counts, after.counts)
        alarm = watched and shift.p_value < level and shift.psi >= _LEAST_PSI
        return Drift(**vars(shift), alarm=alarm)

    features = {
        f.name: drift(
            baseline.features[f.key], now.features[f.key], not (schema.log and f.key in GROWING)
        )
        for f in schema.features
    }
    usual, rate = (bins.counts[1] / sum(bins.counts) for bins in (baseline.actions, now.actions))
    margin = 1.96 * np.sqrt(rate * (1 - rate) / len(active))
    sure = drift(baseline.actions, now.actions).p_value < level
    return Watch(
        horizon=baseline.horizon,
        active=len(active),
        features=dict(sorted(features.items(), key=lambda pair: (not pair[1].alarm, -pair[1].psi))),
        scores=drift(baseline.scores, now.scores),
        threshold=baseline.actions.edges[0],
        action_rate=Change(
            expected=usual,
            now=Estimate(rate, max(rate - margin, 0), min(rate + margin, 1)),
            alarm=sure and abs(rate - usual) > _LEAST_ACTION_CHANGE * usual,
        ),
    )


def _record(
    network: "Network", baseline: Baseline, tables: Source, request: Request
) -> dict[str, object]:
    rows = follow(network, tables, request, baseline.horizon)
    cases = after_training(rows.cases(baseline.horizon), rows.schema, [network.manifest])
    scores = cases.scored(cases.risk(rows.curves, rows.schema))
    if not can_be_judged(scores):
        return {"cases": len(cases)}
    auc, (usual, error) = estimate(replicates(scores, area)), baseline.roc_auc
    # A sample whose AUC is high by luck also seems surer than it is.
    error *= float(ratio(auc.value * (1 - auc.value), usual * (1 - usual))) ** 0.5
    fell = usual - auc.value > max(_LEAST_AUC_FALL, _SURE * np.hypot(error, auc.error))
    found = calibration_of(scores, by_band=False)
    rarer = min(found.predicted, 1 - found.predicted)
    # Likewise, one with few leavers by luck.
    noise = max(found.excess.error, np.sqrt(rarer * (1 - rarer) / len(cases)))
    off = abs(found.excess.value) > max(_LEAST_MISCOUNT * rarer, _SURE * noise)
    return {
        "cases": len(cases),
        "ranking": Change(expected=usual, now=auc, alarm=fell),
        "calibration": Change(expected=found.predicted, now=found.observed, alarm=off),
    }
