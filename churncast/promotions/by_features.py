"""Whom an offer pays on, from features, where each customer is seen about once."""

from dataclasses import dataclass

import numpy as np

from churncast.promotions.curves import judge_targeting
from churncast.promotions.experiment import Experiment
from churncast.promotions.model import PromotionModel, Response
from churncore.arrays import Bools, Floats, Number, ratio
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
class Learner:
    """Fits models on some rows of two arms."""

    rows: Experiment
    features: Observations
    manifest: Manifest
    value: float
    seed: int

    def contest(self, train: Bools, validation: Bools) -> tuple[Contest, PromotionModel]:
        """Fit both kinds on the training rows, and give the better on the validation rows."""
        models, held = self.fit(train), self.rows.where(validation)
        found = {
            kind: model.forecast(self.features.where(validation)) for kind, model in models.items()
        }
        qini = {
            kind: judge_targeting(held, one.score, one.gain > 0, self.value).qini.value
            for kind, one in found.items()
        }
        chosen = max(qini, key=lambda kind: np.nan_to_num(qini[kind]))
        return Contest(qini=qini, chosen=chosen), models[chosen]

    def fit(self, used: Bools) -> dict[str, PromotionModel]:
        """A model of each kind."""
        from serving.effects import score_and_cost
        from trainer.effects import Trial, fit_rankers

        rows, features = self.rows.where(used), self.features.where(used)
        treated, costly = rows.arm > 0, bool(rows.cost.any())
        cost = rows.cost if costly else treated.astype(float)
        trial, models = Trial(treated, rows.outcome, cost, rows.customers), {}
        for kind, ranker in fit_rankers(features, trial, self.manifest, self.seed).items():
            scores = score_and_cost(ranker.network, features, self.manifest)[0]
            # A network is too sure of the rows that it was fitted on, so it is priced on others.
            bands = (ranker.places * _BANDS).astype(int)
            response = Response(
                kind=kind,
                arm=rows.arms[rows.arm.max()],
                manifest=self.manifest,
                value=self.value,
                horizon=rows.followed.horizon if rows.followed else None,
                costly=costly,
                scores=np.quantile(scores, (np.arange(_BANDS) + 0.5) / _BANDS).tolist(),
                returns=_returns(bands, treated, rows.outcome, cost).tolist(),
            )
            models[kind] = PromotionModel(response, ranker.network)
        return models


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
