"""From each customer's monthly hazards to totals with a 90% band.

The band is simulated. Each draw has its own path of the calendar level, its own error of the model,
and the chance of who happens to leave.
"""

from dataclasses import dataclass

import numpy as np

from churncast.forecasting.growth import Growth
from churncast.forecasting.results import Band, Projection
from churncore.arrays import Bools, Floats, ratio

_SAMPLE, _BAND = 400, (0.05, 0.95)
# The log of a rate that rests on n departures is uncertain by 1 / sqrt(n). Today's customers are
# older than those who left, so fewer of the departures speak for them.
_MODEL_ERROR = 1.5
_ERROR_PAST_THE_DATA = 0.2


@dataclass(frozen=True)
class Survivors:
    """Some customers who are there at the start. A row may stand for several."""

    staying: Floats
    """The probability of still being there today and after each month, (months + 1, rows)."""
    weight: Floats
    revenue: Floats | None
    """For one of the row's customers."""

    def where(self, rows: Bools) -> Survivors:
        """Return the rows where the mask `rows` is true."""
        revenue = None if self.revenue is None else self.revenue[rows]
        # Unlike indexing, `compress` keeps each month contiguous in memory, so sums stay quick.
        return Survivors(self.staying.compress(rows, axis=1), self.weight[rows], revenue)

    def total(self, each: Floats | float = 1) -> Floats:
        """Sum a figure over those who are expected to remain, for today and each month."""
        weights = self.weight * each
        return np.array([month.astype(float) @ weights for month in self.staying])


@dataclass(frozen=True)
class Uncertainty:
    """What a band is drawn from."""

    level_errors: Floats
    """As in `LevelOutlook`."""
    events: float
    """How many departures the model has learnt these customers' risks from."""
    extrapolated: Floats
    """The share of the customers who are past the data in each month, shape (months,)."""
    growth: Growth


def project(survivors: Survivors, uncertainty: Uncertainty) -> Projection:
    """Sum customers and revenue for today and each month, with their bands."""
    random, (draws, months) = np.random.default_rng(0), uncertainty.level_errors.shape
    errors = random.normal(size=(2, draws, 1))
    logs = errors[0] * _MODEL_ERROR / np.sqrt(max(uncertainty.events, 1))
    logs = logs + errors[1] * _ERROR_PAST_THE_DATA * uncertainty.extrapolated
    factors, chance = uncertainty.level_errors * np.exp(logs), random.normal(size=(draws, 1))

    def band(each: Floats, growth: Floats, growth_errors: Floats | float) -> Band:
        mean = survivors.total(each)
        simulated = _simulated(survivors, each, mean, factors, chance) * growth * growth_errors
        low, high = np.quantile(simulated, _BAND, axis=0)
        mean = mean * growth
        return Band(
            mean=mean.tolist(),
            low=np.minimum(low, mean).tolist(),
            high=np.maximum(high, mean).tolist(),
        )

    customers, growth = band(np.ones(len(survivors.weight)), np.ones(1), 1), uncertainty.growth
    if survivors.revenue is None:
        return Projection(customers=customers, revenue=None)
    revenue = band(survivors.revenue, growth.factors(months), growth.errors(months, draws, random))
    return Projection(customers=customers, revenue=revenue)


def _simulated(
    survivors: Survivors, each: Floats, mean: Floats, factors: Floats, chance: Floats
) -> Floats:
    """Draw a total for today and each month, shape (draws, months + 1).

    A sample of the customers shows by what share each draw changes the losses. Scheduled ends are
    the same in every draw.
    """
    amounts = survivors.weight * each
    certain = np.array([amounts[month == 0].sum() for month in survivors.staying])
    squares = amounts * each
    variance = np.array(
        [(month * (1 - month)).astype(float) @ squares for month in survivors.staying]
    )
    # The sample is drawn in proportion to the amounts, so each of its rows counts the same.
    marks = (np.arange(_SAMPLE) + 0.5) / _SAMPLE * amounts.sum()
    staying = survivors.staying[
        :, np.searchsorted(np.cumsum(amounts), marks).clip(max=len(amounts) - 1)
    ]
    hazards = -np.diff(np.log(np.maximum(staying, 1e-30)), axis=0)
    cumulative = np.zeros((len(factors), _SAMPLE), np.float32)
    scales = np.ones((len(factors), len(mean)))
    for month, hazard in enumerate(hazards, 1):
        cumulative += np.outer(factors[:, month - 1], hazard)
        uncertain = staying[month] > 0
        lost = -np.expm1(-cumulative) @ uncertain.astype(np.float32)
        scales[:, month] = np.nan_to_num(ratio(lost, (1 - staying[month]) @ uncertain), nan=1)
    most = mean[0] - certain
    simulated = most - (most - mean) * scales + chance * np.sqrt(variance * scales)
    return np.asarray(simulated.clip(0, np.maximum(most, 0)))
