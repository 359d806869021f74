"""The second layer: whether a score can be read as a probability."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.ranking import DECILES
from churncast.decisions.scores import Scores, as_chances, within
from churncore.arrays import Floats, Number, ratio
from churncore.recalibration import recalibration_for


@dataclass(frozen=True)
class Band:
    """Cases with like scores."""

    cases: int
    predicted: Number
    observed: Estimate


@dataclass(frozen=True)
class Calibration:
    """Predicted against observed churn, in all and by decile from the highest scores down."""

    predicted: Number
    observed: Estimate
    excess: Estimate
    """Predicted less observed."""
    brier: Estimate
    constant_brier: Number
    """That of giving everyone the observed rate."""
    bands: list[Band]


def brier_score(
    outcome: ArrayLike, probability: ArrayLike, weight: ArrayLike | None = None
) -> float:
    """The mean of (outcome - probability) squared."""
    return float(
        brier_replicates(Scores.checked(outcome, as_chances(probability, "probability"), weight))[0]
    )


def judge_calibration(
    outcome: ArrayLike,
    probability: ArrayLike,
    weight: ArrayLike | None = None,
    customers: ArrayLike | None = None,
) -> Calibration:
    """Reliability and the Brier score, with intervals."""
    chances = as_chances(probability, "probability")
    return calibration_of(Scores.checked(outcome, chances, weight, customers), by_band=True)


def calibration_of(cases: Scores, by_band: bool) -> Calibration:
    """As `judge_calibration`."""
    predicted, observed = (
        cases.resampling.mean(v, cases.weight) for v in (cases.score, cases.outcome)
    )
    return Calibration(
        predicted=float(predicted[0]),
        observed=estimate(observed),
        excess=estimate(predicted - observed),
        brier=estimate(brier_replicates(cases)),
        constant_brier=float(observed[0] * (1 - observed[0])),
        bands=_bands(cases) if by_band else [],
    )


def brier_replicates(cases: Scores) -> Floats:
    """The Brier score and its replicates."""
    return cases.resampling.mean((cases.outcome - cases.score) ** 2, cases.weight)


def recalibrate(
    outcome: ArrayLike, probability: ArrayLike, weight: ArrayLike | None = None
) -> Callable[[ArrayLike], Floats]:
    """A function that corrects probabilities and keeps their order, from validation data.

    It changes nothing unless a correction fitted on each half of the cases helps on the other.
    """
    cases = Scores.checked(outcome, as_chances(probability, "probability"), weight)

    def rates(chances: Floats) -> Floats:
        return -np.log1p(-np.clip(chances, 1e-12, 1 - 1e-12))[:, None]

    labels = np.stack([~cases.outcome, cases.outcome], axis=1) * cases.weight[:, None]
    found = recalibration_for(rates(cases.score), labels, cases.resampling.groups)

    def corrected(values: ArrayLike) -> Floats:
        chances = as_chances(values, "probability")
        return -np.expm1(-found.applied(rates(chances)))[:, 0] if found else chances

    return corrected


def correct_prior(probability: ArrayLike, sampled: float, target: float) -> Floats | float:
    """Probabilities from a sample with the `sampled` churn rate, for a population with `target`.

    The odds are multiplied by the target's odds over the sample's. This holds only if customers
    were sampled by their outcome alone, both rates are known, and the probabilities were calibrated
    for the sample. It repairs no shift in the features, so check the result on unsampled data.
    """
    within("sampled", sampled, 0, 1, "()")
    within("target", target, 0, 1, "()")
    chances = as_chances(np.atleast_1d(probability), "probability")
    up, down = chances * target / sampled, (1 - chances) * (1 - target) / (1 - sampled)
    corrected: Floats = up / (up + down)
    return corrected if np.ndim(probability) else float(corrected[0])


def _bands(cases: Scores) -> list[Band]:
    bands = cases.bands(DECILES)
    sizes = np.bincount(bands)
    weights, scores, churned = (
        cases.resampling.totals(cases.weight * values, bands, len(sizes))
        for values in (1, cases.score, cases.outcome)
    )
    columns = zip(
        sizes.tolist(), ratio(scores, weights)[0].tolist(), ratio(churned, weights).T, strict=True
    )
    return [Band(size, predicted, estimate(observed)) for size, predicted, observed in columns]
