"""Survival estimates without features: Kaplan-Meier, and baseline hazards on a time grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncore.arrays import Bools, Floats, Ints

_SMALLEST_HAZARD = 1e-7
# The prior strengths to try: how many events the trend counts for in each interval.
_PRIOR_EVENTS = np.geomspace(0.02, 20, 31)
# A spike has at least this many events, and this many times what the trend expects.
_SPIKE = 5
_POWERS, _POWER_L2 = np.linspace(-2, 4, 301), 4.0


@dataclass(frozen=True)
class StepCurve:
    """A step function that starts at 1 and drops to `values[i]` at `times[i]`."""

    times: Floats
    values: Floats

    def __call__(self, times: ArrayLike) -> Floats:
        """Return the curve's values at `times`, including any step at exactly that time."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times, "right")]

    def before(self, times: ArrayLike) -> Floats:
        """Return the curve's values just before `times`, which are its left limits."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times)]


def at_risk(times: Floats, duration: Floats, entry: Floats | None = None) -> Ints:
    """Count the customers with entry < t <= duration, for each t in `times`.

    A customer with an entry of 0 is at risk at time 0 too.
    """
    count = len(duration) - np.searchsorted(np.sort(duration), times)
    if entry is None:
        return count
    late = np.sort(entry[entry > 0])
    return count - (len(late) - np.searchsorted(late, times))


def kaplan_meier(duration: Floats, event: Bools, entry: Floats | None = None) -> StepCurve:
    """Estimate S(t) = P(T > t), counting each customer only after their entry."""
    times, events = np.unique(duration[event], return_counts=True)
    return StepCurve(times, np.cumprod(1 - events / at_risk(times, duration, entry)))


def censoring_curve(duration: Floats, event: Bools) -> StepCurve:
    """Estimate G(t), the probability of still being uncensored after t, by Kaplan-Meier.

    When a departure and a censoring tie, the departure is taken to come first.
    """
    times, censored = np.unique(duration[~event], return_counts=True)
    later = len(duration) - np.searchsorted(np.sort(duration), times, "right")
    return StepCurve(times, np.cumprod(later / (later + censored), dtype=float))


def grid_hazards(label_sums: Floats, intervals: Sequence[float]) -> Floats:
    """Estimate each interval's hazard from the labels summed over all customers.

    One pseudo-customer joins each interval, leaving at the mean rate of the later half of the
    observed range. That keeps hazards away from 0 and 1, and fills the intervals past the data.
    Before anyone's entry the hazard is practically 0, as in Kaplan-Meier.

    Args:
        label_sums: The `[survival | failure]` labels summed over customers, shape (2 * intervals,).
        intervals: The intervals' upper edges.

    Returns:
        Each interval's hazard, shape (intervals,).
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


def smoothed_hazards(label_sums: Floats, intervals: Sequence[float]) -> Floats:
    """Shrink `grid_hazards` towards a Weibull trend, as far as chance explains their scatter.

    Each interval's rate has a gamma prior around the trend, whose shape maximises the likelihood of
    the event counts (empirical Bayes). An interval with many events outweighs the prior, and a
    renewal spike is left as it is.

    Args:
        label_sums: The `[survival | failure]` labels summed over customers, shape (2 * intervals,).
        intervals: The intervals' upper edges.

    Returns:
        Each interval's hazard, shape (intervals,).
    """
    from scipy.special import gammaln

    hazards = grid_hazards(label_sums, intervals)
    survived, failed = np.split(label_sums.astype(float), 2)
    if not failed.any():
        return hazards
    width = np.diff(intervals, prepend=0)
    middle = np.asarray(intervals) - width / 2
    exposure = (survived + failed / 2) * width
    trend_events = _power_trend(failed, exposure, middle) * exposure
    is_spike = failed >= _SPIKE * np.maximum(trend_events, 1)
    smooth = (exposure > 0) & ~is_spike
    if not failed[smooth].any():
        return hazards
    survived, failed, exposure, width, middle = (
        values[smooth] for values in (survived, failed, exposure, width, middle)
    )
    rates = _power_trend(failed, exposure, middle)

    shape, expected = _PRIOR_EVENTS[:, None], rates * exposure
    negative_binomial = (
        gammaln(failed + shape)
        - gammaln(shape)
        + shape * np.log(shape)
        - (failed + shape) * np.log(expected + shape)
    )
    prior = float(_PRIOR_EVENTS[negative_binomial.sum(axis=1).argmax()])
    trend = np.maximum(-np.expm1(-rates * width), _SMALLEST_HAZARD)
    hazards[smooth] = (failed + prior) / (failed + survived + prior / trend)
    return np.asarray(np.clip(hazards, _SMALLEST_HAZARD, 1 - _SMALLEST_HAZARD))


def _power_trend(events: Floats, exposure: Floats, times: Floats) -> Floats:
    """Fit rates proportional to a power of time, by Poisson regression with a penalised power."""
    logs = np.log(times)

    def rates(power: float) -> Floats:
        relative = np.exp(power * (logs - logs.mean()))
        return np.asarray(relative * events.sum() / (relative @ exposure))

    def loss(power: float) -> float:
        return float(_POWER_L2 * power**2 / 2 - events @ np.log(rates(power)))

    return rates(min(_POWERS, key=loss))
