"""Outcomes and scores, checked, and counted by score. All four layers start from these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Resampling
from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.errors import ChurncastError
from churncore.metrics import as_flags, as_numbers

# Replicates are counted in bands of the scores, which are narrowest at the top, where people act.
_BANDS = np.union1d(np.geomspace(1e-4, 0.1, 100), np.linspace(0.1, 1, 150))


@dataclass(frozen=True)
class Roc:
    """Those who churned and those who stayed, from the highest score down along the last axis."""

    churned: Floats
    stayed: Floats

    @cached_property
    def recall(self) -> Floats:
        """The share of those who churned that have each score or a higher one."""
        return _cumulative_share(self.churned)

    @cached_property
    def fpr(self) -> Floats:
        """The same for those who stayed."""
        return _cumulative_share(self.stayed)

    @cached_property
    def share_above(self) -> Floats:
        """The share of everyone that has a higher score."""
        everyone = self.churned + self.stayed
        return _cumulative_share(everyone) - ratio(everyone, everyone.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Scores:
    """A score for each case, and whether it ended in churn."""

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
    ) -> "Scores":
        """A user's arrays. Cases with no weight are left out."""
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
        """Whether some churned and some stayed."""
        return bool(self.outcome.any() and not self.outcome.all())

    @property
    def prevalence(self) -> float:
        """The share that churned."""
        return float(np.average(self.outcome, weights=self.weight))

    def take(self, rows: Ints) -> "Scores":
        """The cases at these indices."""
        resampling = Resampling(self.resampling.groups[rows], self.resampling.counts)
        return Scores(self.outcome[rows], self.score[rows], self.weight[rows], resampling)

    @cached_property
    def levels(self) -> tuple[Floats, Ints]:
        """The distinct scores, highest first, and each case's place among them."""
        negated, places = np.unique(-self.score, return_inverse=True)
        return 0 - negated, places

    @cached_property
    def roc(self) -> Roc:
        """The counts for each distinct score. Equal scores are one group."""
        places, sides = self.levels[1], (self.outcome, ~self.outcome)
        return Roc(*(np.asarray(np.bincount(places, self.weight * side), float) for side in sides))

    @cached_property
    def resampled_roc(self) -> Roc:
        """The counts by band, with a row for each replicate."""
        bands = self.bands(_BANDS) if len(self.levels[0]) > len(_BANDS) else self.levels[1]
        sides = self.weight * self.outcome, self.weight * ~self.outcome
        return Roc(*(self.resampling.totals(side, bands, int(bands.max()) + 1) for side in sides))

    def bands(self, shares: Floats) -> Ints:
        """Each case's band, from the top, with bands that end at these shares of the cases."""
        of_level = np.searchsorted(shares[:-1], self.roc.share_above + 1e-9, "right")
        return np.asarray(np.cumsum(np.diff(of_level, prepend=of_level[0]) > 0)[self.levels[1]])


def within(name: str, value: float, low: float, high: float, ends: str = "[]") -> float:
    """A number, refused outside its range. `ends` says which ends are in it, as in `(]`."""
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
    """A user's array of ids, as numbers from 0."""
    numbers = np.unique(np.asarray(values).astype(str), return_inverse=True)[1]
    return as_numbers(numbers, "customers", size).astype(int)


def as_chances(values: ArrayLike, name: str) -> Floats:
    """A user's array, refused unless it is probabilities."""
    chances = as_numbers(values, name)
    if len(outside := chances[(chances < 0) | (chances > 1)]):
        raise ChurncastError(f"{name} holds {outside[0]:g}. It must be probabilities, from 0 to 1.")
    return chances


def _cumulative_share(counts: Floats) -> Floats:
    running = np.cumsum(counts, axis=-1)
    return ratio(running, running[..., -1:])
