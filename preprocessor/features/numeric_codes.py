"""Detects whole numbers that are codes and not quantities, such as postcodes and store numbers."""

import re

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.parsing.text import name_words
from preprocessor.features.churn_rates import Exposure

_NAMES_A_CODE = r"\b(code|(zip|post|postal|pin)code|zip|plz|postleitzahl|cep|naics|sic|mcc|fips)$"
_FEWEST_VALUES, _FEWEST_ROWS_OF_A_VALUE = 10, 4
_MOST_OF_ONE_VALUE = 0.25
_MIN_Z_SCORE = 5.0  # a ratio of a sum to its standard error


def is_named_as_a_code(name: str) -> bool:
    """Return whether a column's name says that it holds a postcode or a similar code."""
    words = name_words(name)
    return bool(re.search(_NAMES_A_CODE, words)) and not re.search(
        r"\b(of|per|in|by|distinct|mean)\b", words
    )


def acts_as_a_code(values: Floats, exposure: Exposure, halves: Bools) -> bool:
    """Return whether a numeric column's values differ in churn with no regard to their order.

    A quantity's effect is smooth, so neighbouring values are alike. Each value's excess of events
    is measured on two halves of the customers. For a code, the halves agree about each value far
    more than they do about its neighbours.

    Args:
        values: The column, with NaN for missing values, shape (rows,).
        exposure: The same rows' time at risk and outcomes.
        halves: A mask of the rows of half of the customers.
    """
    known = ~np.isnan(values)
    distinct, groups = np.unique(values[known], return_inverse=True)
    if not _FEWEST_VALUES <= len(distinct) <= known.sum() / _FEWEST_ROWS_OF_A_VALUE:
        return False
    if _looks_like_a_quantity(distinct, np.bincount(groups)):
        return False
    expected = exposure.expected(np.ones(len(values)))[known]
    churned, halves = exposure.churned[known], halves[known]
    first, second = (
        _excess(groups[side], churned[side], expected[side], len(distinct))
        for side in (halves, ~halves)
    )
    with_itself = first * second
    with_the_next = (first[:-1] * second[1:] + first[1:] * second[:-1]) / 2
    lead = with_itself.sum() - with_the_next.sum()
    error = np.sqrt(1.5 * len(distinct)) * max((first - second).var() / 2, 0.8)
    return bool(lead > _MIN_Z_SCORE * error and with_the_next.sum() < with_itself.sum() / 2)


def _looks_like_a_quantity(distinct: Floats, rows: Ints) -> bool:
    """Return whether values are negative, fractional, dominated by one, or thin out like counts."""
    if distinct[0] < 0 or (distinct != np.round(distinct)).any():
        return True
    lower, upper = np.array_split(rows, 2)
    thins_out = distinct[0] == 0 and lower.mean() > 2 * upper.mean()
    return bool(thins_out or rows.max() > _MOST_OF_ONE_VALUE * rows.sum())


def _excess(groups: Ints, churned: Bools, expected: Floats, size: int) -> Floats:
    """Return each group's observed less expected events, as a z-score clipped against outliers."""
    observed, predicted = (np.bincount(groups, terms, size) for terms in (churned, expected))
    return np.asarray(np.clip((observed - predicted) / np.sqrt(predicted + 1), -4, 4))
