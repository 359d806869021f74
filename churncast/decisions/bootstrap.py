"""Bootstrap confidence intervals over customers, at a cost that hardly grows with their number.

Customers are assigned at random to a few hundred groups, and the groups are resampled. Any sum over
the rows then takes one pass to sum by group, and a small matrix product.

In every array of replicates, entry 0 is the statistic of the original sample and the rest are those
of the resamples.
"""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from churncore.arrays import Floats, Ints, Number, ratio

_GROUPS, _REPLICATES = 500, 400
_MOSTLY_DEFINED = 0.8
ERRORS_TO_FIND = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)
"""The minimum detectable effect in standard errors, for 80% power in a two-sided 5% test."""


@dataclass(frozen=True)
class Estimate:
    """A point estimate and the bounds of its 95% confidence interval."""

    value: Number
    low: Number
    high: Number

    @property
    def error(self) -> float:
        """The standard error that the interval implies."""
        return (self.high - self.low) / 3.92


def estimate(values: Floats) -> Estimate:
    """A point estimate with its 95% percentile interval.

    Args:
        values: A statistic of the original sample, followed by its bootstrap replicates.

    Returns:
        The estimate. Its bounds are NaN if fewer than 80% of the replicates are finite.
    """
    replicates = values[1:][np.isfinite(values[1:])]
    defined = len(replicates) >= _MOSTLY_DEFINED * (len(values) - 1)
    low, high = np.quantile(replicates, [0.025, 0.975]) if defined else (np.nan, np.nan)
    return Estimate(float(values[0]), float(low), float(high))


@dataclass(frozen=True)
class Resampling:
    """Bootstrap resamples of some rows.

    The same rows always get the same resamples, so comparisons of two models are paired.
    """

    groups: Ints
    """The group of each row's customer, shape (rows,)."""
    counts: Floats
    """How often each group is drawn, shape (1 + replicates, groups). Row 0 is all ones."""

    @classmethod
    def of(cls, customers: Ints) -> Resampling:
        """Resample rows by customer, given each row's customer as a number from 0."""
        present = np.bincount(customers) > 0
        size = int(np.clip(present.sum(), 1, _GROUPS))
        groups = np.zeros(len(present), np.int64)
        groups[present] = np.random.default_rng(0).permutation(int(present.sum())) % size
        return cls(groups[customers], _counts(size))

    def totals(self, values: np.ndarray, bins: Ints | int = 0, count: int = 1) -> Floats:
        """Sum values by bin, in the original sample and in each resample.

        Args:
            values: What to sum, shape (rows,).
            bins: Each row's bin, numbered from 0. By default all rows share one bin.
            count: The number of bins.

        Returns:
            The sums, shape (1 + replicates, count).
        """
        size = self.counts.shape[1]
        by_group = np.bincount(self.groups * count + bins, values, size * count)
        return np.asarray(self.counts @ by_group.reshape(size, count))

    def mean(self, values: np.ndarray, weight: np.ndarray) -> Floats:
        """The weighted mean of the rows' values and its replicates, shape (1 + replicates,)."""
        return ratio(self.totals(values * weight), self.totals(weight))[:, 0]


@cache
def _counts(size: int) -> Floats:
    drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _REPLICATES)
    return np.vstack([np.ones(size), drawn])
