"""Whom an offer pays on, from features, where each customer is seen about once."""

from dataclasses import dataclass

import numpy as np

from churncast.promotions.curves import judge_targeting
from churncast.promotions.experiment import Experiment
from churncast.promotions.model import PromotionModel, Response
from churncore.arrays import Bools, Floats, Number, ranks, ratio
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.schema import Stored

_BANDS = 10
_CLEAR = 2  # standard errors


class Contest(Stored):
    """Each model's Qini on the validation rows, and the one that was chosen by it."""

    qini: dict[str, Number]
    chosen: str


@dataclass(frozen=True)
class Learnt:
    """A model, and how it was chosen."""

    model: PromotionModel
    contest: Contest


def learn_response(
    rows: Experiment,
    features: Observations,
    validation: Bools,
    manifest: Manifest,
    value: float,
    seed: int,
) -> Learnt:
    """Fit both models on two arms' training rows, and keep the better on the validation rows."""
    from serving.effects import score_and_cost
    from trainer.effects import Trial, fit_rankers

    treated, costly = rows.arm > 0, bool(rows.cost.any())
    cost = rows.cost if costly else treated.astype(float)
    train, held = ~validation, rows.where(validation)
    trial = Trial(treated[train], rows.outcome[train], cost[train], rows.customers[train])
    rankers = fit_rankers(features.where(train), trial, manifest, seed)
    scores = {
        kind: score_and_cost(one.network, features, manifest)[0] for kind, one in rankers.items()
    }
    qini = {
        kind: judge_targeting(held, score[validation], score[validation] > 0, value).qini.value
        for kind, score in scores.items()
    }
    kind = max(qini, key=lambda name: np.nan_to_num(qini[name]))

    # A network is too sure of the rows that it was fitted on, so its ranks are priced on others.
    places = np.zeros(len(train))
    places[train] = rankers[kind].places
    places[validation] = (ranks(scores[kind][validation]) - 0.5) / validation.sum()
    centres = np.quantile(scores[kind], (np.arange(_BANDS) + 0.5) / _BANDS)
    returns = _returns((places * _BANDS).astype(int), treated, rows.outcome, cost)
    response = Response(
        kind=kind,
        arm=rows.arms[rows.arm.max()],
        manifest=manifest,
        value=value,
        horizon=rows.followed.horizon if rows.followed else None,
        costly=costly,
        scores=centres.tolist(),
        returns=returns.tolist(),
    )
    return Learnt(PromotionModel(response, rankers[kind].network), Contest(qini=qini, chosen=kind))


def _returns(bands: np.ndarray, treated: Bools, outcome: Floats, cost: Floats) -> Floats:
    """Each band's extra outcome for each unit of extra cost, made to rise with the score."""
    from scipy.optimize import isotonic_regression

    def gap(values: Floats) -> Floats:
        sums = [
            [np.bincount(bands, terms * side, _BANDS) for terms in (values, 1)]
            for side in (treated, ~treated)
        ]
        by_band = ratio(*sums[0]) - ratio(*sums[1])
        return np.where(
            np.isnan(by_band), values[treated].mean() - values[~treated].mean(), by_band
        )

    spent = np.maximum(gap(cost), 0.05 * cost[treated].mean())
    gained, usual = gap(outcome), gap(outcome).sum() / spent.sum()
    # Noise alone makes some bands look good, so they are pulled to the mean unless the rise is
    # clear.
    steps = np.arange(_BANDS) - (_BANDS - 1) / 2
    variance = _BANDS * sum(outcome[side].var() / side.sum() for side in (treated, ~treated))
    rise = max(float(steps @ (gained - usual * spent)), 0) ** 2
    trust = 1 - _CLEAR**2 * variance * (steps @ steps) / rise if rise else 0
    rising = isotonic_regression(gained / spent, weights=spent).x
    return np.asarray(usual + max(trust, 0) * (rising - usual))
