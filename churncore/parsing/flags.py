"""Parsing the yes/no columns that say whether a customer has left."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.errors import ChurncastError
from churncore.parsing.dates import without_time
from churncore.parsing.text import MISSING_WORDS, Parsed, name_words, parse_distinct

YES = ("1", "1.0", "1,0", "true", "t", "yes", "y")
NO = ("0", "0.0", "0,0", "false", "f", "no", "n")
_BOOLEANS = {"true": 1, "false": 0}
STAYING_NAMES = (
    r"^((is|was|still|right|currently) )*(censor(ed|ing)?|active|retained|current|alive|stayed"
    r"|survived|subscribed|ongoing|renewed|here|live|kept|stays?|staying|remain(s|ed|ing)?"
    r"|(a )?(customer|member|subscriber)|employed|enrolled|paying"
    r"|not (churned|cancell?ed|left))( flag| ind| indicator)?$"
)
"""Matches the `name_words` of a column such as `is_active`, where yes means "has not left"."""


def refuse_inverted_event(name: str, cure: str) -> None:
    """Raise `ChurncastError` if an event column's name suggests that 1 means "still active".

    Args:
        name: The name of the event column.
        cure: The advice that ends the error message.
    """
    if re.search(STAYING_NAMES, name_words(name)):
        raise ChurncastError(
            f"{name!r} is given as the event, in which 1 or yes means that the customer has left. "
            f"Its name says the opposite, which would swap leavers and active customers.\n{cure}"
        )


def parse_left(
    column: pa.Array, yes_means_left: bool, left_values: Sequence[str], active_values: Sequence[str]
) -> Parsed:
    """Parse a status column into 1 for customers who have left and 0 for active ones.

    If only one of the two lists is given, every other word means the opposite status.

    Args:
        column: The status column, of any type.
        yes_means_left: Whether yes, true and 1 mean "has left". Ignored if either list is given.
        left_values: The words that mean "has left".
        active_values: The words that mean "still active".

    Returns:
        The flags, with NaN where a cell is missing or unreadable.
    """
    unlisted = None
    if left_values or active_values:
        left, active = map(_in_every_spelling, (left_values, active_values))
        if not (left and active):
            unlisted = 0.0 if left else 1.0
    else:
        left, active = (YES, NO) if yes_means_left else (NO, YES)
    meanings = (
        dict.fromkeys(MISSING_WORDS, math.nan)
        | {word.strip().casefold(): 0.0 for word in active}
        | {word.strip().casefold(): 1.0 for word in left}
    )
    return parse_distinct(column, lambda text: meanings.get(text.casefold(), unlisted))


def is_set(column: pa.Array) -> Bools:
    """Return a mask of the cells that hold a yes, a date, or anything else but a no or nothing."""
    unset = {*MISSING_WORDS, *NO, "-1"}
    return (
        parse_distinct(without_time(column), lambda text: text.casefold() not in unset).values > 0
    )


def with_booleans(numbers: Parsed, column: pa.Array) -> Parsed:
    """Update `numbers` with 1 for `true` and 0 for `false`, where `column` was unreadable.

    SQLite stores a boolean as a number, and the same table as CSV has it as a word.
    """
    rows = np.flatnonzero(numbers.unreadable)
    flags = parse_distinct(column.take(rows), lambda text: _BOOLEANS.get(text.casefold()))
    values, unreadable = numbers.values.copy(), numbers.unreadable.copy()
    values[rows], unreadable[rows] = flags.values, flags.unreadable
    return Parsed(values, unreadable)


def _in_every_spelling(words: Sequence[str]) -> Sequence[str]:
    """Expand a list of only yes words, or only no words, to every spelling of that answer.

    A listed `0` thus also stands for `false` and `no`, since another file may spell it so.
    """
    plain = {word.strip().casefold() for word in words}
    return next((side for side in (YES, NO) if plain and plain <= set(side)), words)
