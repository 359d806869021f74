"""The months of a forecast, as dates and as times in the model's unit."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from churncore.arrays import Floats
from churncore.errors import ChurncastError
from churncore.outcomes.schema import Schema
from churncore.parsing.units import DAYS_IN, days_in, months_after


@dataclass(frozen=True)
class Months:
    """Today and the ends of the coming months."""

    length: float
    """The mean length of a month, in the model's unit."""
    times: Floats
    """How far ahead each month ends, starting with 0 for today, shape (months + 1,)."""
    dates: list[date] | None
    """The same as dates, if the data has any."""

    @classmethod
    def ahead(cls, schema: Schema, count: int) -> Months:
        """Return `count` calendar months from a table's as-of date."""
        length = month_length(schema)
        if schema.as_of is None or (timeline := schema.churn.timeline()) is None:
            return cls(length, length * np.arange(count + 1), None)
        if length == 1:
            # A table that flags its leavers already tells who stays into the next period.
            dates = months_after(schema.as_of, np.arange(count + 1) + timeline.lag)
            return cls(1, np.arange(count + 1.0), dates.tolist())
        dates = months_after(
            schema.date_before(-timeline.lag) or schema.as_of, np.arange(count + 1)
        )
        days = (dates - dates[0]).astype(float)
        return cls(length, np.round(days * length / DAYS_IN["month"], 6), dates.tolist())

    def __len__(self) -> int:
        return len(self.times) - 1


def month_length(schema: Schema) -> float:
    """Return a month in the model's unit of time, or raise if that unit is unknown."""
    if (days := days_in(schema.columns.unit)) is None:
        raise ChurncastError(
            "A forecast is by month, so it must know the unit of the durations. Set "
            "data.durations.unit, for example to `days` or `months`, and run again."
        )
    return DAYS_IN["month"] / days
