"""Validated outcomes and scores with their ROC counts, from which the metrics are computed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Resampling
from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.errors import ChurncastError
from churncore.survival.metrics import as_flags, as_numbers

# For speed, bootstrap replicates count scores in bands. The bands are narrowest among the highest
# scores, where contact thresholds lie.
_BANDS = np.union1d(np.geomspace(1e-4, 0.1, 100), np.linspace(0.1, 1, 150))


@dataclass(frozen=True)
class Roc:
    """Weighted counts of leavers and stayers at each score, which define an ROC curve.

    The last axis runs from the highest score down. A first axis, if any, holds bootstrap
    replicates.
    """

    churned: Floats
    stayed: Floats

    @cached_property
    def recall(self) -> Floats:
        """The true-positive rate at each score: the share of leavers who score at least that."""
        return _cumulative_share(self.churned)

    @cached_property
    def fpr(self) -> Floats:
        """The false-positive rate at each score: the share of stayers who score at least that."""
        return _cumulative_share(self.stayed)

    @cached_property
    def share_above(self) -> Floats:
        """At each score, the share of all examples that score strictly higher."""
        everyone = self.churned + self.stayed
        return _cumulative_share(everyone) - ratio(everyone, everyone.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Scores:
    """Labelled examples with one model's scores. Each array has the shape (examples,)."""

    outcome: Bools
    score: Floats
    weight: Floats
    resampling: Resampling

    @classmethod
    def checked(
        cls,
        outcome: ArrayLike,
        score: ArrayLike,
        weight: ArrayLike | None = None,
        customers: ArrayLike | None = None,
    ) -> Scores:
        """Validate a user's arrays, and drop the examples whose weight is 0.

        Args:
            outcome: 1 or true for each example that churned, shape (examples,). Both classes must
                occur.
            score: Risk scores, higher for likelier churn, shape (examples,).
            weight: Sample weights, such as those from `within_horizon`. Default: all 1.
            customers: Each example's customer id. Give it if a customer has several examples, so
                that they are resampled together.

        Raises:
            ChurncastError: The lengths differ, a value is missing or out of range, or only one
                class is left.
        """
        outcomes = as_flags(outcome, "outcome")
        size = len(outcomes)
        scores = as_numbers(score, "score", size)
        weights = np.ones(size) if weight is None else as_numbers(weight, "weight", size)
        if not (np.isfinite(scores).all() and np.isfinite(weights).all() and (weights >= 0).all()):
            raise ChurncastError("score must be finite, and weight from 0 up to any finite number.")
        numbers = np.arange(size) if customers is None else as_customers(customers, size)
        cases = cls(outcomes, scores, weights, Resampling.of(numbers)).take(np.flatnonzero(weights))
        if not cases.has_both:
            raise ChurncastError(
                f"outcome has {cases.outcome.sum():,} ones among {len(cases.outcome):,} cases. It "
                "needs both classes: at least one 0 and one 1."
            )
        return cases

    @property
    def has_both(self) -> bool:
        """Whether both classes occur: at least one leaver and one stayer."""
        return bool(self.outcome.any() and not self.outcome.all())

    @property
    def prevalence(self) -> float:
        """The weighted share of examples that churned."""
        return float(np.average(self.outcome, weights=self.weight))

    def take(self, rows: Ints) -> Scores:
        """The examples at these indices, with the same bootstrap resamples."""
        resampling = Resampling(self.resampling.groups[rows], self.resampling.counts)
        return Scores(self.outcome[rows], self.score[rows], self.weight[rows], resampling)

    @cached_property
    def levels(self) -> tuple[Floats, Ints]:
        """The distinct scores, highest first, and each example's index among them."""
        negated, places = np.unique(-self.score, return_inverse=True)
        return 0 - negated, places

    @cached_property
    def roc(self) -> Roc:
        """The exact ROC counts, with one entry for each distinct score."""
        places, sides = self.levels[1], (self.outcome, ~self.outcome)
        return Roc(*(np.asarray(np.bincount(places, self.weight * side), float) for side in sides))

    @cached_property
    def resampled_roc(self) -> Roc:
        """The ROC counts by score band in each resample, shape (1 + replicates, bands)."""
        bands = self.bands(_BANDS) if len(self.levels[0]) > len(_BANDS) else self.levels[1]
        sides = self.weight * self.outcome, self.weight * ~self.outcome
        return Roc(*(self.resampling.totals(side, bands, int(bands.max()) + 1) for side in sides))

    def bands(self, shares: Floats) -> Ints:
        """Group the examples into quantile bands of the score. Equal scores share a band.

        Args:
            shares: The cumulative shares of the examples at which the bands end, rising to 1.

        Returns:
            Each example's band, shape (examples,). Band 0 has the highest scores, and none is
            empty.
        """
        of_level = np.searchsorted(shares[:-1], self.roc.share_above + 1e-9, "right")
        return np.asarray(np.cumsum(np.diff(of_level, prepend=of_level[0]) > 0)[self.levels[1]])


def within(name: str, value: float, low: float, high: float, ends: str = "[]") -> float:
    """Return a number after checking that it lies in a range.

    Args:
        name: What the error message calls the number.
        value: The number to check.
        low: The lower bound.
        high: The upper bound.
        ends: Which bounds are included, in interval notation such as `(]`.

    Raises:
        ChurncastError: The number is outside the range, or is NaN.
    """
    above = value >= low if ends[0] == "[" else value > low
    below = value <= high if ends[1] == "]" else value < high
    if not (above and below):
        least = f"{'at least' if ends[0] == '[' else 'above'} {low:g}"
        most = f"{'at most' if ends[1] == ']' else 'below'} {high:g}"
        raise ChurncastError(
            f"{name} is {value:g}. It must be {least} and {most if high < np.inf else 'finite'}."
        )
    return value


def as_customers(values: ArrayLike, size: int) -> Ints:
    """Number a user's customer ids from 0, checking that there are `size` entries."""
    numbers = np.unique(np.asarray(values).astype(str), return_inverse=True)[1]
    return as_numbers(numbers, "customers", size).astype(int)


def as_chances(values: ArrayLike, name: str) -> Floats:
    """Convert a user's array to floats, checking that all are probabilities from 0 to 1."""
    chances = as_numbers(values, name)
    if len(outside := chances[(chances < 0) | (chances > 1)]):
        raise ChurncastError(f"{name} holds {outside[0]:g}. It must be probabilities, from 0 to 1.")
    return chances


def _cumulative_share(counts: Floats) -> Floats:
    running = np.cumsum(counts, axis=-1)
    return ratio(running, running[..., -1:])
