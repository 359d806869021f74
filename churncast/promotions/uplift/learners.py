"""Fitting uplift models on features, for experiments that see each customer about once."""

from dataclasses import dataclass

import numpy as np

from churncast.promotions.experiment.table import Experiment
from churncast.promotions.uplift.curves import judge_targeting
from churncast.promotions.uplift.model import PromotionManifest, PromotionModel
from churncore.arrays import Bools, Floats, Number, ratio
from churncore.artifacts.feature_statistics import FittedFeatures
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Stored

_BANDS = 10
_CLEAR = 2  # standard errors


class ModelSelection(Stored):
    """Each kind of model's Qini on the validation rows, and the kind with the highest."""

    qini: dict[str, Number]
    chosen: str


@dataclass(frozen=True)
class Learner:
    """Fits uplift models on chosen rows of an experiment, from one arm and the control arm.

    Attributes:
        rows: The whole experiment.
        features: The feature values of each of its rows.
        fitted: The features to use, with their statistics.
        id: The name of the customer id column, if there is one.
        value: What one unit of the outcome is worth.
        seed: The seed of the training.
    """

    rows: Experiment
    features: Observations
    fitted: FittedFeatures
    id: str | None
    value: float
    seed: int

    def contest(self, train: Bools, validation: Bools) -> tuple[ModelSelection, PromotionModel]:
        """Fit both kinds on the `train` rows, and return the better on the `validation` rows."""
        models, held = self.fit(train), self.rows.where(validation)
        forecasts = {
            kind: model.forecast(self.features.where(validation)) for kind, model in models.items()
        }
        qini = {
            kind: judge_targeting(held, forecast.score, forecast.gain > 0, self.value).qini.value
            for kind, forecast in forecasts.items()
        }
        chosen = max(qini, key=lambda kind: np.nan_to_num(qini[kind]))
        return ModelSelection(qini=qini, chosen=chosen), models[chosen]

    def fit(self, used: Bools) -> dict[str, PromotionModel]:
        """Fit a two-model and a direct-ranking model on the rows that the mask picks, by kind."""
        from serving.models.uplift import score_and_cost
        from trainer.models.uplift import UpliftData, fit_rankers

        rows, features = self.rows.where(used), self.features.where(used)
        treated, costly = rows.arm > 0, bool(rows.cost.any())
        cost = rows.cost if costly else treated.astype(float)
        trial, models = UpliftData(treated, rows.outcome, cost, rows.customers), {}
        for kind, ranker in fit_rankers(features, trial, self.fitted, self.seed).items():
            scores = score_and_cost(ranker.network, features, self.fitted)[0]
            # A network overfits its training rows, so returns are measured on out-of-fold ranks.
            bands = (ranker.places * _BANDS).astype(int)
            knots = np.quantile(scores, (np.arange(_BANDS) + 0.5) / _BANDS)
            returns = _returns(bands, treated, rows.outcome, cost)
            # With a few categories as features, several bands hold the very same customers.
            tied = np.unique(knots, return_inverse=True)[1]
            returns = (np.bincount(tied, returns) / np.bincount(tied))[tied]
            response = PromotionManifest(
                kind=kind,
                arm=rows.arms[rows.arm.max()],
                features=self.fitted,
                id=self.id,
                value=self.value,
                horizon=rows.followed.horizon if rows.followed else None,
                costly=costly,
                scores=knots.tolist(),
                returns=returns.tolist(),
            )
            models[kind] = PromotionModel(response, ranker.network)
        return models


def _returns(bands: np.ndarray, treated: Bools, outcome: Floats, cost: Floats) -> Floats:
    """Each band's extra outcome for each unit of extra cost, made to rise with the score."""
    from scipy.optimize import isotonic_regression

    def gap(values: Floats) -> Floats:
        treated_means, control_means = (
            ratio(np.bincount(bands, values * side, _BANDS), np.bincount(bands, side, _BANDS))
            for side in (treated, ~treated)
        )
        by_band = treated_means - control_means
        return np.where(
            np.isnan(by_band), values[treated].mean() - values[~treated].mean(), by_band
        )

    spent = np.maximum(gap(cost), 0.05 * cost[treated].mean())
    gained, usual = gap(outcome), gap(outcome).sum() / spent.sum()
    # Noise alone makes some bands look good, so shrink them to the mean unless the rise is clear.
    steps = np.arange(_BANDS) - (_BANDS - 1) / 2
    variance = _BANDS * sum(outcome[side].var() / side.sum() for side in (treated, ~treated))
    rise = max(float(steps @ (gained - usual * spent)), 0) ** 2
    trust = 1 - _CLEAR**2 * variance * (steps @ steps) / rise if rise else 0
    rising = isotonic_regression(gained / spent, weights=spent).x
    return np.asarray(usual + max(trust, 0) * (rising - usual))
