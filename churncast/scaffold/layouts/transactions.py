"""Guessing the columns of a transaction log."""

import numpy as np

from churncast.scaffold import names
from churncast.scaffold.guesses import Guess, Guesses, Layout
from churncast.scaffold.sample import NEARLY_ALL, Column, TableSample, names_of, share

_LAYOUT = Layout(
    "transactions",
    {
        "time": "the date of the transaction",
        "amount": "what it came to; negative for a return",
        "order": "groups line items into one transaction",
    },
    rank=3,
)


def guess_transactions(sample: TableSample, identifier: Guess) -> Guesses:
    """Guess a log's `time`, and its `amount` and `order` where it has them."""
    customer = sample.find(identifier.name)
    assert customer is not None

    def rank(column: Column) -> tuple[bool, ...]:
        return (
            _is_shared(column, customer),  # such as the date of signing up
            column.named(f"{names.ASIDE}|{names.ANY_END}"),
            share(column.has_date) < NEARLY_ALL,
            not column.named(names.PURCHASE),
        )

    time, *others = sorted(sample.dates, key=rank)
    rivals = [c for c in others if rank(c) == rank(time) and c.words != time.words]
    order = _find_order(sample, customer)
    roles = {
        "time": Guess.first_of(names_of([time, *rivals])),
        "amount": _amount(sample, order),
        "order": Guess(order.name if order else None),
    }
    return Guesses(identifier, _LAYOUT, {r: guess for r, guess in roles.items() if guess.name})


def _find_order(sample: TableSample, customer: Column) -> Column | None:
    """Find the column that names a row's order. Shopify calls it just `Name`."""
    unnamed = [
        column
        for column in sample.named(r"^(name|number|id)$")
        if column.distinct > customer.distinct and _is_shared(customer, column, if_single=True)
    ]
    orders = [*sample.named(names.ORDER), *unnamed]
    return next((c for c in orders if c is not customer and share(c.filled) >= NEARLY_ALL), None)


def _amount(sample: TableSample, order: Column | None) -> Guess:
    """Guess the column, or the product of two, that adds up to an order's value over its rows."""

    def numbers(pattern: str, but_not: str | None = names.PART_OF_AN_AMOUNT) -> list[Column]:
        return [c for c in sample.named(pattern, but_not) if c.is_number and not c.is_date]

    amounts, prices = numbers(names.AMOUNT), numbers(names.PRICE)
    quantities = numbers(names.QUANTITY, None)
    # An order's total that is repeated on each of its lines would be counted once for each.
    summable = [column for column in amounts if not (order and _is_shared(column, order))]
    if summable:
        totals = [column for column in summable if column.named(names.TOTAL)]
        return Guess.first_of(names_of(totals or summable))
    if prices and quantities:
        sure = len(prices) == len(quantities) == 1
        return Guess(f"{quantities[0].name} * {prices[0].name}", sure)
    return Guess.first_of(names_of(prices or amounts), sure=not amounts)


def _is_shared(column: Column, group: Column, if_single: bool = False) -> bool:
    """Whether the rows of each group nearly always have the same, filled cell in `column`.

    The result is `if_single` where hardly any group has several rows.
    """
    rows = np.flatnonzero(group.filled)
    rows = rows[np.argsort(group.codes[rows], kind="stable")]
    same = group.codes[rows[1:]] == group.codes[rows[:-1]]
    if share(same) < 0.01:
        return if_single
    repeated = (column.codes[rows[1:]] == column.codes[rows[:-1]]) & column.filled[rows[1:]]
    return share(repeated[same]) >= NEARLY_ALL
