"""Statistics of each feature in the training split, from which the model's encoding is built."""

import numpy as np

from churncore.arrays import Floats
from churncore.outcomes.schema import FeatureSet, Stored

_QUANTILES = 65


class NumberStatistics(Stored):
    """The distribution of a numeric feature."""

    quantiles: list[float]
    """Quantiles at evenly spaced levels, from the minimum to the maximum."""
    mean: float
    """The mean, after clipping to the 1st and 99th percentiles so that outliers do not skew it."""
    deviation: float
    """The standard deviation, after the same clipping."""
    missing: float
    """The share of rows with no value."""


class Statistics(Stored):
    """The statistics of all features, by feature key."""

    numbers: dict[str, NumberStatistics]
    categories: dict[str, dict[str, int]]
    """For each categorical feature: its vocabulary with counts, most common first.

    A missing value is the empty string.
    """


class FittedFeatures(FeatureSet):
    """Features with their statistics: all that a network needs in order to encode them."""

    statistics: Statistics


def number_statistics(values: Floats) -> NumberStatistics:
    """Summarise a sample of a numeric feature, shape (rows,), in which NaN means missing."""
    known = np.sort(values[~np.isnan(values)]).astype(float)
    missing = 1 - len(known) / len(values)
    if not len(known):
        known = np.zeros(1)

    def at(levels: Floats) -> Floats:
        return np.asarray(known[np.round(levels * (len(known) - 1)).astype(int)])

    low, high = at(np.array([0.01, 0.99]))
    winsorised = np.clip(known, low, high) if low < high else known
    return NumberStatistics(
        quantiles=at(np.linspace(0, 1, _QUANTILES)).tolist(),
        mean=float(winsorised.mean()),
        deviation=float(winsorised.std()),
        missing=missing,
    )
