"""Observed and expected departures, by calendar period and by segment of the survival curve."""

from dataclasses import dataclass

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.outcomes.observations import Observations
from churncore.parsing.units import days_in
from churncore.survival.curves import Curves

_DAYS_IN_A_PERIOD = 30
_FEWEST_PERIODS, _USUAL_PERIODS, _MOST_PERIODS = 12, 36, 120


@dataclass(frozen=True)
class PeriodCounts:
    """Departures in matrices of the shape (periods, segments), with the oldest period first."""

    period: float
    """The length of a period. The last one ends on the as-of date."""
    observed: Floats
    expected: Floats
    distinct: Floats
    """The share of each period's events that are distinct departures, shape (periods,).

    It is below 1 where a customer's snapshots overlap, since each of them shows the same departure.
    """


def count_by_period(
    rows: Observations, customers: Ints, curves: Curves, unit: str
) -> PeriodCounts | None:
    """Count the departures in each calendar period, and those that the curves expect.

    The time t on a row's curve lies `censor_time - t` before the as-of date.

    Args:
        rows: The outcomes, with any weights.
        customers: Each row's customer, shape (rows,).
        curves: One curve for each row.
        unit: The unit of the durations, such as "days".

    Returns:
        The counts, or None if the rows have no place in calendar time or show no departure.
    """
    if not (np.isfinite(rows.censor_time).all() and rows.event.any()):
        return None
    entry, duration, censor_time = rows.entry, rows.duration, rows.censor_time
    span = float((censor_time - entry).max())
    if span <= 0:
        return None
    whole_numbers = bool((duration == np.round(duration)).all())
    period = _period_length(span, unit, whole_numbers)
    periods = min(int(np.ceil(span / period)), _MOST_PERIODS)
    segments = len(curves.knots) - 1

    leavers = np.flatnonzero(rows.event)
    ago = np.maximum(censor_time - duration, 0)[leavers]
    back = np.minimum(ago // period, periods - 1).astype(int)
    observed = np.zeros((periods, segments))
    segment = np.searchsorted(curves.knots[1:-1].astype(duration.dtype), duration[leavers])
    np.add.at(observed, (back, segment), rows.weight[leavers])
    firsts = np.unique(np.stack([customers[leavers], ago]), axis=1, return_index=True)[1]
    events, departures = (np.bincount(each, minlength=periods) for each in (back, back[firsts]))
    distinct = np.where(events > 0, departures / np.maximum(events, 1), len(firsts) / len(leavers))

    # Where time is counted in whole units, a leaver was at risk for half of the last on average.
    until = duration - 0.5 * (rows.event & whole_numbers)
    expected = np.zeros((periods, segments))
    edges = [*curves.knots[:-1], np.inf]
    rates = -np.diff(curves.logs, axis=0) / np.diff(curves.knots)[:, None]
    for index in range(segments):
        first, last = np.maximum(entry, edges[index]), np.minimum(until, edges[index + 1])
        seen = np.flatnonzero(last > first)
        newest, oldest = ((censor_time[seen] - time[seen]) / period for time in (last, first))
        by_period = rates[index, seen] * rows.weight[seen] * period
        expected[:, index] = _spread(newest, oldest, by_period, periods)
    return PeriodCounts(period, observed[::-1], expected[::-1], distinct[::-1])


def _period_length(span: float, unit: str, whole_numbers: bool) -> float:
    """Return about a month, or less where the data would have too few periods."""
    days = days_in(unit)
    length = (
        min(_DAYS_IN_A_PERIOD / days, span / _FEWEST_PERIODS) if days else span / _USUAL_PERIODS
    )
    return float(max(round(length), 1)) if whole_numbers else length


def _spread(starts: Floats, ends: Floats, rates: Floats, bins: int) -> Floats:
    """Sum each rate over its stretch of time into bins of width 1. The last bin is open-ended."""

    def since(times: Floats) -> Floats:
        """Return what each bin would get if all rates ran from 0 to `times`."""
        times = np.maximum(times, 0)
        index = np.minimum(times, bins - 1).astype(int)
        passed = rates.sum() - np.cumsum(np.bincount(index, rates, bins))
        return np.asarray(passed + np.bincount(index, rates * (times - index), bins))

    sums = since(ends) - since(starts)
    return np.where(sums > 1e-9 * rates.sum(), sums, 0)  # The rest is rounding error.
