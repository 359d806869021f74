"""Windows of time over sorted events, which logs and tables of events both sum over."""

from dataclasses import dataclass

import numpy as np

from churncore.arrays import Floats, Ints


@dataclass(frozen=True)
class Stretch:
    """For each snapshot, the slice `first:end` of an array that is sorted by (customer, day)."""

    first: Ints
    end: Ints

    @classmethod
    def of(cls, keys: Ints, now: Ints, days: int) -> Stretch:
        """Return the slices for the `days` days up to and including each snapshot key in `now`."""
        return cls(np.searchsorted(keys, now - days, "right"), np.searchsorted(keys, now, "right"))

    @property
    def size(self) -> Ints:
        """The number of entries in each slice."""
        return self.end - self.first

    def total(self, values: np.ndarray, combine: np.ufunc = np.add) -> Floats:
        """Reduce `values` over each slice, by summing unless told otherwise. An empty one gives 0.

        Differences of a cumulative sum are avoided, since their rounding would let other rows
        affect the result.
        """
        low, high = self.first.min(), self.end.max()
        edges = np.stack([self.first, self.end], axis=1).ravel() - low
        totals = combine.reduceat(np.append(values[low:high], 0.0), edges)[::2]
        return np.where(self.size > 0, totals, 0)
