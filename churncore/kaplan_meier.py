"""Survival without features: the product-limit estimate, and its equal on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncore.arrays import Bools, Floats, Ints

_SMALLEST_HAZARD = 1e-7


@dataclass(frozen=True)
class StepCurve:
    """A curve that starts at 1 and steps down at `times`."""

    times: Floats
    values: Floats

    def __call__(self, times: ArrayLike) -> Floats:
        """The curve at these times. A step at a time itself counts."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times, "right")]

    def before(self, times: ArrayLike) -> Floats:
        """The curve just before these times."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times)]


def at_risk(times: Floats, duration: Floats, entry: Floats | None = None) -> Ints:
    """How many have entry < t <= duration. An entry of 0 is at risk at 0 too."""
    count = len(duration) - np.searchsorted(np.sort(duration), times)
    if entry is None:
        return count
    late = np.sort(entry[entry > 0])
    return count - (len(late) - np.searchsorted(late, times))


def kaplan_meier(duration: Floats, event: Bools, entry: Floats | None = None) -> StepCurve:
    """P(T > t), with each customer counted only from their entry."""
    times, events = np.unique(duration[event], return_counts=True)
    return StepCurve(times, np.cumprod(1 - events / at_risk(times, duration, entry)))


def censoring_curve(duration: Floats, event: Bools) -> StepCurve:
    """The chance of still being observed after t. At a tie, those who left went first."""
    times, censored = np.unique(duration[~event], return_counts=True)
    later = len(duration) - np.searchsorted(np.sort(duration), times, "right")
    return StepCurve(times, np.cumprod(later / (later + censored), dtype=float))


def grid_hazards(label_sums: Floats, intervals: Sequence[float]) -> Floats:
    """Each interval's hazard, from labels summed over the customers.

    One made-up customer at the late rate joins each interval. That keeps a hazard off 0 and 1, and
    fills the intervals past the data. Before anyone's entry the hazard is nil, as in Kaplan-Meier.
    """
    survived, failed = np.split(label_sums.astype(float), 2)
    upper = np.asarray(intervals)
    width = np.diff(upper, prepend=0)
    exposure = (survived + failed / 2) * width
    late = upper > upper[exposure > 0].max(initial=0) / 2
    rate = (failed[late].sum() + 0.5) / max(exposure[late].sum(), width[late][0])
    hazards = (failed - np.expm1(-rate * width)) / (failed + survived + 1)
    hazards[: np.argmax(exposure > 0)] = 0
    return np.asarray(np.clip(hazards, _SMALLEST_HAZARD, 1 - _SMALLEST_HAZARD))
