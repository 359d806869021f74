"""Dates as people write them, as days since 1970. A date counts as written, whatever its zone."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.errors import ChurncastError
from churncore.values.text import MISSING_WORDS, Parsed, as_text, parse_distinct

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_WEEKDAY = "(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*"
_TIME = r"[T ,]+\d{1,2}:\d\d.*$"
DATE_PATTERN = (
    rf"^(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}"
    rf"|{_MONTH}[. ]+\d\d?[, ]+\d{{4}})(?:$|{_TIME})"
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
    "%m %Y",
)
_NO_DATE = {*MISSING_WORDS, "no", "active", "current", "ongoing", "present", "open", "0000-00-00"}
_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def day_of(value: date) -> int:
    """Days since 1970."""
    return (value - _EPOCH).days


def date_of(day: float) -> date:
    """The date that is this many days since 1970."""
    return _EPOCH + timedelta(days=day)


def without_time(column: pa.Array) -> pa.Array:
    """The column without times of day, so that few distinct cells are left."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.cast(pa.date32(), safe=False)
    text = as_text(column)
    timed = b":" in text.buffers()[2].to_pybytes()
    return pc.replace_substring_regex(text, _TIME, "") if timed else text


def hours_of(column: pa.Array) -> Floats:
    """Each cell's hour of the day as written, or NaN where it has none."""
    if pa.types.is_timestamp(column.type):
        return np.asarray(pc.hour(column).to_numpy(zero_copy_only=False), float)
    found = pc.extract_regex(as_text(column), r"[T ](?P<hour>\d\d?):\d\d[\d:. ]*(?P<half>[aApP]?)")
    hours = np.asarray(pc.struct_field(found, "hour").cast(pa.float64()))
    half = np.asarray(pc.utf8_lower(found.field("half")))
    return np.where(half == "", hours, hours % 12 + 12 * (half == "p"))


def parse_dates(column: pa.Array, date_format: str | None) -> Parsed:
    """The column as days since 1970."""
    return parse_distinct(without_time(column), lambda text: parse_day(text, date_format))


@lru_cache(maxsize=1 << 17)
def parse_day(text: str, date_format: str | None) -> float | None:
    """Days since 1970; NaN for a stand-in for no date, such as `No` or the year 9999; else None."""
    if text.casefold() in _NO_DATE:
        return math.nan
    if (found := _date(text, date_format)) is None:
        return None
    return day_of(found) if 1900 < found.year < 2099 else math.nan


def date_format_of(
    file: str, texts: Mapping[str, Collection[str]], expected: str | None = None
) -> str | None:
    """The order of day and month in all these columns together, or None if it never matters.

    `expected` decides where the dates themselves do not.
    """
    open_texts = {
        text: name for name in reversed(list(texts)) for text in sorted(texts[name])
        if parse_day(text, None) is None
    }  # fmt: skip
    orders = dict.fromkeys(filter(None, (DAY_FIRST, MONTH_FIRST, YEAR_FIRST, expected)))
    days = {order: {text: parse_day(text, order) for text in open_texts} for order in orders}
    readable = [text for text in open_texts if any(days[o][text] is not None for o in orders)]
    if not readable:
        return None
    fitting = [order for order in orders if None not in map(days[order].get, readable)]
    if YEAR_FIRST in fitting and len(fitting) > 1:
        # Days read as years spread the dates over decades, so the tight reading is the true one.
        spans = {order: _span(days[order].values()) for order in fitting}
        tight = spans[YEAR_FIRST] < min(spans[o] for o in fitting if o != YEAR_FIRST) / 2
        fitting = [order for order in fitting if (order == YEAR_FIRST) == tight]
    differing = [text for text in readable if len({str(days[o][text]) for o in fitting}) > 1]
    if expected in fitting:
        return expected
    if fitting and not differing:
        return fitting[0]

    if differing:
        fault = f"{open_texts[differing[-1]]!r} could be day-first or month-first"
        fault += f" (for example {differing[-1]})"
    else:
        first, second = (
            next(text for text in readable if days[order][text] is None)
            for order in (MONTH_FIRST, DAY_FIRST)
        )
        fault = f"{open_texts[first]!r} mixes day-first and month-first dates ({first}, {second})"
    raise ChurncastError(
        f"{file}: {fault}.\n"
        f'Set data.date_format (or --date-format) to "{DAY_FIRST}" or "{MONTH_FIRST}".'
    )


def _span(days: Collection[float | None]) -> float:
    known = [day for day in days if day is not None and not math.isnan(day)]
    return max(known, default=0) - min(known, default=0)


def _date(text: str, date_format: str | None) -> date | None:
    if not date_format and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    if re.fullmatch(r"[1-7]\d{4}([.,]\d+)?|2958465", text):
        return _SPREADSHEET_EPOCH + timedelta(days=int(re.split("[.,]", text)[0]))
    text = re.sub(rf"^{_WEEKDAY}[, ]+|(?<=^\d{{8}})\.0$", "", text)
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
    """A month's name in three letters, and nothing for an ordinal's ending."""
    return match[0][:3] if len(match[0]) > 2 else ""


def _patterns(date_format: str | None) -> tuple[str, ...]:
    """A format's date part, with a year of either length unless the year comes first."""
    if date_format is None:
        return ()
    pattern = _spaced(re.sub(r"[T ]*%[HIT].*", "", date_format)).replace("%B", "%b")
    if pattern.startswith(("%y", "%Y")):
        return (pattern,)
    return pattern.replace("%y", "%Y"), pattern.replace("%Y", "%y")


def _spaced(text: str) -> str:
    return re.sub(r"[-/.,\s]+", " ", text).strip()
