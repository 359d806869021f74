"""Columns that say whether a customer has left."""

import math
from collections.abc import Sequence

import pyarrow as pa

from churncore.values.text import MISSING_WORDS, Parsed, parse_distinct

YES = ("1", "1.0", "1,0", "true", "t", "yes", "y")
NO = ("0", "0.0", "0,0", "false", "f", "no", "n")


def parse_left(
    column: pa.Array, yes_means_left: bool, left_values: Sequence[str], active_values: Sequence[str]
) -> Parsed:
    """1 for those who have left and 0 for the active.

    Where only one kind of word is listed, every other word means the other kind.
    """
    other = None
    if left_values or active_values:
        left, active = left_values, active_values
        other = None if left and active else float(not left)
    else:
        left, active = (YES, NO) if yes_means_left else (NO, YES)
    meanings = (
        dict.fromkeys(MISSING_WORDS, math.nan)
        | {word.strip().casefold(): 0.0 for word in active}
        | {word.strip().casefold(): 1.0 for word in left}
    )
    return parse_distinct(column, lambda text: meanings.get(text.casefold(), other))
