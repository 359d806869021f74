"""How the revenue of customers who stay has moved, through upgrades and downgrades."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from churncast.forecasting.history import History
from churncore.arrays import Floats, ratio
from churncore.execution.parallel import ordered_map

_MONTHS, _FEWEST_MONTHS, _FEWEST_STAYERS = 24, 3, 20
_ONE_OFF = 4  # standard deviations
_MANY, _MOST_OF_A_PRICE = 0.1, 1.6


@dataclass(frozen=True)
class Growth:
    """The monthly change in the log of the stayers' revenue."""

    mean: float = 0
    deviation: float = 0
    """Of one month's change."""
    months: int = 1
    """How many months the mean rests on."""
    skips_prices: bool = False
    """Whether a change for many customers at once was left out."""

    def factors(self, months: int) -> Floats:
        """Return the expected revenue over today's, for today and each month."""
        return np.asarray(np.exp(self.mean * np.arange(months + 1)))

    def errors(self, months: int, draws: int, random: np.random.Generator) -> Floats:
        """Draw the true `factors` over the expected ones, shape (draws, months + 1)."""
        steps = (
            random.normal(size=(draws, months)) + random.normal(size=(draws, 1)) / self.months**0.5
        )
        return np.asarray(np.exp(self.deviation * np.pad(steps.cumsum(axis=1), [(0, 0), (1, 0)])))


class _Month(NamedTuple):
    """The changes in revenue among the customers who stayed through one month."""

    revenue: float
    """All of theirs at its start."""
    changes: Floats
    """The amount for each customer whose revenue changed."""
    ratios: Floats
    """Their new revenue over the old."""


class PastGrowth:
    """The changes in the months before `now`, and `months_ago` more for earlier forecasts."""

    def __init__(self, history: History, now: float, month: float, months_ago: int) -> None:
        self._months: list[_Month | None] = []
        later = history.revenue(now) * history.weight
        count = _MONTHS + months_ago if history.has_changes else 0
        times = [now - (back + 1) * month for back in range(count)]
        for time, revenue in zip(times, ordered_map(history.revenue, times), strict=True):
            earlier = revenue * history.weight
            stayed = (history.start <= time) & (history.end > time + month)
            before, after, later = earlier[stayed], later[stayed], earlier
            moved = np.flatnonzero(before != after)
            ratios = ratio(after[moved], before[moved]).round(2)
            own = _Month(before.sum(), (after - before)[moved], ratios)
            self._months.append(own if len(before) >= _FEWEST_STAYERS and own.revenue else None)

    def known(self, months_ago: int = 0) -> Growth:
        """Return the growth as it was known then, without changes of price.

        Those show as a month that stands out. Yearly plans get them later, at their renewals, so
        the same ratios are left out of the other months too.
        """
        months = list(filter(None, self._months[months_ago : months_ago + _MONTHS]))
        if len(months) < _FEWEST_MONTHS:
            return Growth()
        rates = np.array([month.changes.sum() / month.revenue for month in months])
        chance = np.array([np.linalg.norm(month.changes) / month.revenue for month in months])
        distances = np.abs(rates - np.median(rates))
        stands_out = distances > _ONE_OFF * np.maximum(1.4826 * np.median(distances), chance)
        prices = [r for month in compress(months, stands_out) for r in _price_ratios(month)]
        rates = np.array(
            [
                m.changes[~np.isin(m.ratios, prices)].sum() / m.revenue
                for m in compress(months, ~stands_out)
            ]
        )
        return Growth(
            float(np.log1p(rates.mean())),
            float(rates.std(ddof=1)),
            len(rates),
            bool(stands_out.any()),
        )


def _price_ratios(month: _Month) -> list[float]:
    """List the modest ratios by which many customers' revenue changed."""
    ratios, counts = np.unique(month.ratios, return_counts=True)
    is_price = (
        (counts > _MANY * counts.sum())
        & (ratios < _MOST_OF_A_PRICE)
        & (ratios > 1 / _MOST_OF_A_PRICE)
    )
    return list(ratios[is_price])
