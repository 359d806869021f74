"""Survival curves, and all that is read off them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from churncore.arrays import Bools, Floats, Ints

LONGEST_NOTICE = 366
"""Days. Whoever is to leave within this time has given notice, and is served until the end."""


@dataclass(frozen=True)
class Curves:
    """A curve for each customer, with a constant hazard rate between knots and past the last."""

    knots: Floats
    logs: Floats
    """log S, with a row for each knot and a column for each customer."""

    @classmethod
    def on_grid(cls, intervals: Sequence[float], log_survival: Floats) -> "Curves":
        """Curves through log S at the intervals' upper edges, given with a row for each edge.

        Past the last edge they go on at the mean rate of the grid's second half. The last interval
        alone would not do, since it may be a renewal spike.
        """
        end = intervals[-1]
        logs = np.zeros((len(intervals) + 2, log_survival.shape[1]), log_survival.dtype)
        logs[1:-1] = log_survival
        curves = cls(np.array([0, *intervals, 1.5 * end]), logs)
        logs[-1] = 2 * logs[-2] - curves.log_survival(end / 2)
        return curves

    def __len__(self) -> int:
        return int(self.logs.shape[1])

    def where(self, mask: Bools) -> "Curves":
        """The curves that the mask picks."""
        return self if mask.all() else Curves(self.knots, self.logs.compress(mask, axis=1))

    def take(self, indices: Ints) -> "Curves":
        """The curves at these indices."""
        return Curves(self.knots, self.logs.take(indices, axis=1))

    def log_survival(self, time: Floats | float) -> Floats:
        """Log S at one time for all, or at a time for each customer."""
        # With so few knots, counting them is several times as quick as a binary search.
        stretch = np.less.outer(self.knots[1:-1], time).sum(axis=0, dtype=np.uint16).astype(int)
        share = (time - self.knots[stretch]) / np.diff(self.knots)[stretch]
        if np.ndim(time):
            flat = stretch * len(self) + np.arange(len(self))
            before, after = self.logs.take(flat), self.logs.take(flat + len(self))
        else:
            before, after = self.logs[stretch], self.logs[stretch + 1]
        logs: Floats = before + share * np.minimum(after.astype(float) - before, 0)
        return logs

    def survival(self, time: Floats | float) -> Floats:
        """The chance of still being a customer more than `time` after the start."""
        return np.exp(self.log_survival(time))


@dataclass(frozen=True)
class Remaining:
    """The curves from now on, S(t + .) / S(t), of customers who have stayed for a tenure t."""

    curves: Curves
    tenure: Floats
    log_now: Floats
    scheduled_end: Floats | None
    """The days from now until each customer is known to leave, or NaN."""

    @classmethod
    def after(
        cls, curves: Curves, tenure: Floats, scheduled_end: Floats | None = None
    ) -> "Remaining":
        """What is left of each curve after its customer's tenure, and up to any scheduled end."""
        return cls(curves, tenure, curves.log_survival(tenure), scheduled_end)

    def log_survival(self, horizon: Floats | float) -> Floats:
        """The log of the chance of staying for `horizon` more."""
        logs = np.minimum(self.curves.log_survival(self.tenure + horizon) - self.log_now, 0)
        if (end := self.scheduled_end) is None:
            return logs
        return np.where(end <= horizon, -np.inf, np.where(end <= LONGEST_NOTICE, 0, logs))

    def churn(self, horizon: Floats | float) -> Floats:
        """The chance of leaving within `horizon`."""
        return 0 - np.expm1(self.log_survival(horizon))

    def lifetime(self, limit: float, discount: float = 0) -> Floats:
        """The mean further lifetime up to `limit`: the area under the discounted curve."""
        if (end := self.scheduled_end) is None:
            return self._area(limit, discount)
        until = np.fmin(end, limit)
        certain = -np.expm1(-discount * until) / discount if discount else until
        return np.where(end <= LONGEST_NOTICE, certain, self._area(until, discount))

    def _area(self, limit: Floats | float, discount: float) -> Floats:
        knots, logs = self.curves.knots, self.curves.logs
        tenure = self.tenure.astype(logs.dtype)
        area, still = np.zeros_like(tenure), np.ones_like(tenure)
        reached = np.zeros_like(tenure)
        for stretch, (lower, upper) in enumerate(pairwise(knots.tolist())):
            last = stretch == len(knots) - 2
            until = np.full_like(tenure, limit) if last else np.clip(upper - tenure, 0, limit)
            span, reached = until - reached, until
            # The floor keeps 0 / 0 away where the hazard is nil.
            rate = (
                np.maximum((logs[stretch] - logs[stretch + 1]) / (upper - lower), 1e-20) + discount
            )
            leaving = still * -np.expm1(-rate * span)
            area += leaving / rate
            still -= leaving
        return area


def bucket_index(logs_at_edges: Sequence[Floats], threshold: float) -> Ints:
    """The first bucket at whose upper edge survival is at or below the threshold."""
    # Curves never rise, so this is the number of edges at which they are still above it.
    return np.asarray(np.sum([logs > np.log(threshold) for logs in logs_at_edges], axis=0))


def bucket_names(edges: Sequence[float]) -> list[str]:
    """Such as `0-60`, `60-120` and `120+`."""
    return [f"{lower:g}-{upper:g}" for lower, upper in pairwise([0, *edges])] + [f"{edges[-1]:g}+"]
