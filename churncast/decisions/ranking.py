"""Ranking metrics: how well scores put leavers ahead of stayers. Only the scores' order counts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.scores import Roc, Scores, within
from churncore.arrays import Floats, Number, ratio

TOP, CAP = 0.1, 0.05
_COVERAGE = {0.001: 0.4, 0.005: 0.3, 0.01: 0.3}
DECILES = np.arange(1, 11) / 10


@dataclass(frozen=True)
class Ranking:
    """All ranking metrics, with 95% bootstrap intervals.

    `capture` and `lift` are measured in the `top` share of the examples, and `recall` at a
    false-positive rate of at most `cap`.
    """

    roc_auc: Estimate
    gini: Estimate
    ks: Estimate
    pr_auc: Estimate
    prevalence: Number
    top: float
    capture: Estimate
    lift: Estimate
    cap: float
    recall: Estimate
    weighted_coverage: Estimate


@dataclass(frozen=True)
class Decile:
    """One decile of the scores, as a row of the KS table.

    Attributes:
        lowest: The lowest score in the decile.
        highest: The highest score in the decile.
        churned: The weighted count of its leavers.
        stayed: The weighted count of its stayers.
        rate: Its churn rate.
        recall: The share of all leavers in this decile and those above it.
        fpr: The share of all stayers in this decile and those above it.
        ks: `recall` minus `fpr`.
    """

    lowest: float
    highest: float
    churned: float
    stayed: float
    rate: float
    recall: float
    fpr: float
    ks: float


def roc_auc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The area under the ROC curve: the probability that a leaver scores above a stayer.

    A tie counts half.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The area, from 0 to 1. A random ranking gives 0.5.

    Examples:
        >>> roc_auc([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1])  # 3 of the 4 pairs are in order.
        0.75
    """
    return float(area(Scores.checked(outcome, score, weight).roc))


def gini(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The Gini coefficient: 2 * ROC-AUC - 1.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The coefficient, from -1 to 1. A random ranking gives 0.

    Examples:
        >>> gini([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1])  # The ROC-AUC is 0.75.
        0.5
    """
    return 2 * roc_auc(outcome, score, weight) - 1


def ks(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The Kolmogorov-Smirnov statistic: the largest gap between recall and false-positive rate.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The largest absolute difference between the two classes' cumulative distributions of the
        score, from 0 to 1.

    Examples:
        >>> ks([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1])  # Half of the leavers score above all stayers.
        0.5
    """
    return float(separation(Scores.checked(outcome, score, weight).roc))


def pr_auc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The area under the precision-recall curve, computed as average precision.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The area, from 0 to 1. A random ranking gives the churn rate, so compare it only between
        models scored on the same customers.

    Examples:
        >>> round(pr_auc([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1]), 3)  # (1/1 + 2/3) / 2
        0.833
    """
    return float(precision(Scores.checked(outcome, score, weight).roc))


def capture(
    outcome: ArrayLike, score: ArrayLike, top: float = TOP, weight: ArrayLike | None = None
) -> float:
    """The share of all leavers who are among the highest-scoring examples.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        top: The share of examples to take, above 0 and at most 1. Scores that tie at the cut-off
            count in proportion.
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        A share from 0 to 1. A random ranking gives `top`.

    Examples:
        >>> capture([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1], top=0.25)  # 1 of the 2 leavers
        0.5
    """
    return float(captured(Scores.checked(outcome, score, weight).roc, top))


def lift(
    outcome: ArrayLike, score: ArrayLike, top: float = TOP, weight: ArrayLike | None = None
) -> float:
    """The churn rate among the highest-scoring examples, divided by the overall churn rate.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        top: The share of examples to take, above 0 and at most 1.
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The ratio, which equals `capture` / `top`. A random ranking gives 1.

    Examples:
        >>> lift([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1], top=0.25)  # 100% against 50%
        2.0
    """
    return capture(outcome, score, top, weight) / top


def weighted_coverage(
    outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None
) -> float:
    """A weighted mean of recall at three very low false-positive rates.

    The rates 0.001, 0.005 and 0.01 weigh 0.4, 0.3 and 0.3. Recall is read at the first point of the
    ROC curve that is nearest to each rate, and that point may exceed the rate. For a rule that
    keeps to a cap, use `threshold_at_fpr`.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The weighted recall, from 0 to 1.

    Examples:
        >>> round(weighted_coverage([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1]), 3)  # Recall at FPR 0
        0.5
    """
    return float(_coverage(Scores.checked(outcome, score, weight).roc))


def ks_table(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> list[Decile]:
    """Tabulate leavers, stayers and the cumulative KS gap by decile of the score.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The deciles from the highest scores down. Equal scores stay together, so there may be fewer
        than ten.

    Examples:
        >>> table = ks_table([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1])
        >>> [(row.lowest, row.ks) for row in table]
        [(0.9, 0.5), (0.7, 0.0), (0.4, 0.5), (0.1, 0.0)]
    """
    return deciles(Scores.checked(outcome, score, weight))


def judge_ranking(
    outcome: ArrayLike,
    score: ArrayLike,
    weight: ArrayLike | None = None,
    customers: ArrayLike | None = None,
    top: float = TOP,
    cap: float = CAP,
) -> Ranking:
    """Compute all ranking metrics, each with a 95% bootstrap interval.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.
        customers: Each example's customer id. Give it if a customer has several examples, so that
            they are resampled together.
        top: The share of highest-scoring examples in which capture and lift are measured.
        cap: The highest false-positive rate at which recall is measured.

    Returns:
        ROC-AUC, Gini, KS, PR-AUC, capture, lift, recall and weighted coverage, each with a `value`,
        `low` and `high`.

    Examples:
        >>> result = judge_ranking([1, 0, 1, 0] * 50, [0.9, 0.7, 0.4, 0.1] * 50)
        >>> round(result.roc_auc.value, 3), result.roc_auc.low < 0.75 < result.roc_auc.high
        (0.75, True)
    """
    return ranking_of(
        Scores.checked(outcome, score, weight, customers), top, within("cap", cap, 0, 1)
    )


def ranking_of(examples: Scores, top: float = TOP, cap: float = CAP) -> Ranking:
    """`judge_ranking` for validated scores."""
    auc, caught = replicates(examples, area), replicates(examples, lambda roc: captured(roc, top))
    return Ranking(
        roc_auc=estimate(auc),
        gini=estimate(2 * auc - 1),
        ks=estimate(replicates(examples, separation)),
        pr_auc=estimate(replicates(examples, precision)),
        prevalence=examples.prevalence,
        top=top,
        capture=estimate(caught),
        lift=estimate(caught / top),
        cap=cap,
        recall=estimate(replicates(examples, lambda roc: recall_under(roc, cap))),
        weighted_coverage=estimate(replicates(examples, _coverage)),
    )


def replicates(examples: Scores, statistic: Callable[[Roc], Floats]) -> Floats:
    """A statistic of the ROC curve, followed by its bootstrap replicates.

    The replicates count scores in bands, which changes the statistic slightly. All of them are
    shifted by that change, so that entry 0 is exact, and then clipped to the range 0 to 1.
    """
    banded = statistic(examples.resampled_roc)
    return np.asarray(np.clip(banded + (statistic(examples.roc) - banded[0]), 0, 1))


def deciles(examples: Scores) -> list[Decile]:
    """`ks_table` for validated scores."""
    bands = examples.bands(DECILES)
    sides = examples.outcome, ~examples.outcome
    roc = Roc(*(np.asarray(np.bincount(bands, examples.weight * side), float) for side in sides))
    scores = [examples.score[bands == band] for band in range(len(roc.churned))]
    columns = (
        map(np.min, scores),
        map(np.max, scores),
        *(roc.churned, roc.stayed, roc.churned / (roc.churned + roc.stayed)),
        *(roc.recall, roc.fpr, roc.recall - roc.fpr),
    )
    return [Decile(*map(float, row)) for row in zip(*columns, strict=True)]


def area(roc: Roc) -> Floats:
    """The ROC-AUC of each curve in `roc`."""
    steps, rises = (np.diff(shares, prepend=0) for shares in (roc.fpr, roc.recall))
    return np.asarray((steps * (roc.recall - rises / 2)).sum(-1))


def separation(roc: Roc) -> Floats:
    """The Kolmogorov-Smirnov statistic of each curve in `roc`."""
    return np.asarray(np.abs(roc.recall - roc.fpr).max(-1))


def captured(roc: Roc, top: float) -> Floats:
    """The share of leavers in the `top` share of the examples, for each curve in `roc`."""
    everyone = roc.churned + roc.stayed
    room = (within("top", top, 0, 1, "(]") - roc.share_above) * everyone.sum(-1, keepdims=True)
    inside = np.clip(np.nan_to_num(ratio(room, everyone)), 0, 1)
    return ratio((roc.churned * inside).sum(-1), roc.churned.sum(-1))


def recall_under(roc: Roc, cap: float) -> Floats:
    """The best recall of any observed threshold whose false-positive rate is at most `cap`."""
    return np.asarray((roc.recall * (roc.fpr <= cap)).max(-1))


def precision(roc: Roc) -> Floats:
    """The average precision (PR-AUC) of each curve in `roc`."""
    at_each = ratio(np.cumsum(roc.churned, -1), np.cumsum(roc.churned + roc.stayed, -1))
    return ratio((roc.churned * np.nan_to_num(at_each)).sum(-1), roc.churned.sum(-1))


def _coverage(roc: Roc) -> Floats:
    def recall_near(rate: float) -> Floats:
        nearest = np.abs(roc.fpr - rate).argmin(-1, keepdims=True)
        return np.take_along_axis(roc.recall, nearest, -1)[..., 0]

    return np.asarray(sum(share * recall_near(rate) for rate, share in _COVERAGE.items()))
