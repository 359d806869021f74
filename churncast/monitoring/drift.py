"""Testing whether two histograms come from the same population."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

_FEWEST_EXPECTED = 5


@dataclass(frozen=True)
class Shift:
    """The population stability index (PSI), and the p-value of the hypothesis of no shift."""

    psi: float
    p_value: float


def shift_between(before: ArrayLike, now: ArrayLike) -> Shift:
    """Compare two samples by PSI and Pearson's chi-squared test.

    Bins with an expected count under 5 are pooled first.

    Args:
        before: The reference sample's counts, shape (bins,).
        now: The new sample's counts in the same bins.
    """
    counts = np.array([before, now], float)
    sizes = counts.sum(axis=1, keepdims=True)
    thin = counts.sum(axis=0) * sizes.min() / sizes.sum() < _FEWEST_EXPECTED
    pooled, counts = counts[:, thin].sum(axis=1), counts[:, ~thin]
    if counts.size and pooled.sum() * sizes.min() / sizes.sum() < _FEWEST_EXPECTED:
        counts[:, counts.sum(axis=0).argmin()] += pooled
    else:
        counts = np.column_stack([counts, pooled])
    if counts.shape[1] < 2:
        return Shift(0.0, 1.0)
    expected = sizes * counts.sum(axis=0) / sizes.sum()
    statistic = ((counts - expected) ** 2 / expected).sum()
    old, new = (counts + 0.5) / sizes
    return Shift(float((new - old) @ np.log(new / old)), float(chdtrc(len(old) - 1, statistic)))
