"""Intervals from resampled customers, at a cost that hardly grows with their number.

Customers are dealt at random into a few hundred groups, and the groups are resampled. Any sum over
the rows is then one pass to sum by group, and a small matrix product.
"""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from churncore.arrays import Floats, Ints, Number, ratio

_GROUPS, _REPLICATES = 500, 400
_MOSTLY_DEFINED = 0.8
ERRORS_TO_FIND = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)
"""The size of an effect that a test at the 5% level finds four times in five."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: Number
    low: Number
    high: Number

    @property
    def error(self) -> float:
        """The standard error that the interval implies."""
        return (self.high - self.low) / 3.92


def estimate(values: Floats) -> Estimate:
    """From a statistic of the rows as they are, followed by its replicates."""
    replicates = values[1:][np.isfinite(values[1:])]
    defined = len(replicates) >= _MOSTLY_DEFINED * (len(values) - 1)
    low, high = np.quantile(replicates, [0.025, 0.975]) if defined else (np.nan, np.nan)
    return Estimate(float(values[0]), float(low), float(high))


@dataclass(frozen=True)
class Resampling:
    """The same rows always get the same replicates, so two models' scores are paired."""

    groups: Ints
    counts: Floats
    """How often each group is drawn, with a row for each replicate. The first row is all ones."""

    @classmethod
    def of(cls, customers: Ints) -> "Resampling":
        """From each row's customer, numbered from 0. A customer's rows are resampled together."""
        present = np.bincount(customers) > 0
        size = int(np.clip(present.sum(), 1, _GROUPS))
        groups = np.zeros(len(present), np.int64)
        groups[present] = np.random.default_rng(0).permutation(int(present.sum())) % size
        return cls(groups[customers], _counts(size))

    def totals(self, values: np.ndarray, bins: Ints | int = 0, count: int = 1) -> Floats:
        """Sums by bin, with a row for each replicate."""
        size = self.counts.shape[1]
        by_group = np.bincount(self.groups * count + bins, values, size * count)
        return np.asarray(self.counts @ by_group.reshape(size, count))

    def mean(self, values: np.ndarray, weight: np.ndarray) -> Floats:
        """A weighted mean for each replicate."""
        return ratio(self.totals(values * weight), self.totals(weight))[:, 0]


@cache
def _counts(size: int) -> Floats:
    drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _REPLICATES)
    return np.vstack([np.ones(size), drawn])
