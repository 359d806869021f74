"""The first layer: who is placed ahead of whom. Only the scores' order counts."""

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
    """`capture` and `lift` are those of the `top` share, and `recall` is under the `cap`."""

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
    """A row of the KS table. The last three figures count this decile and those above it."""

    lowest: float
    highest: float
    churned: float
    stayed: float
    rate: float
    recall: float
    fpr: float
    ks: float


def roc_auc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The chance that one who churned scores above one who stayed, a tie counting half."""
    return float(area(Scores.checked(outcome, score, weight).roc))


def gini(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Twice the ROC-AUC, less 1."""
    return 2 * roc_auc(outcome, score, weight) - 1


def ks(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The widest gap between the two classes' distributions of the score, from 0 to 1."""
    return float(separation(Scores.checked(outcome, score, weight).roc))


def pr_auc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Average precision. Chance gives the prevalence, so it compares only within one cohort."""
    return float(precision(Scores.checked(outcome, score, weight).roc))


def capture(
    outcome: ArrayLike, score: ArrayLike, top: float = TOP, weight: ArrayLike | None = None
) -> float:
    """The share of those who churned that the top share holds. A tie at its edge counts in part."""
    return float(captured(Scores.checked(outcome, score, weight).roc, top))


def lift(
    outcome: ArrayLike, score: ArrayLike, top: float = TOP, weight: ArrayLike | None = None
) -> float:
    """The churn rate in the top share, over everyone's."""
    return capture(outcome, score, top, weight) / top


def weighted_coverage(
    outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None
) -> float:
    """0.4, 0.3 and 0.3 times recall at the first points nearest to FPRs of 0.001, 0.005 and 0.01.

    The nearest point may lie past the rate. For a rule that keeps to a cap, use `threshold_at_fpr`.
    """
    return float(_coverage(Scores.checked(outcome, score, weight).roc))


def ks_table(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> list[Decile]:
    """The deciles from the highest scores down. Ties stay together, so there may be fewer."""
    return deciles(Scores.checked(outcome, score, weight))


def judge_ranking(
    outcome: ArrayLike,
    score: ArrayLike,
    weight: ArrayLike | None = None,
    customers: ArrayLike | None = None,
    top: float = TOP,
    cap: float = CAP,
) -> Ranking:
    """All of these, each with its interval. Give `customers` where a customer has several cases."""
    return ranking_of(
        Scores.checked(outcome, score, weight, customers), top, within("cap", cap, 0, 1)
    )


def ranking_of(cases: Scores, top: float = TOP, cap: float = CAP) -> Ranking:
    """As `judge_ranking`."""
    auc, caught = replicates(cases, area), replicates(cases, lambda roc: captured(roc, top))
    return Ranking(
        roc_auc=estimate(auc),
        gini=estimate(2 * auc - 1),
        ks=estimate(replicates(cases, separation)),
        pr_auc=estimate(replicates(cases, precision)),
        prevalence=cases.prevalence,
        top=top,
        capture=estimate(caught),
        lift=estimate(caught / top),
        cap=cap,
        recall=estimate(replicates(cases, lambda roc: recall_under(roc, cap))),
        weighted_coverage=estimate(replicates(cases, _coverage)),
    )


def replicates(cases: Scores, statistic: Callable[[Roc], Floats]) -> Floats:
    """A statistic and its replicates, moved by the little that counting in bands changes it."""
    banded = statistic(cases.resampled_roc)
    return np.asarray(np.clip(banded + (statistic(cases.roc) - banded[0]), 0, 1))


def deciles(cases: Scores) -> list[Decile]:
    """As `ks_table`."""
    bands = cases.bands(DECILES)
    sides = cases.outcome, ~cases.outcome
    roc = Roc(*(np.asarray(np.bincount(bands, cases.weight * side), float) for side in sides))
    scores = [cases.score[bands == band] for band in range(len(roc.churned))]
    columns = (
        map(np.min, scores),
        map(np.max, scores),
        *(roc.churned, roc.stayed, roc.churned / (roc.churned + roc.stayed)),
        *(roc.recall, roc.fpr, roc.recall - roc.fpr),
    )
    return [Decile(*map(float, row)) for row in zip(*columns, strict=True)]


def area(roc: Roc) -> Floats:
    """The area under the curve."""
    steps, rises = (np.diff(shares, prepend=0) for shares in (roc.fpr, roc.recall))
    return np.asarray((steps * (roc.recall - rises / 2)).sum(-1))


def separation(roc: Roc) -> Floats:
    """The KS statistic."""
    return np.asarray(np.abs(roc.recall - roc.fpr).max(-1))


def captured(roc: Roc, top: float) -> Floats:
    """As `capture`."""
    everyone = roc.churned + roc.stayed
    room = (within("top", top, 0, 1, "(]") - roc.share_above) * everyone.sum(-1, keepdims=True)
    inside = np.clip(np.nan_to_num(ratio(room, everyone)), 0, 1)
    return ratio((roc.churned * inside).sum(-1), roc.churned.sum(-1))


def recall_under(roc: Roc, cap: float) -> Floats:
    """The best recall of any real threshold whose false-positive rate is at most the cap."""
    return np.asarray((roc.recall * (roc.fpr <= cap)).max(-1))


def precision(roc: Roc) -> Floats:
    """The average precision."""
    at_each = ratio(np.cumsum(roc.churned, -1), np.cumsum(roc.churned + roc.stayed, -1))
    return ratio((roc.churned * np.nan_to_num(at_each)).sum(-1), roc.churned.sum(-1))


def _coverage(roc: Roc) -> Floats:
    def recall_near(rate: float) -> Floats:
        nearest = np.abs(roc.fpr - rate).argmin(-1, keepdims=True)
        return np.take_along_axis(roc.recall, nearest, -1)[..., 0]

    return np.asarray(sum(share * recall_near(rate) for rate, share in _COVERAGE.items()))
