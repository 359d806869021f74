"""Survival curves, and the churn probabilities, lifetimes and buckets computed from them."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched, pairwise

import numpy as np

from churncore.arrays import Bools, Floats, Ints

LONGEST_NOTICE = 366
"""The longest notice period, in days.

A customer with a scheduled end within this time has given notice, and stays until that end.
"""
NOTICE_BANDS = (0, 15, 30, 60, 90, 180, LONGEST_NOTICE)
"""The edges, in days from now, of the bands in which scheduled departures are counted."""
_CUSTOMERS_AT_ONCE = 4096  # Few enough to stay in the processor's cache.


@dataclass(frozen=True)
class CauseShares:
    """How each interval's departures divide among the causes. The last interval never ends."""

    intervals: Sequence[float]
    """The upper edges of the intervals."""
    shares: Floats
    """Shape (causes, intervals, customers). They add up to 1 over the causes."""

    def take(self, indices: Ints) -> CauseShares:
        """Return the shares of the customers at `indices`."""
        return CauseShares(self.intervals, self.shares.take(indices, axis=-1))

    def where_known(self, causes: Floats) -> CauseShares:
        """Give everything to a customer's own cause, where its index is not NaN."""
        own = np.arange(len(self.shares))[:, None, None] == causes
        return CauseShares(self.intervals, np.where(np.isnan(causes), self.shares, own))


@dataclass(frozen=True)
class Curves:
    """A survival curve S(t) for each customer, with a constant hazard rate between knots.

    The last segment's rate continues past the last knot.
    """

    knots: Floats
    """The times at which the hazard rate may change, starting with 0, shape (knots,)."""
    logs: Floats
    """The value of log S at each knot, shape (knots, customers)."""
    causes: CauseShares | None = None

    @classmethod
    def on_grid(
        cls, intervals: Sequence[float], log_survival: Floats, shares: Floats | None = None
    ) -> Curves:
        """Build curves from a model's predictions on its time grid.

        Past the last edge, the curves continue at the mean hazard rate of the grid's second half.
        The last interval alone would not do, since it may be a renewal spike.

        Args:
            intervals: The upper edges of the grid's intervals.
            log_survival: The value of log S at each edge, shape (intervals, customers).
            shares: As in `CauseShares`, if the model has causes.
        """
        end = intervals[-1]
        logs = np.zeros((len(intervals) + 2, log_survival.shape[1]), log_survival.dtype)
        logs[1:-1] = log_survival
        causes = None if shares is None else CauseShares(intervals, shares)
        curves = cls(np.array([0, *intervals, 1.5 * end]), logs, causes)
        logs[-1] = 2 * logs[-2] - curves.log_survival(end / 2)
        return curves

    def __len__(self) -> int:
        return int(self.logs.shape[1])

    @classmethod
    def joined(cls, pieces: Sequence[Curves]) -> Curves:
        """Put the customers of several batches, which share their knots, one after another."""
        shares = [piece.causes.shares for piece in pieces if piece.causes]
        causes = pieces[0].causes and replace(pieces[0].causes, shares=np.concatenate(shares, -1))
        return cls(pieces[0].knots, np.hstack([piece.logs for piece in pieces]), causes)

    @property
    def at_edges(self) -> Floats:
        """For curves from `on_grid`: log S at the grid's edges, shape (intervals, customers)."""
        return self.logs[1:-1]

    def where(self, mask: Bools) -> Curves:
        """Return the curves of the customers where `mask` is true."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def take(self, indices: Ints) -> Curves:
        """Return the curves of the customers at `indices`."""
        causes = self.causes and self.causes.take(indices)
        return Curves(self.knots, self.logs.take(indices, axis=1), causes)

    def log_survival(self, time: Floats | float) -> Floats:
        """Return each customer's log S(time).

        Args:
            time: A scalar, or shape (customers,). To read several times at once, the shape (times,
                1) or (times, customers), which gives the result the shape (times, customers).
        """
        # With so few knots, counting them is several times as quick as a binary search.
        knots = self.knots
        segment = np.less.outer(knots[1:-1], time).sum(axis=0, dtype=np.uint16).astype(int)
        share = (time - knots[segment]) / (knots[1:] - knots[:-1])[segment]
        if segment.ndim and segment.shape[-1] != 1:
            flat = segment * len(self) + np.arange(len(self))
            before, after = self.logs.take(flat), self.logs.take(flat + len(self))
        else:  # All customers share the times, so whole rows are read.
            rows = segment.reshape(segment.shape[:-1])
            before, after = self.logs[rows], self.logs[rows + 1]
        logs: Floats = before + share * np.minimum(after.astype(float) - before, 0)
        return logs

    def log_survival_at(self, times: Sequence[float]) -> Floats:
        """Return log S at times that all customers share, shape (times, customers)."""
        return _at_each(self.log_survival, times, len(self))

    def survival(self, time: Floats | float) -> Floats:
        """Return each customer's S(time), the probability of no event by `time`."""
        return np.exp(self.log_survival(time))


@dataclass(frozen=True)
class RateFactors:
    """Factors on the hazard rate, each for a band of time from now. The last band never ends."""

    starts: Sequence[float]
    """The start of each band, in increasing order from 0."""
    factors: Floats
    """The factors, shape (bands,) or (bands, customers)."""

    def at(self, time: float) -> Floats:
        """Return the factor that holds just after `time`."""
        return np.asarray(self.factors[bisect_right(self.starts, time) - 1])

    def since(self, time: float) -> RateFactors:
        """Return the same factors, with time counted from `time` ahead."""
        first = bisect_right(self.starts, time) - 1
        return RateFactors([max(s - time, 0) for s in self.starts[first:]], self.factors[first:])


_UNCHANGED = RateFactors([0], np.ones(1))


@dataclass(frozen=True)
class Remaining:
    """Survival curves conditional on having stayed for a tenure t: S(t + h) / S(t)."""

    curves: Curves
    tenure: Floats
    log_now: Floats
    """The value of log S(t) at each customer's tenure."""
    scheduled_end: Floats | None
    """The days from now until each customer is known to leave, or NaN."""
    known_ahead: Sequence[float]
    """For each of the first `NOTICE_BANDS`, the share of its departures already scheduled."""
    level: RateFactors | None = None
    """The calendar level from now on, or None for a level of 1."""

    @classmethod
    def after(
        cls,
        curves: Curves,
        tenure: Floats,
        scheduled_end: Floats | None = None,
        known_ahead: Sequence[float] = (),
        level: RateFactors | None = None,
    ) -> Remaining:
        """Condition each customer's curve on survival up to their tenure.

        Args:
            curves: One survival curve per customer.
            tenure: The time since each customer's start, shape (customers,).
            scheduled_end: The days until each customer is known to leave, or NaN.
            known_ahead: For each of the first `NOTICE_BANDS`, the share of its departures that is
                already scheduled.
            level: The calendar level from now on, which multiplies the hazard rates.
        """
        return cls(curves, tenure, curves.log_survival(tenure), scheduled_end, known_ahead, level)

    def kept_through(self, time: float) -> Remaining:
        """Return the curves from `time` ahead, for customers who stay until then without notice."""
        return Remaining.after(
            self.curves, self.tenure + time, level=self.level and self.level.since(time)
        )

    def log_survival(self, horizon: Floats | float) -> Floats:
        """Return the log of each customer's probability of staying for a further `horizon`.

        It takes the same shapes as `Curves.log_survival`.
        """
        # The curve counts every departure. Someone who has not given notice cannot be among those
        # that are already scheduled, or the total would count them twice.
        shares = np.array([*self.known_ahead, 0])
        unscheduled = RateFactors(NOTICE_BANDS[: len(shares)], 1 - shares)
        level = self.level or _UNCHANGED
        logs, at_lower = np.zeros(np.broadcast(horizon, self.tenure).shape), self.log_now
        for lower, upper in pairwise([*sorted({*unscheduled.starts, *level.starts}), np.inf]):
            if np.count_nonzero(horizon > lower):
                at_upper = self.curves.log_survival(self.tenure + np.minimum(horizon, upper))
                logs += unscheduled.at(lower) * level.at(lower) * (at_upper - at_lower)
                at_lower = at_upper
        logs = np.minimum(logs, 0)
        if (end := self.scheduled_end) is None:
            return logs
        return np.where(end <= horizon, -np.inf, np.where(end <= LONGEST_NOTICE, 0, logs))

    def log_survival_at(self, horizons: Sequence[float]) -> Floats:
        """Return `log_survival` for each of some horizons, shape (horizons, customers)."""
        return _at_each(self.log_survival, horizons, len(self.tenure))

    def churn(self, horizon: Floats | float) -> Floats:
        """Return each customer's probability of leaving within `horizon` from now."""
        return 0 - np.expm1(self.log_survival(horizon))

    def lifetime(self, limit: Floats | float, discount: float = 0) -> Floats:
        """Return the restricted mean remaining lifetime: the area under the discounted curve.

        Args:
            limit: How far ahead to count, in the unit of the tenure.
            discount: The continuous discount rate per unit of time.

        Returns:
            Lifetimes, shape (customers,).
        """
        if (end := self.scheduled_end) is None:
            return self._area(limit, discount)
        until = np.fmin(end, limit)
        certain = -np.expm1(-discount * until) / discount if discount else until
        return np.where(end <= LONGEST_NOTICE, certain, self._area(until, discount))

    def _area(self, limit: Floats | float, discount: float) -> Floats:
        """Integrate the discounted curve from now to `limit`, exactly."""
        limits, level = np.broadcast_to(limit, len(self.tenure)), self.level or _UNCHANGED
        areas = []
        for first in range(0, max(len(limits), 1), _CUSTOMERS_AT_ONCE):
            own = slice(first, first + _CUSTOMERS_AT_ONCE)
            factors = level.factors if level.factors.ndim == 1 else level.factors[:, own]
            curves = Curves(self.curves.knots, self.curves.logs[:, own])
            bands = RateFactors(level.starts, factors)
            areas.append(_area_under(curves, self.tenure[own], limits[own], bands, discount))
        return np.concatenate(areas)


def _area_under(
    curves: Curves, tenure: Floats, limit: Floats, level: RateFactors, discount: float
) -> Floats:
    """Do `Remaining._area` for a few customers. Matrices have the shape (segments, customers)."""
    kind = curves.logs.dtype
    knots, limit = curves.knots.astype(kind)[:, None], limit.astype(kind)
    rates = (curves.logs[:-1] - curves.logs[1:]) / (knots[1:] - knots[:-1])
    ahead = knots - tenure.astype(kind)
    ahead[0], ahead[-1] = 0, np.inf
    area, surviving = np.zeros(len(tenure), kind), np.ones(len(tenure), kind)
    for start, end in pairwise([*level.starts, np.inf]):
        if not (limit > start).any():
            break
        edges = np.minimum(np.maximum(ahead, start), np.minimum(limit, end))
        # The floor keeps 0 / 0 away where the hazard is nil.
        rate = np.maximum(rates * level.at(start).astype(kind), 1e-20) + discount
        hazards = -np.expm1(rate * (edges[:-1] - edges[1:]))
        for staying, time in zip(1 - hazards, hazards / rate, strict=True):
            area += surviving * time
            surviving *= staying
    return area


def _at_each(read: Callable[[Floats], Floats], times: Sequence[float], customers: int) -> Floats:
    """Call a `log_survival` on as many times at once as stay in the processor's cache."""
    blocks = batched(times, max(_CUSTOMERS_AT_ONCE // max(customers, 1), 1), strict=False)
    return np.concatenate([read(np.array(block, float)[:, None]) for block in blocks])


def bucket_index(logs_at_edges: Floats, threshold: float) -> Ints:
    """Find each customer's first bucket at whose upper edge survival is at most `threshold`.

    Args:
        logs_at_edges: The value of log S at each bucket edge in order, shape (edges, customers).
        threshold: A survival probability.

    Returns:
        Bucket indices, shape (customers,). An index equal to the number of edges is the last,
        open-ended bucket.
    """
    # Curves never rise, so this is the number of edges at which they are still above it.
    return np.asarray((logs_at_edges > np.log(threshold)).sum(axis=0))


def bucket_names(edges: Sequence[float]) -> list[str]:
    """Return the buckets' names. Edges of 60 and 120 give `0-60`, `60-120` and `120+`."""
    return [f"{lower:g}-{upper:g}" for lower, upper in pairwise([0, *edges])] + [f"{edges[-1]:g}+"]
