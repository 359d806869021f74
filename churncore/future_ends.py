"""When an end after the as-of date is not a departure that is known to be coming."""

from collections.abc import Mapping

from churncore.as_of import last_busy_day
from churncore.config import Columns
from churncore.survey import Survey, all_end_days, end_days, start_days
from churncore.values.dates import date_of, day_of

_DAYS_COMPARED, _DAYS_OF_SLACK = 90, 7
_FEWEST_ACTIVE = 50
_MANY, _MOST = 0.2, 0.5  # shares of the active
_TIMES_THE_USUAL = 3
_CURE = (
    "If they are departures that were known by then, set data.subscriptions.scheduled_ends: true."
)


def term_ends_note(survey: Survey, columns: Columns) -> str | None:
    """A note if the future ends are too many to be departures: they end terms that may renew."""
    as_of, ends = _as_of(columns), all_end_days(survey, columns)
    future = sum(count for day, count in ends.items() if day > as_of)
    active = survey.rows - (ends.total() - future)
    if active < _FEWEST_ACTIVE:
        return None
    coming = _between(ends, as_of, as_of + _DAYS_COMPARED)
    usual = _between(ends, as_of - _DAYS_COMPARED, as_of)
    if future > _MOST * active or (future > _MANY * active and coming > _TIMES_THE_USUAL * usual):
        return (
            f"{future:,} of {active:,} active rows have an end after {date_of(as_of)}. So many are "
            f"taken to be the ends of terms that may renew, and do not count as leaving. {_CURE}"
        )
    return None


def hindsight_note(survey: Survey, columns: Columns) -> str | None:
    """A note if the table was taken after its as-of date, so that later ends were not yet known."""
    as_of, starts = _as_of(columns), start_days(survey, columns)
    if max(starts, default=as_of) <= as_of + _DAYS_OF_SLACK:
        return None
    taken = min(last_busy_day(starts, end_days(survey, columns))[0], max(starts))
    days = min(taken - as_of, _DAYS_COMPARED)
    usual_rate = _between(starts, as_of - _DAYS_COMPARED, as_of) / _DAYS_COMPARED
    if days <= _DAYS_OF_SLACK or _between(starts, as_of, as_of + days) < usual_rate * days / 2:
        return None
    return (
        f"The data goes on to {date_of(taken)}, so ends after {date_of(as_of)} are taken as not "
        f"yet known on that day. {_CURE}"
    )


def _as_of(columns: Columns) -> int:
    assert columns.subscriptions is not None
    assert columns.subscriptions.as_of is not None
    return day_of(columns.subscriptions.as_of)


def _between(counts: Mapping[int, int], after: int, until: int) -> int:
    return sum(count for day, count in counts.items() if after < day <= until)
