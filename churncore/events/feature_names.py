"""The names of the features that are built from a table of events.

Each template takes the name of a series of events or of a column, and some also take a window.
"""

RATE, CHANGE = "{}: rate over {:g}", "{}: change over {:g}"
SINCE_THE_LAST = "{}: time since the last"

LATEST, LATEST_LESS_MEAN = "{}, latest", "{}, latest less the mean"
SUM, MEAN = "{}, sum over {:g}", "{}, mean over {:g}"

NUMBER_AWAITED, IS_AWAITED = "{}, number awaited", "{}, is awaited"
AWAITED_FOR, MEAN_DELAY = "{}, awaited for", "{}, mean delay"


def series_name(table: str, column: str | None = None, value: str | None = None) -> str:
    """Name all of a table's events, or those that have one value in a column."""
    return table if column is None else f"{table} with {column} = {value}"


def column_name(series: str, column: str) -> str:
    """Name a column of numbers, or of second dates, within a series of events."""
    return f"{series}: {column}"
