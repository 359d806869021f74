"""Finding the columns that say whether, and why, a customer has left."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from churncast.scaffold import names
from churncast.scaffold.guesses import Guess, Proposal
from churncast.scaffold.sample import NEARLY_ALL, Column, TableSample, share
from churncore.arrays import Bools
from churncore.parsing.flags import NO, STAYING_NAMES, YES
from churncore.parsing.text import name_words

_MOST_STATES = 10
_GONE = rf"{names.LEFT}|\bended"
_NOT_YET = r"\b(pending|scheduled|not|non|no)\b"
_PAUSE = r"\b(paus|on hold|freez|frozen|vacation|snooz|hiatus)"


@dataclass(frozen=True)
class Flag:
    """A yes/no or status column, with its values that mean having left."""

    column: Column
    left_values: list[str]

    @property
    def left(self) -> Bools:
        """A mask of the rows that say that the customer has left."""
        return self.column.holds(self.left_values)

    def spelled_out(self, usual: Sequence[str]) -> list[Proposal]:
        """Propose `left_values`, unless they are all among the `usual` ones for the flag's role."""
        if set(self.left_values) <= set(usual):
            return []
        reason = "any other word there means still active"
        return [Proposal("left_values", self.left_values, reason, needs_check=False)]


def find_flags(sample: TableSample) -> list[Flag]:
    """List the columns that say who has left."""
    columns = sample.named(names.EVENT, f"{names.OF_SOMETHING_ELSE}|{names.CAUSE}")
    flags = [Flag(column, _words_for_left(column)) for column in columns]
    return [flag for flag in flags if flag.left_values]


def guess_cause(
    sample: TableSample, ended: Bools, taken: Column | None
) -> tuple[dict[str, Guess], list[Proposal]]:
    """Find the column that says why rows ended, and propose `not_churn` for its pauses.

    Args:
        sample: The table's rows.
        ended: A mask of the rows that have ended.
        taken: The column that already serves as the flag, if any.

    Returns:
        The `cause` role if there is such a column, and the proposals.
    """
    for column in [*sample.named(names.CAUSE), *sample.named(names.STATUS)]:
        pauses = [
            value
            for value in column.states
            if re.search(_PAUSE, name_words(value)) and (ended & column.holds([value])).any()
        ]
        only_at_ends = share(ended[column.filled]) >= NEARLY_ALL
        if column is taken or not (pauses or (column.named(names.CAUSE) and only_at_ends)):
            continue
        reason = (
            f"{(ended & column.holds(pauses)).sum() / ended.sum():.1%} of the ends are pauses, "
            "after which a customer still counts as active. Remove this if a pause is a departure."
        )
        return {"cause": Guess(column.name)}, [
            Proposal("not_churn", pauses, reason)
        ] if pauses else []
    return {}, []


def _words_for_left(column: Column) -> list[str]:
    """List a flag or status column's values that mean having left. Other columns give none."""
    values = sorted({value.lower() for value in column.states})
    if len(values) > _MOST_STATES:
        return []
    if set(values) <= {*YES, *NO}:
        return [value for value in values if value in (NO if column.named(STAYING_NAMES) else YES)]
    return [
        value
        for value in values
        if re.search(_GONE, name_words(value)) and not re.search(_NOT_YET, name_words(value))
    ]
