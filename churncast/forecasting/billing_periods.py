"""Billing periods, such as `year` or `3 months`, by which an invoice's amount becomes monthly."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.parsing.text import as_category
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
