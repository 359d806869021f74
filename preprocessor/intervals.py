"""The model's grid, and default bucket edges."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from churncore.arrays import Floats
from churncore.kaplan_meier import at_risk
from churncore.observations import Observations
from preprocessor.spikes import find_spikes

_LEFT_AT_THE_END = 10
_WIDEST = 3  # times an even share of the range
_FAR_PAST = 1.75
_BUCKETS = 4

# Round values of a unit, and the one that is a year or two.
_LADDERS = {
    "day": ((1, 3, 7, 14, 30, 90, 180, 365, 730, 1825, 3650), 365),
    "week": ((1, 2, 4, 13, 26, 52, 104, 260), 52),
    "month": ((1, 3, 6, 12, 24, 60, 120), 24),
}
_ANY_UNIT = tuple(float(f"{digit}e{power}") for power in range(-6, 12) for digit in (1, 2, 5))


def default_buckets(sample: Observations, unit: str) -> list[float]:
    """A few round values within the data, long enough to hold the typical stay of a leaver."""
    longest = float(sample.duration.max())
    ladder, usual = _LADDERS.get(unit.lower().removesuffix("s"), (_ANY_UNIT, longest))
    reach = min(longest, max(usual, float(np.median(sample.duration[sample.event]))))
    return [float(edge) for edge in ladder if edge <= reach][-_BUCKETS:] or [longest or 1.0]


def choose_intervals(sample: Observations, count: int) -> list[float]:
    """About `count` upper edges: quantiles of the event times, and both sides of each spike."""
    duration, stays = sample.duration, sample.duration[sample.event]
    longest = np.sort(duration)[-min(_LEFT_AT_THE_END, 1 + len(duration) // 50)]
    first_entry = sample.entry.min()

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
    edges = sorted(edge for edge in {*fixed, *quantiles} if edge > 0) or [1.0]

    whole = bool((duration == np.round(duration)).all())
    widest = _WIDEST * (edges[-1] - first_entry) / count
    cuts = [_cuts(*pair, widest) for pair in pairwise([first_entry, *edges])] if widest else []
    return [*edges, *(float(np.round(cut) if whole else cut) for some in cuts for cut in some)]


def grid(edges: Sequence[float], buckets: Sequence[float], longest: float) -> list[float]:
    """The edges and the bucket edges in order, distinct even as float32.

    An interval that runs far past the longest duration is cut there and at a few later points.
    Whole, it would count its leavers in full and give the others next to no credit.
    """
    every = [*edges, *buckets]
    beyond = min((edge for edge in every if edge >= longest), default=0)
    if beyond > _FAR_PAST * longest > 0:
        every = [longest, *_cuts(longest, beyond, max(longest / 2, beyond / 8)), *every]
    return sorted({np.float32(edge): float(edge) for edge in every if edge > 0}.values())


def _cuts(lower: float, upper: float, widest: float) -> Floats:
    """Points that cut an interval evenly into pieces no wider than `widest`."""
    return np.linspace(lower, upper, max(int(np.ceil((upper - lower) / widest)), 1) + 1)[1:-1]
