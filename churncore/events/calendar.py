"""The range of days that a transaction log covers, and the dates of its snapshots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Ints

_LEAST_PAST = 0.25  # the history before the first snapshot, as a share of a window
_BUSY = 3  # A billing day has over this many times the mean day's rows.
_MISSING_BY_HOUR, _MISSING_BY_COUNT, _FEWEST_MISSING = 0.15, 0.5, 10


@dataclass(frozen=True)
class Span:
    """A log's first and last complete days, as days since 1970-01-01."""

    first: int
    last: int

    @property
    def days(self) -> int:
        """The number of days from the first day to the last."""
        return self.last - self.first

    def longest_window(self, tested: bool = True) -> int:
        """Return the longest churn window, in days, that the log has room for.

        The log must hold a quarter of a window of history, a window of training outcomes and, if
        `tested`, a window of test outcomes.
        """
        return int(self.days / (_LEAST_PAST + 1 + tested))

    def dates(self, window: int, lookback: int, step: int, anchor: int) -> Ints:
        """Return evenly spaced snapshot dates, up to the day before the log's last.

        Args:
            window: The churn window, in days.
            lookback: The days of history that features use. The dates start a quarter of this into
                the log, or earlier if none would have a whole window before `anchor`.
            step: The days between snapshots.
            anchor: A day with which the dates are aligned.

        Returns:
            Days since 1970-01-01, in increasing order.
        """
        # The last date that has a whole window before the anchor.
        last_complete = anchor + -window // step * step
        earliest = max(min(self.first + int(_LEAST_PAST * lookback), last_complete), self.first)
        return np.arange(anchor - (anchor - earliest) // step * step, self.last, step)


def is_unfinished(last: int, hours: Mapping[tuple[int, int], int]) -> bool:
    """Return whether the log seems to have been exported partway through its last day.

    That is so if the day's rows stop hours early, or are at most half of those usual for its
    weekday.

    Args:
        last: The log's last day.
        hours: Row counts by (day, hour) over the last few weeks.
    """
    by_day: Counter[int] = Counter()
    for (day, _), rows in hours.items():
        by_day[day] += rows
    closing = max((hour for day, hour in hours if day == last), default=0)
    before = by_day.total() - by_day[last]
    later = sum(rows for (day, hour), rows in hours.items() if day < last and hour > closing)
    share = later / max(before, 1)
    if share > _MISSING_BY_HOUR and share * before / len(by_day) >= _FEWEST_MISSING:
        return True
    usual = float(np.median([by_day[last - 7 * weeks] for weeks in range(1, 5)]))
    return usual - by_day[last] >= max(_MISSING_BY_COUNT * usual, _FEWEST_MISSING)


def billing_cycle_dates(dates: Ints, rows: Mapping[int, int], scored: Sequence[int]) -> Ints:
    """Return extra snapshot dates for a log in which most rows fall on a few billing days.

    In such a log every customer is at the same point of the billing cycle, and evenly spaced dates
    may never show the model the point at which it will score them.

    Args:
        dates: The regular snapshot dates.
        rows: The number of rows on each day.
        scored: The days on which the model will be used.

    Returns:
        For the billing day on or before each of `dates`, the days as far past it as the `scored`
        days are past theirs. It is empty if the log has no billing days.
    """
    days, counts = np.array(sorted(rows.items())).T
    busy = counts > _BUSY * counts.sum() / (np.ptp(days) + 1)
    if counts[busy].sum() < counts.sum() / 2 or busy.sum() < 3:
        return dates[:0]
    billing = days[busy]

    def last_billing(on: Ints | Sequence[int]) -> Ints:
        return np.asarray(billing[np.maximum(np.searchsorted(billing, on, "right") - 1, 0)])

    return np.unique(last_billing(dates)[:, None] + (np.array(scored) - last_billing(scored)))
