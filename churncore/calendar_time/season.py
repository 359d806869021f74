"""A yearly wave in the level of churn."""

import numpy as np

from churncore.arrays import Floats
from churncore.outcomes.schema import Stored

_FEWEST_YEARS, _FEWEST_EXPECTED = 2, 5
# Standard deviations in the log level: of a period's own noise, and of a wave's height.
_NOISE, _HEIGHT = 0.08, 0.2
_ERRORS_OF_AN_OUTLIER, _ROUNDS = 1.5, 4


class Season(Stored):
    """One wave a year in the log level. Times are in periods after the training's as-of date."""

    year: float
    cosine: float
    sine: float

    def mean(self, first: Floats, last: Floats) -> Floats:
        """Return about the mean factor from `first` to `last`. That of a whole year is 1."""
        angle, damping = np.pi * (first + last) / self.year, np.sinc((last - first) / self.year)
        wave = damping * (self.cosine * np.cos(angle) + self.sine * np.sin(angle))
        return np.asarray(np.exp(wave) / np.i0(damping * np.hypot(self.cosine, self.sine)))


def fit_season(observed: Floats, expected: Floats, year: float) -> Season | None:
    """Fit a wave beside a slow trend, giving little weight to one-off shocks.

    Args:
        observed: The departures in each period, oldest first, shape (periods,).
        expected: The departures expected at a level of 1.
        year: The periods in a year.

    Returns:
        The best wave, which may be noise; or None if the counts cover under two years.
    """
    kept = np.flatnonzero(expected >= _FEWEST_EXPECTED)
    if len(kept) < _FEWEST_YEARS * year or year < 4:
        return None
    times = kept + 0.5 - len(expected)
    knots = np.linspace(times[0], times[-1], int(len(kept) / year))
    trend = [np.interp(times, knots, corner) for corner in np.eye(len(knots))]
    angles = 2 * np.pi * times / year
    inputs = np.column_stack([np.cos(angles), np.sin(angles), *trend])
    logs = np.log((observed[kept] + 0.5) / (expected[kept] + 0.5))
    weights = precision = 1 / (1 / expected[kept] + _NOISE**2)
    penalty = np.diag([_HEIGHT**-2] * 2 + [1] * len(knots))
    for _ in range(_ROUNDS):
        fitted = np.linalg.solve(inputs.T * weights @ inputs + penalty, inputs.T * weights @ logs)
        errors = np.abs(logs - inputs @ fitted) * np.sqrt(precision)
        weights = precision / np.maximum(errors / _ERRORS_OF_AN_OUTLIER, 1)
    return Season(year=round(year, 4), cosine=round(fitted[0], 4), sine=round(fitted[1], 4))
