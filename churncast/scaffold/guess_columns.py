"""Guessing a table's kind, id and outcome columns, from their names and a sample of the rows."""

import re
from dataclasses import replace

import numpy as np

from churncast.scaffold import names
from churncast.scaffold.customer_id import count_columns, guess_buyer, guess_id
from churncast.scaffold.flags import find_flags
from churncast.scaffold.guesses import Guess, Guesses, Proposal
from churncast.scaffold.layouts.durations import guess_durations
from churncast.scaffold.layouts.periods import find_period_column, guess_periods
from churncast.scaffold.layouts.subscriptions import (
    ServiceDates,
    find_service_dates,
    guess_subscriptions,
)
from churncast.scaffold.layouts.transactions import guess_transactions
from churncast.scaffold.row_filter import find_exclusions, propose_where
from churncast.scaffold.sample import Column, TableSample, first_rows, share, whole_customers
from churncore.io.tables.parts import Part
from churncore.parsing.cell_shapes import Shape, count_shapes
from churncore.parsing.text import as_text, name_words

_MANY_ROWS_EACH, _DAYS_TO_CLOSE_AN_ORDER, _DAYS_OF_A_MONTH = 1.5, 10, 31


def guess_columns(parts: list[Part]) -> Guesses:
    """Guess what kind of input a table is, what its columns mean and which settings it needs.

    Raises:
        ChurncastError: The table has no rows.
    """
    head = first_rows(parts[0])
    identifier = guess_id(head)
    if _is_log_without_named_id(head, identifier):
        identifier = guess_buyer(head)
    sample = whole_customers(parts, head, identifier.name)
    guesses = _guess_layout(sample, identifier)

    exclusions = find_exclusions(sample, guesses)
    dropped = np.zeros(len(sample), bool)
    for exclusion in exclusions:
        dropped |= exclusion.rows & exclusion.applied
    if dropped.any() and not dropped.all():
        guesses = _guess_layout(sample.without(dropped), identifier)
    proposals = [*guesses.proposals, *propose_where(exclusions), *_propose_weight(sample, guesses)]
    return replace(guesses, proposals=proposals)


def end_date_columns(part: Part) -> list[str]:
    """List the columns that are named like an end date and hold some dates in their first rows."""
    ends = [
        name
        for name in part.schema.names
        if re.search(names.ANY_END, name_words(name))
        and not re.search(names.OF_SOMETHING_ELSE, name_words(name))
        and not part.is_nested(name)
    ]
    rows = next(part.read(ends), None)
    return [n for n in ends if rows and count_shapes(as_text(rows.cells[n])).counts[Shape.DATE]]


def _guess_layout(sample: TableSample, identifier: Guess) -> Guesses:
    """Decide the kind of input, and guess its columns. What fits no other kind is durations."""
    customer = sample.find(identifier.name)
    durations = guess_durations(sample, identifier)
    has_durations = durations.roles["duration"].sure and durations.roles["event"].name is not None
    dates = find_service_dates(sample, customer)

    time = find_period_column(sample, customer)
    if time and not has_durations and not (dates and _outlast_a_month(dates, time)):
        return guess_periods(sample, identifier, time)
    if dates and not (customer and _are_orders(sample, customer, dates)):
        is_sure = dates.end_guess.sure and dates.start is not None
        if is_sure or not has_durations:
            return guess_subscriptions(sample, identifier, dates)
    if customer and sample.dates and not has_durations:
        fewest_rows_each = _MANY_ROWS_EACH if find_flags(sample) else 1
        if customer.rows_per_value > fewest_rows_each:
            return guess_transactions(sample, identifier)
    return durations


def _is_log_without_named_id(head: TableSample, identifier: Guess) -> bool:
    """Whether a table has dates but no outcome, and a code that repeats where its id does not."""
    found = head.find(identifier.name)
    if found and found.named(f"{names.CUSTOMER_ID}|{names.CUSTOMER_LABEL}"):
        return False
    if found and found.rows_per_value > 1 and not found.named(names.NOT_A_CUSTOMER):
        return False
    has_outcome = any(column.named(names.ANY_END) for column in head.columns)
    has_outcome |= bool(find_flags(head)) and not head.named(names.ORDER)
    return bool(head.dates) and not has_outcome and guess_buyer(head).name is not None


def _outlast_a_month(dates: ServiceDates, time: Column) -> bool:
    """Whether rows that start on `time` have their own ends, of which some lie months later."""
    if dates.start is not time or not dates.renews:
        return False
    return share(dates.end.days - time.days > _DAYS_OF_A_MONTH) > 0


def _are_orders(sample: TableSample, customer: Column, dates: ServiceDates) -> bool:
    """Whether a start and an end are really the dates on which orders were placed and closed."""
    start, end = dates.start, dates.end
    if start is None or dates.renews or start.named(names.START):
        return False
    if customer.rows_per_value < _MANY_ROWS_EACH:
        return not end.named(names.SERVICE_END) and bool(sample.named(names.OF_AN_ORDER))
    lengths = (end.days - start.days)[end.has_date & start.has_date]
    return (
        not len(lengths)
        or float(np.median(lengths)) <= _DAYS_TO_CLOSE_AN_ORDER
        or int((~end.has_date).sum()) > _MANY_ROWS_EACH * customer.distinct
    )


def _propose_weight(sample: TableSample, guesses: Guesses) -> list[Proposal]:
    """Propose `weight` for a table of counts, whose rows name no customer."""
    counts = count_columns(sample)
    if not counts or not guesses.layout.rows_are_customers:
        return []
    customer = sample.find(guesses.id.name)
    if customer and customer.named(f"{names.CUSTOMER_ID}|{names.CUSTOMER_LABEL}"):
        return []
    if counts[0].name in (guess.name for guess in guesses.roles.values()):
        return []
    reason = "each row stands for this many customers. Remove it if a row is one customer."
    return [Proposal("weight", counts[0].name, reason)]
