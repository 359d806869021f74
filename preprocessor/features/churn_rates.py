"""A quick piecewise-exponential model of churn, for the checks that run before any training.

A row's churn rate is the baseline rate of its tenure band, times one factor for each feature. The
factor depends on which group of values (a category or a bin) the row is in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.outcomes.observations import Observations

_BANDS, _ROUNDS = 8, 5
_PRIOR_EVENTS = 2.0  # Pseudo-events, which pull the factor of a small group towards 1.


@dataclass(frozen=True)
class Exposure:
    """How long each row was at risk in each tenure band, and whether it ended in churn."""

    times: Floats
    """The time at risk, shape (rows, bands)."""
    last_band: Ints
    """The band in which each row left, or is now."""
    churned: Bools
    edges: Floats
    """The upper edges of the tenure bands."""

    @classmethod
    def by_tenure(cls, sample: Observations) -> Exposure:
        """Build the exposure in bands cut at quantiles of leavers' and active rows' durations."""
        duration, event = sample.duration, sample.event
        levels = np.arange(1, _BANDS) / _BANDS
        sides = [duration[side] for side in (event, ~event) if side.any()]
        edges = np.unique([np.quantile(durations, levels, method="lower") for durations in sides])
        edges = np.append(edges[edges > 0], np.inf)
        times = _times_in_bands(sample.entry, duration, edges)
        return cls(times, np.searchsorted(edges, duration), event, edges)

    def during(self, since: Floats, until: Floats, churned: Bools) -> Exposure:
        """Return the same rows and bands, at risk only between the tenures `since` and `until`.

        `churned` marks the rows that left during that period.
        """
        return replace(self, times=_times_in_bands(since, until, self.edges), churned=churned)

    def take(self, rows: Bools) -> Exposure:
        """Return the exposure of the rows where the mask `rows` is true."""
        return Exposure(self.times[rows], self.last_band[rows], self.churned[rows], self.edges)

    def band_rates(self, factors: Floats) -> Floats:
        """Estimate each band's baseline churn rate, given each row's multiplicative factor."""
        events = np.bincount(self.last_band[self.churned], minlength=self.times.shape[1])
        return np.nan_to_num(ratio(events, factors.astype(np.float32) @ self.times))

    def expected(self, factors: Floats) -> Floats:
        """Return each row's expected events over its time at risk, given each row's factor."""
        return factors * (self.times @ self.band_rates(factors).astype(np.float32))

    def fit(self, features: Sequence[Ints], sizes: Sequence[int]) -> list[Floats]:
        """Fit a rate factor for each group of each feature, by iterative proportional fitting.

        Args:
            features: For each feature, every row's group index, shape (rows,).
            sizes: Each feature's number of groups.

        Returns:
            For each feature, its factors, shape (groups,).
        """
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


def halves_of(id_hashes: Floats) -> Bools:
    """Return a mask of a random half of the customers, independent of their split.

    It uses a low bit of the id hash, while the split depends on the high bits.
    """
    return np.asarray(np.floor(id_hashes * 2**32) % 2 == 0)


def _times_in_bands(since: Floats, until: Floats, edges: Floats) -> Floats:
    """Return how much of each row's (since, until] lies in each band, shape (rows, bands)."""
    lower, upper = np.append(0, edges[:-1]).astype(np.float32), edges.astype(np.float32)
    times = np.minimum(until.astype(np.float32)[:, None], upper)
    times -= np.maximum(since.astype(np.float32)[:, None], lower)
    return np.asarray(times.clip(0))
