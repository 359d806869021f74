"""Calibration: measuring and correcting how well scores can be read as probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.ranking import DECILES
from churncast.decisions.scores import Scores, as_chances, within
from churncore.arrays import Floats, Number, ratio
from churncore.survival.recalibration import recalibration_for


@dataclass(frozen=True)
class Band:
    """One point of a reliability diagram: a decile's mean predicted and observed churn rates."""

    cases: int
    """The number of examples in the decile."""
    predicted: Number
    observed: Estimate


@dataclass(frozen=True)
class Calibration:
    """Predicted against observed churn rates, overall and by decile of the score."""

    predicted: Number
    observed: Estimate
    excess: Estimate
    """The predicted rate minus the observed rate."""
    brier: Estimate
    constant_brier: Number
    """The Brier score of predicting the observed churn rate for everyone."""
    bands: list[Band]
    """The deciles from the highest scores down, or empty if they were not asked for."""


def brier_score(
    outcome: ArrayLike, probability: ArrayLike, weight: ArrayLike | None = None
) -> float:
    """The Brier score: the mean of (outcome - probability) squared.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        probability: Predicted churn probabilities from 0 to 1, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        A score from 0 to 1. Lower is better.

    Examples:
        >>> round(brier_score([1, 0], [0.8, 0.4]), 3)  # (0.2^2 + 0.4^2) / 2
        0.1
    """
    return float(
        brier_replicates(Scores.checked(outcome, as_chances(probability, "probability"), weight))[0]
    )


def judge_calibration(
    outcome: ArrayLike,
    probability: ArrayLike,
    weight: ArrayLike | None = None,
    customers: ArrayLike | None = None,
) -> Calibration:
    """Compare predicted with observed churn, overall and by decile.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        probability: Predicted churn probabilities from 0 to 1, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.
        customers: Each example's customer id. Give it if a customer has several examples, so that
            they are resampled together.

    Returns:
        The predicted and observed churn rates, their difference, the Brier score and the points of
        a reliability diagram. Each `Estimate` has a 95% bootstrap interval.

    Examples:
        >>> result = judge_calibration([1, 0, 0, 0], [0.8, 0.4, 0.2, 0.2])
        >>> round(result.predicted, 3), result.observed.value, round(result.excess.value, 3)
        (0.4, 0.25, 0.15)
    """
    chances = as_chances(probability, "probability")
    return calibration_of(Scores.checked(outcome, chances, weight, customers), by_band=True)


def calibration_of(examples: Scores, by_band: bool) -> Calibration:
    """`judge_calibration` for validated scores. The deciles are computed only if `by_band`."""
    predicted, observed = (
        examples.resampling.mean(v, examples.weight) for v in (examples.score, examples.outcome)
    )
    return Calibration(
        predicted=float(predicted[0]),
        observed=estimate(observed),
        excess=estimate(predicted - observed),
        brier=estimate(brier_replicates(examples)),
        constant_brier=float(observed[0] * (1 - observed[0])),
        bands=_bands(examples) if by_band else [],
    )


def brier_replicates(examples: Scores) -> Floats:
    """The Brier score, followed by its bootstrap replicates, shape (1 + replicates,)."""
    return examples.resampling.mean((examples.outcome - examples.score) ** 2, examples.weight)


def recalibrate(
    outcome: ArrayLike, probability: ArrayLike, weight: ArrayLike | None = None
) -> Callable[[ArrayLike], Floats]:
    """Fit an order-preserving correction of probabilities on validation data.

    The correction is a shift and a slope of log(-log(1 - probability)). It is kept only if at least
    50 examples churned and, fitted on each half of the examples, it clearly helps on the other.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        probability: Predicted churn probabilities from 0 to 1, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        A function from an array of probabilities to the corrected ones. It returns them unchanged
        if no correction was kept.

    Examples:
        A model predicts 50% for customers of whom 20% churn:

        >>> correct = recalibrate([1, 0, 0, 0, 0] * 200, [0.5] * 1000)
        >>> correct([0.5]).round(2).tolist()
        [0.2]
    """
    examples = Scores.checked(outcome, as_chances(probability, "probability"), weight)

    def rates(chances: Floats) -> Floats:
        return -np.log1p(-np.clip(chances, 1e-12, 1 - 1e-12))[:, None]

    labels = np.stack([~examples.outcome, examples.outcome], axis=1) * examples.weight[:, None]
    correction = recalibration_for(rates(examples.score), labels, examples.resampling.groups)

    def corrected(values: ArrayLike) -> Floats:
        chances = as_chances(values, "probability")
        return -np.expm1(-correction.applied(rates(chances)))[:, 0] if correction else chances

    return corrected


def correct_prior(probability: ArrayLike, sampled: float, target: float) -> Floats | float:
    """Convert probabilities from a sample with one churn rate to a population with another.

    The odds are multiplied by the target's odds over the sample's. This holds only if customers
    were sampled by their outcome alone, both rates are known, and the probabilities were calibrated
    for the sample. It repairs no shift in the features, so check the result on unsampled data.

    Args:
        probability: One churn probability, or an array of shape (examples,).
        sampled: The churn rate of the sample that the model was fitted on, above 0 and below 1.
        target: The churn rate of the population, above 0 and below 1.

    Returns:
        The corrected probability, or an array of them if an array was given.

    Examples:
        >>> round(correct_prior(0.5, sampled=0.5, target=0.1), 3)
        0.1
    """
    within("sampled", sampled, 0, 1, "()")
    within("target", target, 0, 1, "()")
    chances = as_chances(np.atleast_1d(probability), "probability")
    up, down = chances * target / sampled, (1 - chances) * (1 - target) / (1 - sampled)
    corrected: Floats = up / (up + down)
    return corrected if np.ndim(probability) else float(corrected[0])


def _bands(examples: Scores) -> list[Band]:
    bands = examples.bands(DECILES)
    sizes = np.bincount(bands)
    weights, scores, churned = (
        examples.resampling.totals(examples.weight * values, bands, len(sizes))
        for values in (1, examples.score, examples.outcome)
    )
    columns = zip(
        sizes.tolist(), ratio(scores, weights)[0].tolist(), ratio(churned, weights).T, strict=True
    )
    return [Band(size, predicted, estimate(observed)) for size, predicted, observed in columns]
