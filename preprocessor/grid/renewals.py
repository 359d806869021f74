"""Detects spikes: durations at which many customers leave at once, such as renewal days."""

from collections.abc import Callable, Iterator

import numpy as np

from churncore.arrays import Floats, Ints

_SHARE_OF_EVENTS = 0.02
_SHARE_OF_THOSE_AT_RISK = 0.05
_FEWEST_EVENTS = 5
_SMEAR = 4  # Months of 28 to 31 days, and leap years, spread a renewal over this many days.
_AROUND = 12
_LONGEST_COUNTED = 100_000

Spike = tuple[float, float]


def find_spikes(
    stays: Floats, durations: Floats, at_risk: Callable[[Floats], Ints], most_minor: int
) -> list[Spike]:
    """Find narrow intervals around the spikes in the leavers' durations.

    A major spike holds at least 2% of all events. A late renewal holds fewer, since few customers
    get that far. It counts as a minor spike if at least 5% of those at risk leave in it.

    Args:
        stays: The durations of the customers who left.
        durations: The durations of all customers.
        at_risk: A function that counts the customers at risk at given times.
        most_minor: The most minor spikes to return. Those with the most events are kept.

    Returns:
        An interval (lower, upper] for each spike.
    """
    whole_numbers = bool((durations == np.round(durations)).all())
    step = (
        1.0
        if whole_numbers
        else max(np.diff(np.unique(durations)).min(initial=1), durations.max() / 1e5)
    )
    times, counts = np.unique(stays, return_counts=True)
    major = max(_SHARE_OF_EVENTS * len(stays), _FEWEST_EVENTS)

    found = dict(_smeared(stays)) if whole_numbers and times[-1] <= _LONGEST_COUNTED else {}
    for time, count in zip(times[counts >= major], counts[counts >= major], strict=True):
        if not any(lower < time <= upper for lower, upper in found):
            found[float(time - step), float(time)] = int(count)

    spikes = [spike for spike, count in found.items() if count >= major]
    minor = [spike for spike in found if spike not in spikes]
    exposed = np.maximum(at_risk(np.array([lower + step for lower, _ in minor])), 1)
    qualifying = [
        (found[spike], spike)
        for spike, customers in zip(minor, exposed, strict=True)
        if found[spike] >= _SHARE_OF_THOSE_AT_RISK * customers
    ]
    spikes += [spike for _, spike in sorted(qualifying, reverse=True)[:most_minor]]
    return [(max(lower, 0), max(upper, float(step))) for lower, upper in spikes]


def _smeared(stays: Floats) -> Iterator[tuple[Spike, int]]:
    """Yield each run of a few days with far more events than nearby days, with its event count."""
    daily = np.pad(np.bincount(stays.astype(int)), (_AROUND, _AROUND + _SMEAR))
    sums = np.append(0, np.cumsum(daily))
    firsts = np.arange(_AROUND, len(daily) - _AROUND - _SMEAR)
    inside = sums[firsts + _SMEAR] - sums[firsts]
    around = sums[firsts + _SMEAR + _AROUND] - sums[firsts - _AROUND] - inside
    usual = around / (_AROUND + np.minimum(firsts - _AROUND, _AROUND))
    expected = usual * _SMEAR
    stands_out = inside >= 2 * expected + 4 * np.sqrt(expected) + _FEWEST_EVENTS

    used = np.zeros(len(daily), bool)
    for index in sorted(np.flatnonzero(stands_out), key=lambda index: -inside[index]):
        days = firsts[index] + np.arange(_SMEAR)
        if not used[days].any():
            used[days] = True
            raised = days[daily[days] > 2 * usual[index]]
            events = int(daily[raised[0] : raised[-1] + 1].sum())
            yield (float(raised[0] - _AROUND - 1), float(raised[-1] - _AROUND)), events
