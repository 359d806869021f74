"""How much one feature tells of an outcome by itself: information value and KS."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from churncast.decisions.ranking import separation
from churncast.decisions.scores import Roc, Scores
from churncore.arrays import Bools, Floats, Ints
from churncore.errors import ChurncastError
from churncore.values.numbers import is_numeric
from churncore.values.text import as_category

_MOST_BINS = 50
_RARE = 0.01


@dataclass(frozen=True)
class Information:
    """KS is in percentage points, as scorecards give it."""

    iv: float
    ks: float
    bins: int


def information_value(values: ArrayLike, outcome: ArrayLike) -> Information:
    """The sum over bins of (share of leavers - share of stayers) times the log of their ratio.

    Numbers get the most quantile bins over which the churn rate is monotone. Each common category
    is a bin, and the rare ones share one. Missing values have their own.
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
        if (
            counts.shape[1] == 1
        ):  # No quantile falls after a rare lowest value, but one falls before it.
            counts = _monotone(-numbers[known], churned[known])
        counts = np.hstack([counts, missing])
    else:
        coded = as_category(column)
        codes = coded.dictionary.dictionary_encode().indices.to_numpy()[coded.indices.to_numpy()]
        common = np.bincount(codes)[codes] >= _RARE * len(codes)
        counts = _counts((codes + 1) * common, churned)

    counts = counts[:, counts.any(axis=0)]
    counts = counts[:, np.argsort(-counts[0] / counts.sum(axis=0))]
    # Half a customer in each class keeps a bin that has only one class finite.
    filled = counts + 0.5 * ~counts.all(axis=0)
    leavers, stayers = filled / filled.sum(axis=1, keepdims=True)
    iv = float((leavers - stayers) @ np.log(leavers / stayers))
    return Information(iv, 100 * float(separation(Roc(*counts))), counts.shape[1])


def _counts(bins: Ints, churned: Bools) -> Floats:
    return np.array([np.bincount(bins, side, 1) for side in (churned, ~churned)], float)


def _monotone(numbers: Floats, churned: Bools) -> Floats:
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
