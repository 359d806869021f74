"""Measuring how a customer's rows follow each other, which tells the layouts apart."""

import numpy as np

from churncast.scaffold.sample import Column, share
from churncore.arrays import Floats, Ints

_DAYS_LATE, _DAYS_OF_A_DECOY = 5, 15
_FEWEST_PERIODS, _MOST_FOLLOWED = 3, 0.6


def successive_rows(customer: Column, time: Floats) -> tuple[Ints, Ints]:
    """Pair each row with the same customer's next one in time, and return both rows' indices."""
    rows = np.flatnonzero(customer.filled & np.isfinite(time))
    rows = rows[np.lexsort((time[rows], customer.codes[rows]))]
    same = customer.codes[rows[:-1]] == customer.codes[rows[1:]]
    return rows[:-1][same], rows[1:][same]


def renewal_share(customer: Column | None, start: Column, end: Column) -> float:
    """Return the share of rows whose end is, within days, the start of the customer's next row."""
    if customer is None:
        return 0
    earlier, later = successive_rows(customer, start.days)
    gaps = start.days[later] - end.days[earlier]
    gaps = gaps[end.days[earlier] - start.days[earlier] > _DAYS_LATE]
    # Frequent rows also meet by chance, and as often on any other day.
    met, by_chance = (
        int((np.abs(gaps - day) <= _DAYS_LATE).sum()) for day in (0, _DAYS_OF_A_DECOY)
    )
    return max(met - by_chance, 0) / len(start.days)


def period_numbers(customer: Column, time: Column) -> Floats | None:
    """Number each row's month or week, if customers have a row for one period after another."""
    days = np.unique(time.days[time.has_date])
    if len(days) < _FEWEST_PERIODS:
        return None
    months = days.astype(int).astype("datetime64[D]").astype("datetime64[M]").astype(float)
    if len(np.unique(months)) == len(days):
        periods = np.interp(time.days, days, months)
    elif not (np.diff(days) % 7).any():
        periods = (time.days - days[0]) / 7
    else:
        return None
    return periods if counts_up(customer, periods) else None


def counts_up(customer: Column, time: Floats) -> bool:
    """Whether most rows are followed by one of the same customer whose time is greater by 1."""
    earlier, later = successive_rows(customer, time)
    steps = time[later] - time[earlier]
    # Rows of one period, as for two products, count as one.
    distinct = len(time) - (steps == 0).sum()
    is_regular = share(steps[steps > 0] == 1) >= _MOST_FOLLOWED and share(steps == 0) < 0.6
    return bool(is_regular and (steps == 1).sum() >= distinct / 2)


def gaps_after_ends(customer: Column, start: Column, end: Column) -> Floats:
    """Return the days from the end of a customer's service so far to each later row's start."""
    rows = np.flatnonzero(customer.filled & start.has_date)
    rows = rows[np.lexsort((start.days[rows], customer.codes[rows]))]
    # The offset keeps the running maximum within each customer.
    offset = customer.codes[rows] * 1e6
    reach = np.maximum.accumulate(offset + np.nan_to_num(end.days[rows], nan=1e5))
    gaps = (offset + start.days[rows])[1:] - reach[:-1]
    return np.asarray(gaps[offset[1:] == offset[:-1]])
