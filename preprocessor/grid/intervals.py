"""Chooses the edges of the model's time intervals, and the default horizons and buckets."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from churncore.arrays import Floats
from churncore.outcomes.observations import Observations
from churncore.survival.kaplan_meier import at_risk
from preprocessor.grid.renewals import find_spikes

_LEFT_AT_THE_END = 10
_WIDEST = 3  # No interval is wider than this many times an even share of the range.
_FAR_PAST = 1.75
_HORIZONS, _BUCKETS = 4, 6

# For each unit: its round values, and the default longest horizon, which is a year or two.
_LADDERS = {
    "day": ((1, 3, 7, 14, 30, 90, 180, 365, 730, 1825, 3650), 365),
    "week": ((1, 2, 4, 13, 26, 52, 104, 260), 52),
    "month": ((1, 3, 6, 12, 24, 60, 120), 24),
}
_BUCKET_EDGES = {
    "day": (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650, 7300),
    "week": (1, 2, 4, 8, 13, 26, 52, 104, 156, 260, 520),
    "month": (1, 2, 3, 6, 12, 24, 36, 60, 120, 240),
}
_ANY_UNIT = tuple(float(f"{digit}e{power}") for power in range(-6, 12) for digit in (1, 2, 5))


def default_horizons(sample: Observations, unit: str) -> list[float]:
    """Choose up to four round horizons within the range of the sample's durations.

    They go up to a year or two, or to the leavers' median duration if that is longer. `unit`
    is the durations' unit, such as "days", and decides which values are round.
    """
    longest = float(sample.duration.max())
    ladder, usual = _LADDERS.get(unit.lower().removesuffix("s"), (_ANY_UNIT, longest))
    reach = min(longest, max(usual, float(np.median(sample.duration[sample.event]))))
    return [float(edge) for edge in ladder if edge <= reach][-_HORIZONS:] or [longest or 1.0]


def default_buckets(sample: Observations, unit: str) -> list[float]:
    """Choose up to six round bucket edges around the time within which half of customers leave.

    A bucket holds a customer's own such time. Those who are still there will mostly stay longer
    than usual, so the edges reach three times the usual one, but at most twice as far as the data.
    """
    followed = (np.fmin(sample.duration, sample.until) - sample.entry).clip(0).sum(dtype=float)
    median = np.log(2) * followed / max(np.count_nonzero(sample.event & sample.closes_spell), 1)
    longest_horizon = default_horizons(sample, unit)[-1]
    reach = max(min(3 * median, 2 * float(sample.duration.max())), longest_horizon)
    ladder = _BUCKET_EDGES.get(unit.lower().removesuffix("s"), _ANY_UNIT)
    return [float(edge) for edge in ladder if edge <= reach][-_BUCKETS:] or [longest_horizon]


def choose_intervals(sample: Observations, count: int) -> list[float]:
    """Choose the upper edges of about `count` intervals from a training sample.

    The edges are quantiles of the event times, both sides of each renewal spike, and extra cuts in
    very wide intervals. They are not sorted and may repeat, so pass them to `grid`.
    """
    duration, stays = sample.duration, sample.duration[sample.event]
    longest = np.sort(duration)[-min(_LEFT_AT_THE_END, 1 + len(duration) // 50)]
    first_entry = float(sample.entry.min())

    spikes = find_spikes(
        stays, duration, lambda at: at_risk(at, duration, sample.entry), count // 2
    )
    fixed = {first_entry, longest, *(edge for spike in spikes for edge in spike)}
    others = stays[stays <= longest]
    for lower, upper in spikes:
        others = others[(others > upper) | ((others <= lower) & (lower > 0))]
    free = max(count - len(fixed) + 1, count // 3)
    levels = np.arange(1, free + 1) / (free + 1)
    quantiles = np.quantile(others, levels, method="inverted_cdf") if len(others) else []
    edges = sorted(float(edge) for edge in {*fixed, *quantiles} if edge > 0) or [1.0]

    whole_numbers = bool((duration == np.round(duration)).all())
    widest = _WIDEST * (edges[-1] - first_entry) / count
    cuts = [_cuts(*pair, widest) for pair in pairwise([first_entry, *edges])] if widest else []
    return [
        *edges,
        *(float(np.round(cut) if whole_numbers else cut) for points in cuts for cut in points),
    ]


def grid(edges: Sequence[float], horizons: Sequence[float], longest: float) -> list[float]:
    """Merge interval edges and the times that curves are read at into the model's time grid.

    An interval that runs far past the longest duration is cut there and at a few later points. Left
    whole, it would count its leavers in full and give its censored customers almost no credit.

    Args:
        edges: The intervals' upper edges, in any order.
        horizons: The default horizons, or the bucket edges that the config lists.
        longest: The longest duration in the training sample.

    Returns:
        The positive edges, sorted, and distinct even as float32.
    """
    every = [*edges, *horizons]
    beyond = min((edge for edge in every if edge >= longest), default=0)
    if beyond > _FAR_PAST * longest > 0:
        every = [longest, *_cuts(longest, beyond, max(longest / 2, beyond / 8)), *every]
    return sorted({np.float32(edge): float(edge) for edge in every if edge > 0}.values())


def _cuts(lower: float, upper: float, widest: float) -> Floats:
    """Return the points that cut an interval evenly into pieces no wider than `widest`."""
    return np.linspace(lower, upper, max(int(np.ceil((upper - lower) / widest)), 1) + 1)[1:-1]
