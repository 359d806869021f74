"""`churncast compare`: a champion and a challenger on the same customers, layer by layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.cases import MOST_MOMENTS, Cases, Cohort
from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import brier_replicates
from churncast.decisions.ranking import (
    CAP,
    TOP,
    area,
    captured,
    precision,
    recall_under,
    replicates,
    separation,
)
from churncast.decisions.rules import Costs, gain_replicates
from churncast.decisions.scores import Scores
from churncast.inputs import checked_horizon, opened
from churncast.layers import FEWEST_OF_A_CLASS, can_be_judged, riskiest
from churncore.arrays import Floats
from churncore.console import note
from churncore.curves import Curves
from churncore.errors import ChurncastError
from churncore.manifest import Manifest, model_at
from churncore.observations import Observations
from churncore.request import Request
from churncore.schema import ID, Schema, Stored
from serving.inputs import Source
from serving.observing import observe_table

if TYPE_CHECKING:
    from serving.network import Network


class Paired(Stored):
    """One figure for both. The difference is the challenger's less the champion's."""

    champion: float
    challenger: float
    difference: Estimate
    better: str | None
    """Which of them, where the interval leaves no doubt and more or less is better."""


class Comparison(Stored):
    """The figures by layer."""

    horizon: float
    cases: int
    churned: int
    overlap: float
    """The share of the champion's contacts that the challenger also makes."""
    layers: dict[str, dict[str, Paired]]


@dataclass(frozen=True)
class Followed:
    """An input's usable rows with their outcomes, and a model's curves for them."""

    customers: Observations
    curves: Curves
    schema: Schema
    keys: pa.Array
    """What names each row, whichever model read it."""

    def cases(self, horizon: float) -> Cases:
        """Those whose outcome is known."""
        return Cohort.of(self.customers, self.schema).cases(horizon)

    def among(self, keys: pa.Array) -> "Followed":
        """The rows that have these keys, in their order."""
        rows = pc.index_in(keys, self.keys).drop_null().to_numpy()
        return replace(
            self,
            customers=self.customers.take(rows),
            curves=self.curves.take(rows),
            keys=self.keys.take(rows),
        )


def follow(network: "Network", source: Source, request: Request, horizon: float) -> Followed:
    """Read an input with its outcomes. A log is looked at a few horizons before its end."""
    back = [0, *(round(np.ceil(horizon)) * (1 + step) for step in range(MOST_MOMENTS))]
    with opened(source, network.manifest.table, request, back) as table:
        customers, reasons = observe_table(table, labelled=True)
    usable = np.asarray(reasons.is_null())
    keys = pa.array(np.flatnonzero(usable))
    customers = customers.where(usable)
    if table.schema.log:
        keys = pc.binary_join_element_wise(
            customers.batch[ID], pa.array(customers.censor_time).cast(pa.string()), " "
        )
    return Followed(customers, network.curves(network.inputs(customers)), table.schema, keys)


def after_training(cases: Cases, now: Schema, manifests: list[Manifest]) -> Cases:
    """The cases that began once these models had been trained. Without dates, that is all."""
    trained = [manifest.table.as_of for manifest in manifests if manifest.table.as_of]
    return (
        cases.where(cases.ago <= (now.as_of - max(trained)).days)
        if now.as_of and trained
        else cases
    )


def compare(
    models: tuple[str, str],
    source: str,
    customers: str | None,
    request: Request,
    horizon: float | None = None,
    costs: Costs | None = None,
) -> Comparison:
    """Score two model folders on an input that has outcomes."""
    folders, manifests = zip(*map(model_at, models), strict=True)
    kinds = {
        (bool(m.table.log), bool(m.table.columns.durations), m.table.columns.outcome.unit)
        for m in manifests
    }
    if len(kinds) > 1:
        raise ChurncastError(
            "The models were trained on different kinds of input, or units of time."
        )
    for manifest in manifests:
        horizon = checked_horizon(horizon, manifest, "--horizon")
    assert horizon is not None
    tables = Source.at(source, customers, manifests[0].table, None)

    from serving.network import load_network

    first = follow(load_network(folders[0], manifests[0]), tables, request, horizon)
    request = request.model_copy(update={"as_of": first.schema.as_of})
    second = follow(load_network(folders[1], manifests[1]), tables, request, horizon).among(
        first.keys
    )
    first = first.among(second.keys)
    if first.schema.as_of:
        note(f"The data is as of {first.schema.as_of}.")
    cases = first.cases(horizon)
    later = after_training(cases, first.schema, list(manifests))
    if first.schema.as_of and can_be_judged(later.scored(later.weight)):
        cases = later
    else:
        note(
            "The figures flatter a model that was trained on these outcomes. Use later or "
            "held-out data."
        )
    both = [cases.scored(cases.risk(one.curves, one.schema)) for one in (first, second)]
    if not can_be_judged(both[0]):
        raise ChurncastError(
            f"{source}: of {len(cases):,} cases at the horizon {horizon:g}, "
            f"{cases.churned.sum():,} churned. A comparison needs at least {FEWEST_OF_A_CLASS} of "
            "each outcome."
        )
    return compare_scores(both[0], both[1], horizon, costs)


def compare_scores(
    champion: Scores, challenger: Scores, horizon: float, costs: Costs | None
) -> Comparison:
    """The rule is the cost threshold where there are costs, and else each one's riskiest tenth."""

    def paired(figure: Callable[[Scores], Floats], good: int = 1) -> Paired:
        old, new = figure(champion), figure(challenger)
        gap = estimate(new - old)
        sign = good * ((gap.low > 0) - (gap.high < 0))
        better = (None, "challenger", "champion")[sign]
        return Paired(champion=old[0], challenger=new[0], difference=gap, better=better)

    def threshold(cases: Scores) -> float:
        return costs.threshold if costs else riskiest(cases.score)

    def contacted(among: Floats) -> Callable[[Scores], Floats]:
        return lambda cases: cases.resampling.mean(cases.score >= threshold(cases), among)

    weight, churned = champion.weight, champion.outcome
    layers = {
        "ranking": {
            "ROC-AUC": paired(lambda cases: replicates(cases, area)),
            "KS": paired(lambda cases: replicates(cases, separation)),
            "PR-AUC": paired(lambda cases: replicates(cases, precision)),
            "capture in the top tenth": paired(
                lambda c: replicates(c, lambda roc: captured(roc, TOP))
            ),
            f"recall at {CAP:.0%} FPR": paired(
                lambda c: replicates(c, lambda roc: recall_under(roc, CAP))
            ),
        },
        "calibration": {
            "Brier score": paired(brier_replicates, -1),
            "predicted less observed": paired(
                lambda c: c.resampling.mean(c.score - churned, weight), 0
            ),
        },
        "decision": {
            "leavers contacted": paired(contacted(weight * churned), 0 if costs else 1),
            "stayers contacted": paired(contacted(weight * ~churned), 0 if costs else -1),
        },
        "portfolio": {"contact rate": paired(contacted(weight), 0)},
    }
    if costs:
        gains = paired(lambda cases: gain_replicates(cases, threshold(cases), costs))
        layers["portfolio"]["gain for each customer"] = gains
    theirs, ours = (cases.score >= threshold(cases) for cases in (champion, challenger))
    overlap = float(ours[theirs].mean()) if theirs.any() else 0.0
    return Comparison(
        horizon=horizon, cases=len(weight), churned=churned.sum(), overlap=overlap, layers=layers
    )
