"""Fitting the calendar level beside a trained network."""

from dataclasses import replace
from datetime import date

import numpy as np

from churncore.arrays import Floats, ratio
from churncore.calendar_time.counts import PeriodCounts
from churncore.calendar_time.level import CalendarLevel
from churncore.calendar_time.season import fit_season
from churncore.calendar_time.state_space import estimate_level

_FEWEST_PERIODS = 3
_ROUNDS = 4
_MOST_UNRECORDED, _FEWEST_MISSED, _NEXT_TO_NONE = 3, 8, 0.2
_EVIDENCE_FOR_A_SEASON = 4.0  # A wave that is fitted to noise gains this much about once in fifty.


def fit_calendar_level(
    counts: PeriodCounts, as_of: date | None, year: float | None = None
) -> CalendarLevel | None:
    """Estimate the level of each period, and forecast it if it has moved.

    The network has learnt each tenure at the average level of the periods in which that tenure was
    seen. So the levels and those averages are estimated in turn, each given the other.

    Args:
        counts: The observed departures, and those that the network expects.
        as_of: The day on which the last period ends, if it is known.
        year: The length of a year in the unit of the periods, if a season may be looked for.

    Returns:
        The level, or None if there are too few periods.
    """
    counts = _without_unrecorded(counts)
    # Only timing within a segment counts, so an error in the curves' shape is no calendar effect.
    shares = np.nan_to_num(ratio(counts.expected, counts.expected.sum(axis=0)))
    by_segment = counts.observed.sum(axis=0)
    observed = counts.observed[:, shares.any(axis=0)].sum(axis=1) * counts.distinct
    expected = shares @ by_segment * counts.distinct
    if np.count_nonzero(expected) < _FEWEST_PERIODS:
        return None
    estimate, if_moved = estimate_level(observed, expected), {}
    season = None
    waves: Floats = np.ones(len(observed))
    if year and (best := fit_season(observed, expected, year / counts.period)):
        starts = np.arange(-len(observed), 0.0)
        best_waves = best.mean(starts, starts + 1)
        seasonal = estimate_level(observed, expected * best_waves)
        if seasonal.evidence > estimate.evidence + _EVIDENCE_FOR_A_SEASON:
            estimate, season, waves = seasonal, best, best_waves
    if season or estimate.steady < 0.5:
        for _ in range(_ROUNDS):
            factors = _segment_factors(shares, estimate.levels * waves, expected)
            expected = shares @ (by_segment * factors) * counts.distinct
            estimate = estimate_level(observed, expected * waves)
        if_moved = {"forecasts": estimate.forecasts, "interval_factors": factors[:-1]}
    series = {
        "observed": observed,
        "expected": expected,
        "levels": estimate.levels * waves,
    } | if_moved
    return CalendarLevel(
        as_of=as_of,
        period=counts.period,
        season=season,
        **{name: values.round(4).tolist() for name, values in series.items()},
    )


def _without_unrecorded(counts: PeriodCounts) -> PeriodCounts:
    """Blank the last periods if they show next to no departure, as when ends are booked late."""
    observed, expected = counts.observed.sum(axis=1), counts.expected.sum(axis=1)
    for last in range(_MOST_UNRECORDED, 0, -1):
        before = slice(-last - _FEWEST_PERIODS, -last)
        usual = expected[-last:] * np.nan_to_num(
            ratio(observed[before].sum(), expected[before].sum())
        )
        if usual.sum() >= _FEWEST_MISSED and (observed[-last:] <= _NEXT_TO_NONE * usual).all():
            kept = (np.arange(len(observed)) < len(observed) - last)[:, None]
            return replace(counts, observed=counts.observed * kept, expected=counts.expected * kept)
    return counts


def _segment_factors(shares: Floats, levels: Floats, expected: Floats) -> Floats:
    """Return the overall mean level over each segment's own, shape (segments,).

    A segment that nobody reached takes the factor of its nearest neighbours that somebody did.
    """
    seen = np.flatnonzero(shares.any(axis=0))
    factors = np.average(levels, weights=expected) / (levels @ shares[:, seen])
    return np.interp(np.arange(shares.shape[1]), seen, factors)
