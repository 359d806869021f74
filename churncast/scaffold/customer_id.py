"""Finding the column that names the customer, and not the subscription, invoice or row."""

from itertools import permutations

import numpy as np
import pyarrow.compute as pc

from churncast.scaffold import names
from churncast.scaffold.guesses import Guess
from churncast.scaffold.sample import NEARLY_ALL, Column, TableSample, names_of, share
from churncast.scaffold.sequences import counts_up, period_numbers, renewal_share

_FEWEST_CUSTOMERS, _MOST_ROWS_EACH = 20, 200
_MANY_RENEWALS, _DATES_TRIED = 0.15, 5


def guess_id(sample: TableSample) -> Guess:
    """Guess the customer's column: by its name, by rows that continue each other, or as any id."""

    def varied(pattern: str, but_not: str) -> list[Column]:
        fewest = min(_FEWEST_CUSTOMERS, len(sample) / 10)
        found = sample.named(pattern, but_not)
        return [c for c in found if c.distinct > fewest and share(c.filled) > 0.5]

    # Without a suffix such as `id`, a column of numbers may count the customers.
    counts = count_columns(sample)
    if ids := [c for c in varied(names.CUSTOMER_ID, names.SOMEONE_ELSE) if c not in counts]:
        # Two ids that group the rows alike leave nothing to choose.
        return Guess(ids[0].name, len({c.distinct for c in ids}) == 1, names_of(ids[1:]))
    labels = varied(names.CUSTOMER_LABEL, names.SOMEONE_ELSE)
    if labels := [c for c in labels if not c.is_number and not c.is_date]:
        emails = [column for column in labels if column.named("mail")]
        return Guess.first_of(names_of(emails or labels))
    if linking := [c for c in _repeating(sample) if _links_rows(c, sample)]:
        linking.sort(key=lambda column: column.distinct)
        return Guess.first_of(names_of(linking), sure=False)
    others = [c for c in sample.named(names.ANY_ID) if c.distinct > len(sample) / 20]
    others.sort(key=lambda c: (c.words != "id", c.named(names.NOT_A_CUSTOMER), c.distinct))
    # Whatever its name, a first column with a code of its own in each row is an id.
    others = others or [c for c in sample.columns[:1] if c.rows_per_value == 1 and _holds_codes(c)]
    is_plain = bool(others) and others[0].words == "id"
    return Guess(others[0].name if others else None, is_plain, names_of(others[1:]))


def guess_buyer(sample: TableSample) -> Guess:
    """Guess a log's customer where no name says so: a code, such as `K1042`, that repeats."""
    codes = [
        column
        for column in _repeating(sample)
        if not column.named(names.NOT_A_CUSTOMER)
        and (column.named(names.ANY_ID) or _holds_codes(column))
    ]
    codes.sort(key=lambda column: -column.distinct)
    return Guess.first_of(names_of(codes), sure=False)


def count_columns(sample: TableSample) -> list[Column]:
    """List the columns that say how many customers a row stands for."""
    return [
        column
        for column in sample.named(
            names.COUNT, but_not=r"^(customer|subscriber|account|member|client)$"
        )
        if share((column.numbers >= 0) & (column.numbers % 1 == 0)) > NEARLY_ALL
        and column.distinct > 2
        and not (column.rows_per_value == 1 and column.named(r"^n$"))  # a row number
    ]


def _repeating(sample: TableSample) -> list[Column]:
    """List the columns with many values that each have a few rows, as customers do."""
    return [
        column
        for column in sample.columns
        if column.distinct >= _FEWEST_CUSTOMERS
        and 1.1 < column.rows_per_value < _MOST_ROWS_EACH
        and share(column.filled) > NEARLY_ALL
        and not column.is_date
        and not (column.is_number and np.nansum(column.numbers % 1))
    ]


def _links_rows(column: Column, sample: TableSample) -> bool:
    """Whether rows with the same value renew each other, or come one period after another."""
    dates = sample.dates[:_DATES_TRIED]
    if any(renewal_share(column, *pair) > _MANY_RENEWALS for pair in permutations(dates, 2)):
        return True
    if any(period_numbers(column, time) is not None for time in dates):
        return True
    # Counted cohorts also have a row for each tenure.
    clocks = [] if count_columns(sample) else sample.named(f"{names.DURATION}|{names.EXIT}")
    return any(time is not column and counts_up(column, time.numbers) for time in clocks)


def _holds_codes(column: Column) -> bool:
    has_digit = np.asarray(pc.match_substring_regex(column.text, r"[\d@]"))
    return not column.is_number and share(has_digit) > NEARLY_ALL
