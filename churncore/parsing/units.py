"""Units of time, and their lengths in days."""

from datetime import date

import numpy as np

DAYS_IN = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 30.4375,
    "year": 365.25,
}


def days_in(unit: str) -> float | None:
    """The length in days of a unit such as `months`, or None if the unit is unknown."""
    return DAYS_IN.get(unit.lower().removesuffix("s"))


def months_after(days: date | np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the same day of later months, or their last if they are shorter, as `datetime64`."""
    start = np.asarray(days, "datetime64[D]")
    month = start.astype("datetime64[M]")
    first, following = (
        (month + (counts + n).astype("timedelta64[M]")).astype("datetime64[D]") for n in (0, 1)
    )
    return np.asarray(np.minimum(first + (start - month), following - np.timedelta64(1, "D")))
