"""Checks on subscription end dates that lie after the as-of date.

Such a date may be a scheduled departure, the end of a term that may renew, or hindsight from an
export that was taken later. Only a scheduled departure should affect predictions.
"""

from collections.abc import Mapping
from datetime import date
from itertools import pairwise

import numpy as np

from churncore.config import Columns
from churncore.outcomes.schema import Schema
from churncore.parsing.as_of import last_busy_day
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import TableProfile, all_end_days, end_days, start_days
from churncore.survival.curves import NOTICE_BANDS

_DAYS_COMPARED, _DAYS_OF_SLACK = 90, 7
_FEWEST_ACTIVE = 50
_MANY, _MOST = 0.2, 0.5  # shares of the active rows
_TIMES_THE_USUAL = 3
_FEWEST_SCHEDULED, _MOST_KNOWN_AHEAD, _ROWS_TO_SHOW_NOTICE = 10, 0.95, 500
_ADVICE = (
    "If they are departures that were known by then, set data.subscriptions.scheduled_ends: true."
)


def term_ends_note(profile: TableProfile, columns: Columns) -> str | None:
    """Return a note if so many ends lie ahead that they must be renewable terms, or else None."""
    as_of, ends = _as_of(columns), all_end_days(profile, columns)
    future = sum(count for day, count in ends.items() if day > as_of)
    active = profile.kept - (ends.total() - future)
    if active < _FEWEST_ACTIVE:
        return None
    coming = _between(ends, as_of, as_of + _DAYS_COMPARED)
    usual = _between(ends, as_of - _DAYS_COMPARED, as_of)
    if future > _MOST * active or (future > _MANY * active and coming > _TIMES_THE_USUAL * usual):
        return (
            f"{future:,} of {active:,} active rows have an end after {date_of(as_of)}. So many are "
            f"taken to be the ends of terms that may renew, and do not count as leaving. {_ADVICE}"
        )
    return None


def later_export_day(profile: TableProfile, columns: Columns) -> date | None:
    """Return the day on which the table was exported, if that was after its as-of date.

    The sign is that customers keep starting after that date. The ends after it were then not yet
    known on the as-of date.
    """
    as_of, starts = _as_of(columns), start_days(profile, columns)
    if max(starts, default=as_of) <= as_of + _DAYS_OF_SLACK:
        return None
    taken = min(last_busy_day(starts, end_days(profile, columns))[0], max(starts))
    days = min(taken - as_of, _DAYS_COMPARED)
    usual_rate = _between(starts, as_of - _DAYS_COMPARED, as_of) / _DAYS_COMPARED
    if days <= _DAYS_OF_SLACK or _between(starts, as_of, as_of + days) < usual_rate * days / 2:
        return None
    return date_of(taken)


def hindsight_note(profile: TableProfile, columns: Columns) -> str | None:
    """Return a note if the table was exported after its as-of date, or else None."""
    if (taken := later_export_day(profile, columns)) is None:
        return None
    return (
        f"The data goes on to {taken}. For today's risks, set as_of to that day. As it stands, "
        f"ends after {date_of(_as_of(columns))} are taken as not yet known. {_ADVICE}"
    )


def shares_known_ahead(profile: TableProfile, columns: Columns) -> tuple[float, ...]:
    """Estimate the share of departures in each of the `NOTICE_BANDS` that is already scheduled.

    Returns:
        For each band, its scheduled ends divided by the ends that the last 90 days' rate implies,
        capped at 0.95. Trailing zeros are dropped. It is empty if too few ends are scheduled, or
        none is recent.
    """
    as_of, ends = _as_of(columns), all_end_days(profile, columns)
    daily = _between(ends, as_of - _DAYS_COMPARED, as_of) / _DAYS_COMPARED
    if not daily or _between(ends, as_of, as_of + NOTICE_BANDS[-1]) < _FEWEST_SCHEDULED:
        return ()
    shares = [
        min(
            _between(ends, as_of + lower, as_of + upper) / daily / (upper - lower),
            _MOST_KNOWN_AHEAD,
        )
        for lower, upper in pairwise(NOTICE_BANDS)
    ]
    return tuple(np.trim_zeros(np.round(shares, 3), "b").tolist())


def lacks_scheduled_ends(profile: TableProfile, schema: Schema) -> bool:
    """Return whether a large table has no future end, although the training table had many."""
    if not schema.known_ahead or profile.kept < _ROWS_TO_SHOW_NOTICE:
        return False
    return max(all_end_days(profile, schema.columns), default=0) <= _as_of(schema.columns)


def _as_of(columns: Columns) -> int:
    assert columns.subscriptions is not None
    assert columns.subscriptions.as_of is not None
    return day_of(columns.subscriptions.as_of)


def _between(counts: Mapping[int, int], after: int, until: int) -> int:
    """Sum the counts of the days in (after, until]."""
    return sum(count for day, count in counts.items() if after < day <= until)
