"""A sample of a split that keeps its outcomes as times, which the labels no longer show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats, Ints
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import CENSOR_TIME, DURATION, ENTRY, EVENT, WEIGHT

OUTCOME_KEYS = (ENTRY, DURATION, EVENT, CENSOR_TIME)
_MOST_ROWS, _FEWEST_ROWS, _CELLS = 200_000, 20_000, 8_000_000


class OutcomeSample(NamedTuple):
    """Some encoded rows with their outcomes. Each array has the rows as its first axis."""

    hashes: Ints
    """A hash of each row's contents."""
    numbers: Floats
    codes: Ints
    customers: Ints
    outcomes: Floats
    """The columns of `OUTCOME_KEYS`, shape (rows, 4)."""

    def thinned(self, rows: int) -> OutcomeSample:
        """Return this batch's part of the sample, given the rows in all batches together."""
        features = max(self.numbers.shape[1] + self.codes.shape[1], 1)
        share = np.clip(_CELLS // features, _FEWEST_ROWS, _MOST_ROWS) / max(rows, 1)
        # Drawing rows, not customers, keeps nearly every departure that several snapshots show.
        kept = np.flatnonzero(self.hashes % 2**31 < share * 2**31)
        return OutcomeSample._make(array[kept] for array in self)

    @classmethod
    def joined(cls, pieces: Sequence[OutcomeSample]) -> OutcomeSample:
        """Join one or more samples, in an order that does not depend on that of their rows."""
        arrays = [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
        order = np.argsort(arrays[0])
        return cls(*(array[order] for array in arrays))

    def observations(self, weights: tuple[float, float]) -> Observations:
        """Return the outcomes, given the weights of (stayers, leavers). A leaver counts as one."""
        columns = dict(zip(OUTCOME_KEYS, self.outcomes.T, strict=True))
        left = columns[EVENT] > 0
        weight = np.where(left, 1, weights[0] / weights[1])
        return Observations(pa.record_batch(columns | {EVENT: left, WEIGHT: weight}))
