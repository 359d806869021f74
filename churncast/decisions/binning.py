"""How well one feature predicts churn by itself: information value and KS over its bins."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from churncast.decisions.ranking import separation
from churncast.decisions.scores import Roc, Scores
from churncore.arrays import Bools, Floats, Ints
from churncore.errors import ChurncastError
from churncore.parsing.numbers import is_numeric
from churncore.parsing.text import as_category

_MOST_BINS = 50
_RARE = 0.01


@dataclass(frozen=True)
class Information:
    """A feature's information value, KS statistic (0 to 100, as in scorecards) and bin count."""

    iv: float
    ks: float
    bins: int


def information_value(values: ArrayLike, outcome: ArrayLike) -> Information:
    """Measure how well one feature separates leavers from stayers.

    The information value is the sum over bins of (share of leavers - share of stayers) times the
    log of their ratio. A numeric feature gets the largest number of quantile bins, up to 50, over
    which the churn rate is monotone. Each category with at least 1% of the rows is a bin, and the
    rarer ones share one. Missing numbers have their own bin, and a missing category counts as one
    more category.

    Args:
        values: The feature's numbers or categories, shape (examples,).
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.

    Returns:
        The information value, the KS statistic in percentage points, and the number of bins.

    Examples:
        >>> result = information_value(list("aaaabbbb"), [1, 1, 1, 0, 1, 0, 0, 0])
        >>> round(result.iv, 3), result.ks, result.bins  # 2 * (3/4 - 1/4) * log(3)
        (1.099, 50.0, 2)
    """
    column = pa.array(values, from_pandas=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    churned = Scores.checked(outcome, np.zeros(np.size(outcome))).outcome
    if len(column) != len(churned):
        raise ChurncastError(f"values has {len(column):,} rows and outcome has {len(churned):,}.")
    if is_numeric(column.type):
        numbers = np.asarray(column.cast(pa.float64(), safe=False))
        known = ~np.isnan(numbers)
        missing = _counts(np.zeros((~known).sum(), int), churned[~known])
        counts = _monotone(numbers[known], churned[known])
        if counts.shape[1] == 1:
            # Quantiles can miss a rare value at one end, but find it when the order is reversed.
            counts = _monotone(-numbers[known], churned[known])
        counts = np.hstack([counts, missing])
    else:
        coded = as_category(column)
        codes = coded.dictionary.dictionary_encode().indices.to_numpy()[coded.indices.to_numpy()]
        common = np.bincount(codes)[codes] >= _RARE * len(codes)
        counts = _counts((codes + 1) * common, churned)

    counts = counts[:, counts.any(axis=0)]
    counts = counts[:, np.argsort(-counts[0] / counts.sum(axis=0))]
    # A bin with only one class gets half a customer more in each, to keep its log ratio finite.
    filled = counts + 0.5 * ~counts.all(axis=0)
    leavers, stayers = filled / filled.sum(axis=1, keepdims=True)
    iv = float((leavers - stayers) @ np.log(leavers / stayers))
    return Information(iv, 100 * float(separation(Roc(*counts))), counts.shape[1])


def _counts(bins: Ints, churned: Bools) -> Floats:
    """The leavers (row 0) and stayers (row 1) in each bin, shape (2, bins)."""
    return np.array([np.bincount(bins, side, 1) for side in (churned, ~churned)], float)


def _monotone(numbers: Floats, churned: Bools) -> Floats:
    """`_counts` for the finest quantile bins over which the churn rate is monotone."""
    by_value = _counts(np.unique(numbers, return_inverse=True)[1], churned)
    running = np.cumsum(by_value, axis=1)
    rows = running.sum(axis=0)
    for count in range(_MOST_BINS, 0, -1):
        ends = np.unique(np.searchsorted(rows, len(numbers) * np.arange(1, count + 1) / count))
        counts = np.diff(running[:, ends], prepend=0)
        steps = np.diff(counts[0] / np.maximum(counts.sum(axis=0), 1))
        if len(steps) and ((steps > 0).all() or (steps < 0).all()) and (counts.all() or count == 2):
            break
    return np.asarray(counts)
