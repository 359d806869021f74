"""The ways in which the level of churn may move over the months of a forecast."""

from dataclasses import dataclass

import numpy as np

from churncore.arrays import Floats
from churncore.calendar_time.level import CalendarLevel
from churncore.calendar_time.state_space import estimate_level, future_levels

DRAWS = 1000
_FEWEST_PERIODS = 3


@dataclass(frozen=True)
class LevelOutlook:
    """Factors on everyone's hazard in each month."""

    forecast: Floats
    """The expected level, shape (months,)."""
    errors: Floats
    """Draws of the true level over the expected one, shape (draws, months)."""
    share_known: float = 1
    """The share of the model's departures that had happened by then."""


def level_outlook(
    calendar: CalendarLevel | None, times: Floats, ago: float, random: np.random.Generator
) -> LevelOutlook | None:
    """Forecast the level from the departures that were known some time ago.

    Args:
        calendar: The model's calendar level, or None if its data had no dates.
        times: The ends of the months from that moment, starting with 0.
        ago: How long before the end of the training data that was. Below 0, it is later.
        random: The source of the draws.

    Returns:
        The outlook, or None if too little was known by then.
    """
    if calendar is None:
        return LevelOutlook(np.ones(len(times) - 1), np.ones((DRAWS, len(times) - 1)))
    unknown = max(int(np.ceil(ago / calendar.period - 1e-4)), 0)
    count = len(calendar.observed) - unknown
    observed, expected = (
        np.array(series[: max(count, 0)]) for series in (calendar.observed, calendar.expected)
    )
    if np.count_nonzero(expected) < _FEWEST_PERIODS or not observed.any():
        return None
    ends = (times - ago) / calendar.period + unknown
    periods = int(np.ceil(ends[-1]))
    starts = np.arange(-count, periods, dtype=float) - unknown
    waves = calendar.season.mean(starts, starts + 1) if calendar.season else np.ones(len(starts))
    # The network's overall rate comes from all the data, so it is set by what was known instead.
    rate = observed.sum() / (expected @ waves[:count])
    estimate = estimate_level(observed, expected * waves[:count] * rate)
    forecast, paths = future_levels(estimate.belief, periods, DRAWS, random)
    if not calendar.season and estimate.steady >= 0.5:
        forecast = np.ones(periods)
    overlaps = np.diff(np.clip(ends[:, None] - np.arange(periods), 0, 1), axis=0)
    weights = overlaps / np.diff(ends)[:, None] * waves[count:] * rate
    return LevelOutlook(
        weights @ forecast,
        paths @ weights.T / (weights @ forecast),
        observed.sum() / sum(calendar.observed),
    )
