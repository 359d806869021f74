"""Columns that say whether a customer has left."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa

from churncore.errors import ChurncastError
from churncore.values.text import MISSING_WORDS, Parsed, name_words, parse_distinct

YES = ("1", "1.0", "1,0", "true", "t", "yes", "y")
NO = ("0", "0.0", "0,0", "false", "f", "no", "n")
STAYING_NAMES = (
    r"^((is|was|still|right|currently) )*(censor(ed|ing)?|active|retained|current|alive|stayed"
    r"|survived|subscribed|ongoing|not (churned|cancell?ed|left))( flag| ind| indicator)?$"
)
"""Matches the words in the name of a flag whose yes means that the customer has not left."""


def refuse_inverted_event(name: str, cure: str) -> None:
    """Refuse an event column whose name says that its yes means the opposite of having left."""
    if re.search(STAYING_NAMES, name_words(name)):
        raise ChurncastError(
            f"{name!r} is given as the event, in which 1 or yes means that the customer has left. "
            f"Its name says the opposite, which would swap leavers and active customers.\n{cure}"
        )


def parse_left(
    column: pa.Array, yes_means_left: bool, left_values: Sequence[str], active_values: Sequence[str]
) -> Parsed:
    """1 for those who have left and 0 for the active.

    Where only one kind of word is listed, every other word means the other kind.
    """
    other = None
    if left_values or active_values:
        left, active = map(_in_every_spelling, (left_values, active_values))
        other = None if left and active else float(not left)
    else:
        left, active = (YES, NO) if yes_means_left else (NO, YES)
    meanings = (
        dict.fromkeys(MISSING_WORDS, math.nan)
        | {word.strip().casefold(): 0.0 for word in active}
        | {word.strip().casefold(): 1.0 for word in left}
    )
    return parse_distinct(column, lambda text: meanings.get(text.casefold(), other))


def _in_every_spelling(words: Sequence[str]) -> Sequence[str]:
    """A listed `0` also stands for `false` and `no`, since another file may spell it so."""
    plain = {word.strip().casefold() for word in words}
    return next((side for side in (YES, NO) if plain and plain <= set(side)), words)
