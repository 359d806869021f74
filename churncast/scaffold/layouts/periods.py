"""Recognising a table with a row for each customer and month or week."""

import numpy as np

from churncast.scaffold import names
from churncast.scaffold.flags import find_flags, guess_cause
from churncast.scaffold.grace import propose_missed_period
from churncast.scaffold.guesses import Guess, Guesses, Layout, Proposal
from churncast.scaffold.sample import Column, TableSample, names_of, share
from churncast.scaffold.sequences import period_numbers, successive_rows
from churncore.parsing.flags import NO, STAYING_NAMES, YES

_LOOKS_AHEAD = r"\b(is last|last active|next|final)\b"
_NOT_THE_REVENUE = (
    r"\b(change|delta|previous|prior|last|next|new|churn\w*|refund\w*|discount|tax"
    r"|prev|beg(in\w*)?|start\w*|open\w*|bop)\b"
)
_RARELY, _MANY_FREE = 0.2, 0.02
_LAYOUT = Layout(
    "periods",
    {
        "time": "the row's month or week; a customer with no later rows has left",
        "amount": "the period's revenue; a customer with none is not active",
        "active": "says whether they are a customer in the period",
        "event": "marks the last period of those who have left",
        "cause": "says why they left",
    },
    rank=2,
    rows_are_service=True,
)


def find_period_column(sample: TableSample, customer: Column | None) -> Column | None:
    """Find the date by which customers have a row for one month or week after another."""
    if customer is None or customer.rows_per_value < 2:
        return None
    dates = sorted(sample.dates, key=lambda column: column.named(f"{names.ASIDE}|{names.ANY_END}"))
    return next((time for time in dates if period_numbers(customer, time) is not None), None)


def guess_periods(sample: TableSample, identifier: Guess, time: Column) -> Guesses:
    """Guess what says that a customer has left: no revenue, a flag, or only a lack of rows."""
    customer = sample.find(identifier.name)
    assert customer is not None
    earlier, later = successive_rows(customer, time.days)
    is_first, is_last = np.ones((2, len(sample)), bool)
    is_first[later], is_last[earlier] = False, False

    roles, proposals = {"time": Guess(time.name)}, list[Proposal]()
    leaks = [column.name for column in sample.named(_LOOKS_AHEAD) if not column.is_date]
    pays = np.ones(len(sample), bool)
    if (amounts := _amounts(sample)) and not _is_paid_ahead(amounts[0], sample):
        roles["amount"], pays = Guess.first_of(names_of(amounts)), amounts[0].numbers > 0
    used = None
    for flag in find_flags(sample):
        column, left = flag.column, flag.left
        # A flag that is set on all of a leaver's rows tells of the future, and not of the period.
        if (left & is_first).sum() > (left & is_last).sum() / 2 and share(is_last[left]) < 0.5:
            leaks.append(column.name)
        elif used is None:
            marks_last_period = share(is_last[left]) > 0.5 and share(~pays[left]) < _RARELY
            if marks_last_period and not column.named(STAYING_NAMES):
                roles["event"], proposals = Guess(column.name), flag.spelled_out(YES)
            else:
                roles["active"], proposals = Guess(column.name), flag.spelled_out(NO)
            used = column
    ends_spell = is_last.copy()
    ends_spell[earlier[~pays[later]]] = True
    cause, pauses = guess_cause(sample, ends_spell, used)
    order = np.lexsort((time.days, customer.codes))
    order = order[(pays & time.has_date)[order]]
    steps = np.diff(time.days[order])[np.diff(customer.codes[order]) == 0]
    proposals += propose_missed_period(steps[steps > 0])
    if leaks:
        reason = "these seem to be known only once later periods have passed."
        proposals.append(Proposal("exclude", list(dict.fromkeys(leaks)), reason))
    return Guesses(identifier, _LAYOUT, roles | cause, proposals + pauses)


def _amounts(sample: TableSample) -> list[Column]:
    """List the columns that could hold a period's revenue, the likeliest first."""
    for pattern in (r"^(mrr|arr)$", names.RECURRING_REVENUE, r"\b(amount|revenue|billed|fee)\b"):
        named = sample.named(pattern, _NOT_THE_REVENUE)
        if found := [column for column in named if share(column.numbers > 0) > _RARELY]:
            return found
    return []


def _is_paid_ahead(amount: Column, sample: TableSample) -> bool:
    """Whether many periods without revenue are called active, as those of yearly payers are."""
    is_free = ~(amount.numbers > 0)
    return share(is_free) > _MANY_FREE and any(
        share(status.holds(["active"])[is_free]) > 0.5 for status in sample.named(names.STATUS)
    )
