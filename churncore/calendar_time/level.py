"""The calendar level, as a model's manifest stores it."""

from datetime import date

import numpy as np

from churncore.arrays import Floats
from churncore.calendar_time.season import Season
from churncore.outcomes.schema import Stored
from churncore.survival.curves import RateFactors

BAND_STARTS = (0, 1, 3, 6)
"""A forecast has one level for each band of time ahead. These are their starts, in periods."""
_NEARLY_EQUAL = 1.02


class CalendarLevel(Stored):
    """The factor by which everyone's hazard rate differed from its average, period by period.

    The lists by period start with the oldest, and the last period ends on `as_of`.
    """

    as_of: date | None
    """The last day of the training outcomes, or None if the data has no dates."""
    period: float
    """The length of a period, in the model's unit of time."""
    observed: list[float]
    """The departures in each period, in the sample that the level was fitted on."""
    expected: list[float]
    """The departures that the model expects in each period at a level of 1."""
    levels: list[float]
    """Each period's level, estimated from all periods."""
    season: Season | None = None
    """The yearly wave, if the evidence favours one. `levels` include it, and `forecasts` do not."""
    forecasts: list[list[float]] = []
    """The level in each band of `BAND_STARTS`, as forecast at the end of each period.

    A forecast uses no later period's count. The list is empty if the level was steady.
    """
    interval_factors: list[float] = []
    """For each interval of the grid, the factor that brings the network's rate to a level of 1.

    Long tenures were seen only lately, so the network has learnt them at the recent level.
    """

    @property
    def has_moved(self) -> bool:
        """Whether the evidence favours a moving level. If not, no prediction is changed."""
        return bool(self.forecasts)

    def remark(self) -> str:
        """Tell the user what today's risks assume, if `has_moved`."""
        level = self.known_at(0).factors[0]
        text = (
            f"Churn has moved for everyone, so today's risks assume {level:.2f} times its average."
        )
        if self.season:
            text += " Part of that is a yearly season, which later dates follow."
        if self.forecasts[-1][0] < 1 and self.as_of and level < 1:
            text += " If the latest departures are merely not yet recorded, set an earlier as_of."
        return text

    def known_at(self, ago: Floats | float) -> RateFactors:
        """Return the forecast that could be made some time before `as_of`, if `has_moved`.

        Args:
            ago: How long before, as a scalar or with the shape (customers,). A moment after `as_of`
                gets the latest forecast, in its own season. NaN gets 1.
        """
        forecasts = np.vstack([np.ones(len(BAND_STARTS)), self.forecasts])
        # Records hold float32, and a moment at a period's end must still count as that.
        periods_back = np.ceil(np.maximum(ago, 0) / self.period - 1e-4)
        factors = forecasts[np.fmax(len(self.forecasts) - periods_back, 0).astype(int)].T
        if self.season:
            edges = np.add.outer([*BAND_STARTS, self.season.year], -np.asarray(ago) / self.period)
            factors = factors * np.nan_to_num(self.season.mean(edges[:-1], edges[1:]), nan=1)
        if factors.ndim == 1 and factors.max() < _NEARLY_EQUAL * factors.min():
            return RateFactors([0], factors[:1])  # One band is several times as quick to read.
        return RateFactors([start * self.period for start in BAND_STARTS], factors)
