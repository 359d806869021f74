"""A quick model of how often customers leave, for the checks that run before any training.

A row's rate is that of its band of tenure, times a factor for each feature's group of values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.observations import Observations

_BANDS, _ROUNDS = 8, 5
_PRIOR_EVENTS = 2.0  # They pull the factor of a small group towards 1.


@dataclass(frozen=True)
class Exposure:
    """How long each row was at risk in each band, and whether it ended in churn."""

    times: Floats
    """Shape (rows, bands)."""
    last_band: Ints
    """The band in which each row left, or is now."""
    churned: Bools
    edges: Floats
    """The upper edges of bands of tenure."""

    @classmethod
    def by_tenure(cls, sample: Observations) -> "Exposure":
        """From customers' stays, in bands that follow both the leavers and the active."""
        duration, event = sample.duration, sample.event
        levels = np.arange(1, _BANDS) / _BANDS
        sides = [duration[side] for side in (event, ~event) if side.any()]
        edges = np.unique([np.quantile(some, levels, method="lower") for some in sides])
        edges = np.append(edges[edges > 0], np.inf)
        times = _times_in_bands(sample.entry, duration, edges)
        return cls(times, np.searchsorted(edges, duration), event, edges)

    def during(self, since: Floats, until: Floats, churned: Bools) -> "Exposure":
        """The same rows and bands, followed only between two tenures."""
        return replace(self, times=_times_in_bands(since, until, self.edges), churned=churned)

    def take(self, rows: Bools) -> "Exposure":
        """The rows that the mask picks."""
        return Exposure(self.times[rows], self.last_band[rows], self.churned[rows], self.edges)

    def band_rates(self, factors: Floats) -> Floats:
        """The rate in each band at which rows with these factors give the churn that was seen."""
        events = np.bincount(self.last_band[self.churned], minlength=self.times.shape[1])
        return np.nan_to_num(ratio(events, factors.astype(np.float32) @ self.times))

    def expected(self, factors: Floats) -> Floats:
        """The events expected of each row over the time that it was followed."""
        return factors * (self.times @ self.band_rates(factors).astype(np.float32))

    def fit(self, features: Sequence[Ints], sizes: Sequence[int]) -> list[Floats]:
        """Each feature's factor for each of its groups, by iterative proportional fitting."""
        tables = [np.ones(size) for size in sizes]
        factors = np.ones(len(self.churned))
        for _ in range(_ROUNDS):
            expected = self.expected(factors)
            for groups, table in zip(features, tables, strict=True):
                seen = np.bincount(groups[self.churned], minlength=len(table))
                without = np.bincount(groups, expected, len(table)) / table
                change = (seen + _PRIOR_EVENTS) / (without + _PRIOR_EVENTS) / table
                table *= change
                factors, expected = factors * change[groups], expected * change[groups]
        return list(tables)


def halves_of(draws: Floats) -> Bools:
    """Half of the customers, at random, from a bit of their draws that the split does not use."""
    return np.asarray(np.floor(draws * 2**32) % 2 == 0)


def _times_in_bands(since: Floats, until: Floats, edges: Floats) -> Floats:
    lower, upper = np.append(0, edges[:-1]).astype(np.float32), edges.astype(np.float32)
    times = np.minimum(until.astype(np.float32)[:, None], upper)
    times -= np.maximum(since.astype(np.float32)[:, None], lower)
    return np.asarray(times.clip(0))
