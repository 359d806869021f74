"""A state-space model of the calendar level, which smooths its past and forecasts it.

A period's count of departures is negative binomial around the expected count times the level. The
log level is steady, or drifts with rare jumps, or wanders and returns to its average. Each of these
dynamics is filtered exactly on a grid of levels, and they are averaged by their evidence.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from churncore.arrays import Floats
from churncore.calendar_time.level import BAND_STARTS

_LOG_LEVELS = np.linspace(-2.5, 2.5, 251)
_NOISES = (0.02, 0.08, 0.2)  # A period's own deviation, as a share of its level.
# The chances in a period of a jump that lasts, and of a shock that does not, such as an outage.
_JUMPS, _SHOCKS = 0.02, 0.04
_LARGE = 0.6  # The usual size of either, in the log level.
_STEADY_PRIOR = 0.5
_UNSEEN_DRIFT = 0.025  # A few years of counts cannot tell steps this small from a steady level.
_PERIODS_AHEAD = np.array([1, 2.5, 5, 10])  # A typical period in each band of `BAND_STARTS`.
assert len(_PERIODS_AHEAD) == len(BAND_STARTS)


@dataclass(frozen=True)
class _Dynamics:
    """A law for the log level: the next is `persistence` times the last, plus a random step."""

    persistence: float
    step: float
    """The standard deviation of the usual step."""
    jumps: float
    """The chance that a step is a jump instead."""
    spread: float
    """The standard deviation of the first period's log level."""
    prior: float


_DYNAMICS = (
    _Dynamics(1, 0, 0, 0, _STEADY_PRIOR),
    *(_Dynamics(1, step, _JUMPS, 0.4, 0.08) for step in (0, 0.03, 0.08, 0.2)),
    *(
        _Dynamics(persistence, spread * math.sqrt(1 - persistence**2), 0, spread, 0.045)
        for persistence in (0.6, 0.85)
        for spread in (0.15, 0.4)
    ),
)


@dataclass(frozen=True)
class LevelEstimate:
    """What a series of counts says about the level."""

    levels: Floats
    """Each period's level given all counts, shape (periods,)."""
    forecasts: Floats
    """The level ahead given the counts up to each period's end, shape (periods, bands)."""
    steady: float
    """The probability that the level never left 1."""
    belief: Floats
    """The probability of each law and last level, shape (dynamics, noises, levels)."""
    evidence: float
    """The log probability of the counts, up to a constant that depends on them alone."""


def estimate_level(observed: Floats, expected: Floats) -> LevelEstimate:
    """Smooth and forecast the ratio of observed to expected departures.

    Args:
        observed: The departures in each period, oldest first, shape (periods,).
        expected: The departures expected at a level of 1. A period with none tells nothing.
    """
    transitions, logs = _transitions(), _log_likelihoods(observed, expected)
    peaks = logs.max(axis=(1, 2), keepdims=True)
    likelihoods, evidence = np.exp(np.maximum(logs - peaks, -100)), float(peaks.sum())
    # The axes of a belief are (dynamics, noises, levels), and it sums to 1 over all three.
    first = np.array([each.prior * _normal(np.zeros(1), each.spread)[0] for each in _DYNAMICS])
    belief, filtered = first[:, None, :], []
    for likelihood in likelihoods:
        belief = belief * likelihood
        evidence += math.log(belief.sum())
        filtered.append(belief / belief.sum())
        belief = filtered[-1] @ transitions

    later, levels = np.ones_like(belief), []
    for known, likelihood in zip(filtered[::-1], likelihoods[::-1], strict=True):
        smoothed = (known * later).sum(axis=(0, 1))
        levels.append(smoothed @ np.exp(_LOG_LEVELS) / smoothed.sum())
        later = (later * likelihood) @ transitions.transpose(0, 2, 1)
        later /= later.max()

    kept = np.array([each.persistence**_PERIODS_AHEAD for each in _DYNAMICS])
    ahead = np.exp(kept[:, None, :] * _LOG_LEVELS[:, None])
    forecasts = np.einsum("pdl,dlb->pb", np.sum(filtered, axis=2), ahead)
    last = filtered[-1]
    return LevelEstimate(np.array(levels[::-1]), forecasts, float(last[0].sum()), last, evidence)


def future_levels(
    belief: Floats, periods: int, draws: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw the levels of the coming periods, each path under a law drawn from the belief.

    Returns:
        The forecast level, shape (periods,), and the paths, shape (draws, periods).
    """
    picks = random.choice(belief.size, draws, p=belief.ravel() / belief.sum())
    laws, noises, levels = np.unravel_index(picks, belief.shape)
    persistence, step, jumps = np.array([(d.persistence, d.step, d.jumps) for d in _DYNAMICS]).T
    step = np.maximum(step, _UNSEEN_DRIFT)
    level, paths = _LOG_LEVELS[levels], []
    for _ in range(periods):
        usual = persistence[laws] * level + step[laws] * random.normal(size=draws)
        jumped = level + _LARGE * random.normal(size=draws)
        level = np.where(random.random(draws) < jumps[laws], jumped, usual)
        is_shock = random.random(draws) < _SHOCKS
        size = np.where(is_shock, _LARGE, np.take(_NOISES, noises)) ** -2.0
        paths.append(np.exp(level) * random.gamma(size, 1 / size))
    kept = persistence[:, None, None] ** np.arange(1, periods + 1)
    forecast = np.einsum("dl,dlp->p", belief.sum(axis=1), np.exp(kept * _LOG_LEVELS[:, None]))
    return forecast, np.transpose(paths)


def _normal(means: Floats, deviation: float) -> Floats:
    """Return a normal distribution on the grid for each mean, shape (means, levels)."""
    distances = (_LOG_LEVELS - means[:, None]) / max(deviation, 1e-3)
    density = np.exp(-0.5 * np.minimum(distances**2, 400))
    return np.asarray(density / density.sum(axis=1, keepdims=True))


@cache
def _transitions() -> Floats:
    """Return the chance of each next level, shape (dynamics, levels, next levels)."""
    return np.array(
        [
            (1 - each.jumps) * _normal(each.persistence * _LOG_LEVELS, each.step)
            + each.jumps * _normal(_LOG_LEVELS, _LARGE)
            for each in _DYNAMICS
        ]
    )


def _log_likelihoods(observed: Floats, expected: Floats) -> Floats:
    """Return each count's log-likelihood up to a constant, shape (periods, noises, levels)."""
    counts = np.where(expected > 0, observed, 0)[:, None]
    means = np.maximum(expected, 1e-12)[:, None] * np.exp(_LOG_LEVELS)

    def negative_binomial(noise: float) -> Floats:
        size = noise**-2
        constant = np.vectorize(math.lgamma)(counts + size) - math.lgamma(size)
        return np.asarray(
            constant + counts * np.log(means / (means + size)) - size * np.log1p(means / size)
        )

    usual = np.stack([negative_binomial(noise) for noise in _NOISES], axis=1)
    return np.asarray(np.logaddexp(usual, math.log(_SHOCKS) + negative_binomial(_LARGE)[:, None]))
