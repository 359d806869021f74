"""Billing periods, such as `year` or `3 months`, by which an invoice's amount becomes monthly."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.config import Forecast
from churncore.errors import ChurncastError
from churncore.io.tables.parts import Part, Rows
from churncore.parsing.text import as_category, as_text, name_words
from churncore.parsing.units import DAYS_IN

_PERIOD = re.compile(
    r"(?:(?:every|per|billed) )?(?P<count>\d+|one|two|three|six|half|semi)? ?"
    r"(?P<unit>day|dai|week|month|quarter|year|annual)(?:s|ly)?(?: to month)?"
)
_COUNTS = {"one": 1, "two": 2, "three": 3, "six": 6, "half": 0.5, "semi": 0.5}
_DAY = 1 / DAYS_IN["month"]
# "daily" is "dai" and "ly".
_MONTHS_IN = {"day": _DAY, "dai": _DAY, "week": 7 * _DAY, "month": 1, "quarter": 3}
_MONTHS_IN |= {"year": 12, "annual": 12}
_NAMES_A_MONTH = r"\b(mrr|month(ly)?)\b"
_NAMES_A_YEAR = r"\b(arr|acv|annual|year(ly)?)\b"
_NAMES_A_BILLING_PERIOD = r"\b(billing|interval|cycle|frequency)\b"
_MOST_PERIODS = 30
_FEWEST_ROWS = 10


def months_in(period: str) -> float:
    """Return the length of a period such as `Quarterly` or `2 years`, or NaN if it is none."""
    if not (found := _PERIOD.fullmatch(re.sub(r"[\s_-]+", " ", period.strip().lower()))):
        return np.nan
    count = found["count"] or "1"
    return float(_COUNTS.get(count) or count) * _MONTHS_IN[found["unit"]] or np.nan


def months_by_row(cells: pa.Array) -> Floats:
    """Return `months_in` for each cell. A bare number counts months."""
    coded = as_category(cells)
    texts = coded.dictionary.to_pylist()
    months = [months_in(f"{text} months" if text.isdecimal() else text) for text in texts]
    return np.asarray(np.take(months, coded.indices.to_numpy()), float)


def typical_amounts(batches: Iterable[tuple[Floats, Floats]]) -> dict[float, float]:
    """Return the geometric mean of the positive amounts, by their billing period in months.

    Args:
        batches: Each has some rows' periods, from `months_by_row`, and their amounts.
    """
    sums = defaultdict[float, Floats](lambda: np.zeros(2))
    for months, amounts in batches:
        for period in np.unique(months[months > 0]).tolist():
            own = amounts[(months == period) & (amounts > 0)]
            sums[period] += np.log(own).sum(), len(own)
    return {
        period: float(np.exp(total / count))
        for period, (total, count) in sorted(sums.items())
        if count >= _FEWEST_ROWS
    }


def refuse_other_periods(
    settings: Forecast, parts: list[Part], read: Callable[[Rows], Floats]
) -> None:
    """Stop if the amounts seem to be yearly, or those of invoices for several periods.

    Args:
        settings: Name the columns of revenue.
        parts: The table.
        read: Returns the amount in each of some rows.
    """
    first, names = parts[0], settings.columns
    words, name = name_words(" ".join(names)), " * ".join(names)
    if re.search(_NAMES_A_MONTH, words):
        return
    cure = "If it is a monthly amount, set forecast.revenue_per: month."
    if re.search(_NAMES_A_YEAR, words) and len(names) == len(settings.revenue or ()):
        raise ChurncastError(
            f"{first.file}: {name!r} is named like a yearly amount, and the forecast is by "
            f"month.\nSet forecast.revenue_per: year. {cure}"
        )
    for column in _period_columns(first):
        batches = (rows.kept() for part in parts for rows in part.read([column, *names]))
        amounts = typical_amounts(
            (months_by_row(rows.cells[column]), read(rows)) for rows in batches
        )
        shortest, longest = min(amounts, default=1), max(amounts, default=1)
        if shortest == longest:
            is_doubtful = longest != 1 and bool(
                re.search(_NAMES_A_BILLING_PERIOD, name_words(column))
            )
        else:  # Is their ratio nearer to that of the periods than to 1?
            is_doubtful = amounts[longest] / amounts[shortest] > (longest / shortest) ** 0.5
        if is_doubtful:
            raise ChurncastError(
                f"{first.file}: {name!r} seems to be the amount for each billing period in "
                f"{column!r}, so its sum would not be a month's revenue.\n"
                f"Set forecast.revenue_per: {column}. {cure}"
            )


def _period_columns(part: Part) -> list[str]:
    """List the columns whose first rows hold periods in words, such as `monthly` and `yearly`."""
    texts = [name for name in part.schema.names if part.holds_text(name)]
    if not texts or (rows := next(part.read(texts), None)) is None:
        return []
    values = {name: pc.unique(as_text(rows.cells[name])) for name in texts}
    return [
        name
        for name in texts
        if len(values[name]) <= _MOST_PERIODS
        and any(months_in(text) > 0 for text in values[name].to_pylist())
    ]
