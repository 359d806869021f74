"""What the training split shows of each feature. The model's encoding is built from this."""

from churncore.schema import Stored


class NumberStatistics(Stored):
    """The spread of a number."""

    quantiles: list[float]
    """At evenly spaced levels, from the least value to the greatest."""
    mean: float
    """Like `deviation`, with the outer hundredths pulled in, so that an outlier has no say."""
    deviation: float
    missing: float
    """The share of rows with no value."""


class Statistics(Stored):
    """Statistics by feature key."""

    numbers: dict[str, NumberStatistics]
    categories: dict[str, dict[str, int]]
    """The values that are kept, commonest first, with their counts. A missing value is ``""``."""
