"""Units of time, and their lengths in days."""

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
