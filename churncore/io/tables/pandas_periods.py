"""Reading pandas' `Period` columns as the dates on which their periods start.

Arrow and Parquet store a period as a count from 1970, which would pass for a plain number. Its
frequency, such as `M` or `Q-DEC`, stands in the column's extension type.
"""

import json
import string

import numpy as np
import pyarrow as pa

from churncore.arrays import Ints

_EXTENSION = "pandas.period"
# A frequency's suffix names the month on which its years end, or the day on which its weeks do.
# A month's index is how many months before December it lies.
_MONTHS = ("DEC", "NOV", "OCT", "SEP", "AUG", "JUL", "JUN", "MAY", "APR", "MAR", "FEB", "JAN")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# A, H, T, S, L, U and N are the names that pandas wrote before version 2.2.
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_START_OF_WEEK_ZERO = -10  # in days since 1970, for weeks that end on Sunday


def schema_with_dates(schema: pa.Schema) -> pa.Schema:
    """Return the schema of what `with_dates` makes of a table."""
    for index, frequency in _frequencies(schema).items():
        dates = _start_dates(pa.array([], pa.int64()), frequency)
        schema = schema.set(index, pa.field(schema.names[index], dates.type))
    return schema


def with_dates[T: (pa.Table, pa.RecordBatch)](table: T) -> T:
    """Replace each column of periods with their first days, or with times for those under a day."""
    for index, frequency in _frequencies(table.schema).items():
        dates = _start_dates(table[index].cast(pa.int64()), frequency)
        table = table.set_column(index, table.schema.names[index], dates)
    return table


def _frequencies(schema: pa.Schema) -> dict[int, str]:
    """Return the frequency of each column of periods, by the column's index."""
    found = {}
    for index, field in enumerate(schema):
        # Arrow knows the type only in a process in which pandas has registered it.
        if getattr(field.type, "extension_name", None) == _EXTENSION:
            found[index] = field.type.freq
        elif (field.metadata or {}).get(b"ARROW:extension:name") == _EXTENSION.encode():
            found[index] = json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    return found


def _start_dates(counts: pa.Array, frequency: str) -> pa.Array:
    # Periods of `2M` are still counted in single months.
    unit, _, ending = frequency.lstrip(string.digits).partition("-")
    starts = _starts(np.asarray(counts.fill_null(0)), unit, ending)
    return pa.array(starts, mask=np.asarray(counts.is_null()))


def _starts(counts: Ints, unit: str, ending: str) -> np.ndarray:
    if unit in _MONTHS_IN:
        months = counts * _MONTHS_IN[unit] - _MONTHS.index(ending or "DEC")
        return months.astype("datetime64[M]").astype("datetime64[D]")
    if unit == "W":
        days = 7 * counts + _START_OF_WEEK_ZERO + _WEEKDAYS.index(ending)
        return days.astype("datetime64[D]")
    if unit == "B":
        return np.asarray(np.busday_offset(np.datetime64("1970-01-01"), counts))
    times = counts.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")
    return times if unit == "D" else times.astype("datetime64[us]")
