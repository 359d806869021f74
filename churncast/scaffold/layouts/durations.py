"""Guessing the columns of a table that has lengths of stay and a flag, in place of dates."""

import re

from churncast.scaffold import names
from churncast.scaffold.flags import find_flags, guess_cause
from churncast.scaffold.guesses import Guess, Guesses, Layout, Proposal
from churncast.scaffold.sample import NEARLY_ALL, Column, TableSample, names_of, share
from churncore.parsing.flags import YES

_LAYOUT = Layout(
    "durations",
    {
        "duration": "the time from their start until they left, or until now",
        "event": "says who has left: yes/no, 1/0, or the words in data.left_values",
        "entry": "the time from which the row applies",
    },
    rank=1,
    rows_are_customers=True,
    has_dates=False,
)


def guess_durations(sample: TableSample, identifier: Guess) -> Guesses:
    """Guess the duration, the event flag, and where the table has them, the entry and the cause."""
    flags = find_flags(sample)
    event = Guess.first_of([flag.column.name for flag in flags])
    times = [
        column
        for column in sample.columns
        if column.name not in (event.name, identifier.name) and _holds_times(column)
    ]
    named = [column for column in times if column.named(names.DURATION, names.OF_SOMETHING_ELSE)]
    if flags:
        # A duration usually stands beside its flag, and most often before it.
        place = sample.columns.index(flags[0].column) - 0.1
        times.sort(key=lambda column: abs(sample.columns.index(column) - place))
    roles = {"duration": Guess.first_of(names_of(named or times), bool(named)), "event": event}
    roles |= _interval(times, named, sample.find(identifier.name))

    duration = sample.find(roles["duration"].name)
    unit = re.search(names.UNIT, duration.words if duration else "")
    reason = "of the durations, buckets and horizons"
    value = f"{unit[1]}s" if unit else "months"
    proposals = [
        Proposal("unit", value, reason, in_kind=True, applied=bool(unit), needs_check=False)
    ]
    if flags:
        cause, pauses = guess_cause(sample, flags[0].left, flags[0].column)
        roles, proposals = roles | cause, [*proposals, *flags[0].spelled_out(YES), *pauses]
    return Guesses(identifier, _LAYOUT, roles, proposals)


def _interval(
    times: list[Column], named: list[Column], customer: Column | None
) -> dict[str, Guess]:
    """Guess `duration` and `entry` for rows that each cover an interval (start, stop]."""
    exits = [column for column in times if column.named(names.EXIT)]
    # Beside a start and a stop, a duration is the row's own length, which suits only single rows.
    has_histories = customer is not None and customer.rows_per_value > 1.1
    for stop in exits if exits and (has_histories or not named) else named[:1]:
        for entry in times:
            if entry.named(names.ENTRY) and share(entry.numbers <= stop.numbers) >= NEARLY_ALL:
                sure = stop in exits
                return {"duration": Guess(stop.name), "entry": Guess(entry.name, sure)}
    return {}


def _holds_times(column: Column) -> bool:
    """Whether a column could hold durations: varied numbers, nearly all of them 0 or more."""
    return column.distinct > 2 and not column.is_date and share(column.numbers >= 0) >= NEARLY_ALL
