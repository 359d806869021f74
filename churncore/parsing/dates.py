"""Parsing dates, in the many ways that people write them, into days since 1970.

A date is taken as written: time zones are not converted.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.errors import ChurncastError
from churncore.parsing.text import MISSING_WORDS, Parsed, as_text, parse_distinct

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*"
_TIME = r"[T ,]+\d{1,2}:\d\d.*$"
DATE_PATTERN = (
    rf"^(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}"
    rf"|{_MONTH}[. ]+\d\d?[, ]+\d{{4}}|{_MONTH}[-/ ]\d\d(?:\d\d)?|\d{{4}}-\d\d)(?:$|{_TIME})"
)
_UNAMBIGUOUS = (
    "%Y %m %d",
    "%d %b %Y",
    "%d %b %y",
    "%d%b%Y",
    "%b %d %Y",
    "%Y %b %d",
    "%Y %m",
    "%b %Y",
    "%b %y",
    "%m %Y",
)
_NO_DATE = {*MISSING_WORDS, "no", "active", "current", "ongoing", "present", "open"}
_ZEROS = r"-1(\.0)?|0[-0/.]*"
_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def day_of(value: date) -> int:
    """Convert a date to days since 1970."""
    return (value - _EPOCH).days


def date_of(day: float) -> date:
    """Convert days since 1970 to a date."""
    return _EPOCH + timedelta(days=day)


def without_time(column: pa.Array) -> pa.Array:
    """Drop the time of day from each cell, which leaves few distinct cells to parse."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.cast(pa.date32(), safe=False)
    text = as_text(column)
    timed = b":" in text.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(text, _TIME, "") if timed else text


def without_placeholders(column: pa.Array, no_date: Sequence[str]) -> pa.Array:
    """Empty the cells that `data.no_date` lists, whatever their case and their time of day."""
    if not no_date:
        return column
    cells, listed = (
        pc.utf8_lower(as_text(without_time(texts))) for texts in (column, pa.array(no_date))
    )
    return pc.if_else(pc.is_in(cells, listed), "", cells)


def hours_of(column: pa.Array) -> Floats:
    """Return each cell's hour of the day (0 to 23) as written, or NaN if it has no time."""
    if pa.types.is_timestamp(column.type):
        return np.asarray(pc.hour(column).to_numpy(zero_copy_only=False), float)
    found = pc.extract_regex(as_text(column), r"[T ](?P<hour>\d\d?):\d\d[\d:. ]*(?P<half>[aApP]?)")
    hours = np.asarray(pc.struct_field(found, "hour").cast(pa.float64()))
    half = np.asarray(pc.utf8_lower(found.field("half")))
    return np.where(half == "", hours, hours % 12 + 12 * (half == "p"))


def parse_dates(column: pa.Array, date_format: str | None) -> Parsed:
    """Parse a column of any type into days since 1970, reading each cell as `parse_day` does."""
    return parse_distinct(without_time(column), lambda text: parse_day(text, date_format))


@lru_cache(maxsize=1 << 17)
def parse_day(text: str, date_format: str | None) -> float | None:
    """Parse one date.

    Args:
        text: The cell's trimmed text, without a time of day.
        date_format: A `strptime` format to try first. Without one, a date such as `03/04/2021`,
            which needs an order of day and month, is unreadable.

    Returns:
        Days since 1970; NaN for a placeholder that means "no date", such as `No` or the year 9999;
        or None if the text is unreadable.
    """
    if text.casefold() in _NO_DATE or re.fullmatch(_ZEROS, text):
        return math.nan
    if (found := _date(text, date_format)) is None:
        return None
    # The first day of 1970 is a 0 that has been through a date type.
    return day_of(found) if 1900 < found.year < 2099 and found != _EPOCH else math.nan


def date_format_of(
    file: str, texts: Mapping[str, Collection[str]], expected: str | None = None
) -> str | None:
    """Infer the order of day, month and year that all of a table's date columns share.

    Args:
        file: The file's name, for the error message.
        texts: The distinct cells of each date column, by column name.
        expected: The format to prefer if it fits all the dates, such as the one used in training.

    Returns:
        A `strptime` format, or None if no date needs one.

    Raises:
        ChurncastError: The dates fit several orders that disagree, or no single order fits all.
    """
    unresolved = {
        text: name for name in reversed(list(texts)) for text in sorted(texts[name])
        if parse_day(text, None) is None
    }  # fmt: skip
    orders = dict.fromkeys(filter(None, (DAY_FIRST, MONTH_FIRST, YEAR_FIRST, expected)))
    days = {order: {text: parse_day(text, order) for text in unresolved} for order in orders}
    readable = [
        text for text in unresolved if any(days[order][text] is not None for order in orders)
    ]
    if not readable:
        return None
    fitting = [order for order in orders if None not in map(days[order].get, readable)]
    if YEAR_FIRST in fitting and len(fitting) > 1:
        # Days read as years spread the dates over decades, so the tight reading is the true one.
        spans = {order: _span(days[order].values()) for order in fitting}
        tight = (
            spans[YEAR_FIRST] < min(spans[order] for order in fitting if order != YEAR_FIRST) / 2
        )
        fitting = [order for order in fitting if (order == YEAR_FIRST) == tight]
    differing = [
        text for text in readable if len({str(days[order][text]) for order in fitting}) > 1
    ]
    if expected in fitting:
        return expected
    if fitting and not differing:
        return fitting[0]

    if differing:
        problem = f"{unresolved[differing[-1]]!r} could be day-first or month-first"
        problem += f" (for example {differing[-1]})"
    else:
        first, second = (
            next(text for text in readable if days[order][text] is None)
            for order in (MONTH_FIRST, DAY_FIRST)
        )
        problem = f"{unresolved[first]!r} mixes day-first and month-first dates ({first}, {second})"
    raise ChurncastError(
        f"{file}: {problem}.\n"
        f'Set data.date_format (or --date-format) to "{DAY_FIRST}" or "{MONTH_FIRST}".'
    )


def _span(days: Collection[float | None]) -> float:
    """Return the number of days from the earliest to the latest of the valid dates."""
    known = [day for day in days if day is not None and not math.isnan(day)]
    return max(known, default=0) - min(known, default=0)


def _date(text: str, date_format: str | None) -> date | None:
    """Parse a written date, a spreadsheet serial number or a Unix timestamp. None if it fails."""
    if not date_format and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    if re.fullmatch(r"[1-7]\d{4}([.,]\d+)?|2958465", text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(re.split("[.,]", text)[0]))
    text = re.sub(rf"^{_WEEKDAY}[, ]+|(?<=^\d{{8}})\.0$", "", text)
    text = re.sub(r"^((?:19|20)\d\d)(0[1-9]|1[0-2])$", r"\1-\2", text)
    if stamp := re.fullmatch(r"(9\d{8}|[12]\d{9})(\d{3})?(\.0)?", text):
        return date_of(int(stamp[1]) // 86_400)  # seconds or milliseconds since 1970
    words = _spaced(re.sub(rf"{_MONTH}|(?<=\d)(st|nd|rd|th)\b", _month_only, text))
    for pattern in (*_patterns(date_format), *_UNAMBIGUOUS):
        with suppress(ValueError, re.error):
            return datetime.strptime(words, pattern).date()
    with suppress(ValueError):
        return date.fromisoformat(text) if re.fullmatch(r"\d{8}", text) else None
    return None


def _month_only(match: re.Match[str]) -> str:
    """Shorten a matched month name to three letters, and drop a matched ordinal suffix (`th`)."""
    return match[0][:3] if len(match[0]) > 2 else ""


def _patterns(date_format: str | None) -> tuple[str, ...]:
    """Return the `strptime` patterns to try for a format, without its time of day.

    Two-digit and four-digit years are both accepted, unless the year comes first.
    """
    if date_format is None:
        return ()
    pattern = _spaced(re.sub(r"[T ]*%[HIT].*", "", date_format)).replace("%B", "%b")
    if pattern.startswith(("%y", "%Y")):
        return (pattern,)
    return pattern.replace("%y", "%Y"), pattern.replace("%Y", "%y")


def _spaced(text: str) -> str:
    return re.sub(r"[-/.,\s]+", " ", text).strip()
