"""Recognising rows with a start and an end: subscriptions, plan changes and paid periods."""

import re
from dataclasses import dataclass

import numpy as np

from churncast.scaffold import names
from churncast.scaffold.flags import Flag, find_flags, guess_cause
from churncast.scaffold.grace import propose_grace
from churncast.scaffold.guesses import Guess, Guesses, Layout, Proposal
from churncast.scaffold.sample import NEARLY_ALL, Column, TableSample, names_of, share
from churncast.scaffold.sequences import gaps_after_ends, renewal_share
from churncore.arrays import Bools
from churncore.parsing.dates import date_of
from churncore.parsing.flags import NO, STAYING_NAMES, is_set

_MANY_RENEWALS, _ALL_ROWS, _DATES_TRIED = 0.25, 0.98, 6
_USUAL_NOTICE, _DAYS_APART = 62, 3  # days
_FEW_CONTRADICTIONS = 0.01
_IN_FORCE = r"active|in.?force|current|ongoing"
_HAS_HAPPENED = rf"{names.CLICK}|\b(last|updated|modified)\b|\b(period|term) start"
_ANY_END = f"{names.SERVICE_END}|{names.CLICK}|{names.NEXT_PAYMENT}"
_LAYOUT = Layout(
    "subscriptions",
    {
        "start": "the date on which they started",
        "end": "the date on which service ended, or up to which it is paid",
        "notice": "marks those who have cancelled but are still served",
        "paid_until": "the date on which their service will end",
        "cause": "says why they left",
        "active": "says who is still active",
    },
    rank=0,
    rows_are_customers=True,
    rows_are_service=True,
    as_of_hint="the day of the export; by default, the latest date",
)


@dataclass(frozen=True)
class ServiceDates:
    """The columns in which a row's service starts and ends."""

    start: Column | None
    """None if the table has only the start of the current period."""
    end: Column
    start_guess: Guess
    end_guess: Guess
    renews: bool = False
    """Whether each row is a paid period, whose end the customer's next row usually continues."""


def find_service_dates(sample: TableSample, customer: Column | None) -> ServiceDates | None:
    """Find the start and the end of service, or None if the table has no such pair of dates."""
    if paid_periods := _paid_periods(sample, customer):
        return paid_periods
    starts = _starts(sample)
    start = starts[0] if starts else None
    ends, end_is_sure = _ends(sample, start)
    has_period_start = any(column.named(names.START) for column in sample.dates)
    if not ends or not (start or has_period_start):
        return None
    start_guess = Guess(None)
    if start:
        rivals = [c for c in starts[1:] if _start_rank(c) == _start_rank(start)]
        rivals = [c for c in rivals if share(c.days != start.days) > 1 - NEARLY_ALL]
        is_named = start.named(f"{names.START}|{names.SIGNUP}")
        start_guess = Guess(start.name, is_named and not rivals, names_of(rivals))
    end_guess = Guess(ends[0].name, end_is_sure, names_of(ends[1:]))
    return ServiceDates(start, ends[0], start_guess, end_guess)


def guess_subscriptions(sample: TableSample, identifier: Guess, dates: ServiceDates) -> Guesses:
    """Complete the guesses for a table with these dates: flag, notice, cause and grace."""
    customer, start, end = sample.find(identifier.name), dates.start, dates.end
    roles = {"start": dates.start_guess, "end": dates.end_guess}
    proposals: list[Proposal] = []
    if start is None:
        return Guesses(identifier, _LAYOUT, roles)
    flag = None if dates.renews else _active_flag(sample, customer, start, end)
    if flag:
        roles["active"] = Guess(flag.column.name)
        proposals += flag.spelled_out(NO)
    elif not dates.renews:
        proposals += _as_of_for_paid_up_ends(sample, start, end)
    roles |= _notice(sample, end)
    cause, pauses = guess_cause(sample, end.has_date, flag.column if flag else None)
    if customer:
        proposals += propose_grace(gaps_after_ends(customer, start, end), customer.distinct)
    if customer and customer.rows_per_value > 1 + _MANY_RENEWALS:
        proposals += _exclude_later_knowledge(sample, roles | cause)
    has_as_of = any(proposal.key == "as_of" for proposal in proposals)
    fallback = None if has_as_of else _day_of_export(sample, start, end)
    return Guesses(identifier, _LAYOUT, roles | cause, proposals + pauses, fallback)


def _paid_periods(sample: TableSample, customer: Column | None) -> ServiceDates | None:
    """Find two dates that every row has, such that one row's end is the next row's start."""
    if customer is None or customer.rows_per_value < 1 + _MANY_RENEWALS:
        return None
    full = [column for column in sample.dates if share(column.has_date) >= NEARLY_ALL]
    starts = [c for c in full if not c.named(f"{_ANY_END}|{names.ASIDE}")]
    ends = [c for c in full if c.named(names.NEXT_PAYMENT) or not c.named(names.ASIDE)]
    ends = [c for c in ends if not c.named(names.CLICK)]
    shares = {
        (start, end): renewal_share(customer, start, end)
        for start in starts[:_DATES_TRIED]
        for end in ends[:_DATES_TRIED]
    }
    least = max(_MANY_RENEWALS, 0.8 * max(shares.values(), default=0))
    pairs = [pair for pair, renewed in shares.items() if renewed >= least]
    if not pairs:
        return None

    def rank(pair: tuple[Column, Column]) -> tuple[bool, ...]:
        start, end = pair
        # RevenueCat's `effective_end_time` allows for refunds and billing retries.
        by_end = end.named(names.SERVICE_END), end.named("effective")
        return *by_end, start.named(names.START)

    start, end = max(pairs, key=rank)
    if share(end.has_date) < _ALL_ROWS and end.named(names.SERVICE_END, names.OF_A_PERIOD):
        renews = False  # Plan changes, of which each customer's last may still be open.
    elif _final_ends(sample, end):
        return None  # A history of subscriptions, which also shows their last billing periods.
    else:
        renews = True
    return ServiceDates(start, end, Guess(start.name), Guess(end.name, end.named(_ANY_END)), renews)


def _final_ends(sample: TableSample, period_end: Column) -> bool:
    """Whether the end of a current period stands beside a column for the true end."""
    others = [
        c for c in sample.dates if c.named(names.SERVICE_END, f"{names.OF_A_PERIOD}|{names.ASIDE}")
    ]
    return period_end.named(r"\b(current|next)\b") and bool(others)


def _starts(sample: TableSample) -> list[Column]:
    """List the columns that could hold the start, the likeliest first."""
    starts = [
        column
        for column in sample.dates
        if share(column.has_date) > 0.5
        and not column.named(f"{names.ASIDE}|{names.OF_A_PERIOD}")
        and (column.named(f"{names.START}|{names.SIGNUP}") or not column.named(_ANY_END))
    ]
    return sorted(starts, key=lambda column: (_start_rank(column), -share(column.has_date)))


def _start_rank(column: Column) -> tuple[bool, ...]:
    """Put full columns first, and among them a start before a sign-up, and that before the rest."""
    is_full = share(column.has_date) >= _ALL_ROWS
    return not is_full, not column.named(names.START), not column.named(names.SIGNUP)


def _ends(sample: TableSample, start: Column | None) -> tuple[list[Column], bool]:
    """List the columns that could hold the end, the likeliest first, and whether that is sure."""
    dates = [column for column in sample.dates if column is not start]
    if start:
        dates = [c for c in dates if share((c.days < start.days)[c.has_date]) < 0.5]
    dates.sort(key=lambda column: -share(column.has_date))
    not_final = f"{names.ASIDE}|{names.OF_A_PERIOD}|contract"
    clicks = _clicks(dates)
    named = [c for c in dates if c.named(names.SERVICE_END, not_final) and c not in clicks]
    if not clicks:
        # A true end date is empty for the active.
        named = [column for column in named if not column.has_date.all()] or named
        if named:
            return named, len(named) == 1 or _agree(named[0], named[1])
        # Nobody has left if the end is empty, which the dry run will say.
        empty = [c for c in sample.named(names.ANY_END, not_final) if not c.filled.any()]
        unnamed = [c for c in dates if not c.named(f"{names.ASIDE}|{names.START}|{names.SIGNUP}")]
        # Of two dates that the same number of rows have, the earlier is that of the notice.
        unnamed.sort(key=lambda c: (not c.named(_ANY_END), -c.has_date.sum(), -np.nansum(c.days)))
        return unnamed + empty, False

    click = clicks[0]
    after_click = [column for column in named if _ends_service_after(click, column)]
    if after_click:
        after_click.sort(key=lambda column: bool(column.has_date.all()))
        return [*after_click, click], True
    # Where the cancelled are still marked as live, they are served until their period ends.
    for flag in find_flags(sample):
        if share(~flag.left[click.has_date]) > _FEW_CONTRADICTIONS:
            for column in _period_ends(sample):
                if start and _ends_service_after(click, column) and _fits(flag, start, column):
                    return [column, click], False
    return [*clicks, *named], len(clicks) == 1 and not named


def _clicks(dates: list[Column]) -> list[Column]:
    return [column for column in dates if column.named(names.CLICK, names.ASIDE)]


def _period_ends(sample: TableSample) -> list[Column]:
    """List the columns that say until when a live row is paid, the likeliest first."""
    ends = [c for c in sample.dates if c.named(names.PERIOD_END, names.ASIDE)]
    return ends + [column for column in sample.dates if column.named(names.NEXT_PAYMENT)]


def _agree(first: Column, second: Column) -> bool:
    return share((first.days == second.days)[second.has_date]) >= _ALL_ROWS


def _ends_service_after(click: Column, end: Column) -> bool:
    """Whether most of those who cancelled have this end, and it is not merely their contract's."""
    notice = (end.days - click.days)[click.has_date & end.has_date]
    if len(notice) < click.has_date.sum() / 2:
        return False
    is_open_for_others = share(end.has_date[~click.has_date]) < 0.5
    return is_open_for_others or 0 <= float(np.median(notice)) <= _USUAL_NOTICE


def _is_past(start: Column, end: Column) -> Bools:
    """Return a mask of the ends that lie before the latest starts, and so before the export."""
    return np.asarray(end.days < np.nanquantile(start.days, 0.999) - 1)


def _fits(flag: Flag, start: Column, end: Column) -> bool:
    """Whether nearly all who are marked as gone have an end, and the others none in the past."""
    contradicted = np.where(flag.left, ~end.has_date, _is_past(start, end) & flag.column.filled)
    return share(contradicted) <= _FEW_CONTRADICTIONS


def _active_flag(
    sample: TableSample, customer: Column | None, start: Column, end: Column
) -> Flag | None:
    """Find the column that says who is active, where the end alone does not."""
    flags = find_flags(sample)
    for column in sample.named(f"{names.STATUS}|{names.CAUSE}") if end.has_date.all() else ():
        others = [
            value.lower() for value in column.states if not re.fullmatch(_IN_FORCE, value, re.I)
        ]
        if 0 < len(others) < len(column.states):
            flags.append(Flag(column, others))
    for flag in flags:
        active_have_ends = share(end.has_date[~flag.left]) > 1 - NEARLY_ALL
        if (active_have_ends or flag.column.named(STAYING_NAMES)) and _fits(flag, start, end):
            return flag
    if customer and customer.rows_per_value > 1 + _MANY_RENEWALS:
        return None
    # A plain flag that contradicts the ends is kept, so that the dry run reports it.
    plain = [f for f in flags if end.has_date.all() or f.column.named(STAYING_NAMES)]
    if not _notice(sample, end):
        plain += [f for f in flags if f.column.named(names.STATUS) and _contradicts(f, start, end)]
    return next(iter(plain), None)


def _contradicts(status: Flag, start: Column, end: Column) -> bool:
    """Whether many who are marked as gone have no end, or many who are called active a past one."""
    in_force = [value for value in status.column.states if re.fullmatch(_IN_FORCE, value, re.I)]
    is_past = _is_past(start, end)
    contradicted = (status.left & ~end.has_date) | (status.column.holds(in_force) & is_past)
    return share(contradicted) > _FEW_CONTRADICTIONS


def _as_of_for_paid_up_ends(sample: TableSample, start: Column, end: Column) -> list[Proposal]:
    """Propose the day of the export where the active have an end too, and nothing marks them."""
    clicks = [column for column in _clicks(sample.dates) if column is not end]
    if not clicks or share(end.has_date) < NEARLY_ALL:
        return []
    if (as_of := _day_of_export(sample, start, end)) is None:
        return []
    reason = "a later end is only the date up to which they have paid"
    return [as_of, Proposal("scheduled_ends", False, reason, in_kind=True, needs_check=False)]


def _day_of_export(sample: TableSample, start: Column, end: Column) -> Proposal | None:
    """Propose `as_of` if the starts stop on the same day as another record of what has happened."""
    last_start = float(np.nanmax(start.days))
    for column in sample.dates:
        last = float(np.nanmax(column.days))
        is_other = column is not end and share(column.days == start.days) < NEARLY_ALL
        if is_other and column.named(_HAS_HAPPENED) and abs(last - last_start) <= _DAYS_APART:
            reason = (
                f"{start.name!r} and {column.name!r} both stop about here, so this is taken as the "
                "day of the export. Change it with each new export."
            )
            return Proposal("as_of", str(date_of(max(last, last_start))), reason, in_kind=True)
    return None


def _exclude_later_knowledge(sample: TableSample, roles: dict[str, Guess]) -> list[Proposal]:
    """Propose to exclude flags such as `renewed`, which say what became of a customer's row."""
    used = {guess.name for guess in roles.values()}
    flags = sample.named(rf"{STAYING_NAMES}|^(is |has )?churn(ed)?$")
    leaks = [column.name for column in flags if column.distinct == 2 and column.name not in used]
    reason = "these seem to say what happened after a row's start, which a forecast cannot know."
    return [Proposal("exclude", leaks, reason)] if leaks else []


def _notice(sample: TableSample, end: Column) -> dict[str, Guess]:
    """Guess `notice` and `paid_until`, if some rows have been cancelled but have no end yet."""
    for column in [*_clicks(sample.dates), *sample.named(names.NOTICE_FLAG)]:
        waiting = is_set(column.cells) & ~end.has_date
        for paid_until in _period_ends(sample):
            are_distinct = len({column, paid_until, end}) == 3
            if are_distinct and share(paid_until.has_date[waiting]) >= NEARLY_ALL:
                return {"notice": Guess(column.name), "paid_until": Guess(paid_until.name)}
    return {}
