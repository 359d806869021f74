"""The days that a log covers, and the dates of its snapshots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Ints

_LEAST_PAST = 0.25  # of a window, before the first snapshot
_BUSY = 3  # times the mean day's rows
_MISSING_BY_HOUR, _MISSING_BY_COUNT, _FEWEST_MISSING = 0.15, 0.5, 10


@dataclass(frozen=True)
class Span:
    """A log's first and last whole days, since 1970."""

    first: int
    last: int

    @property
    def days(self) -> int:
        """The time from the first to the last."""
        return self.last - self.first

    def longest_window(self, tested: bool = True) -> int:
        """The longest that leaves some past, a window to train on and, if `tested`, one more."""
        return int(self.days / (_LEAST_PAST + 1 + tested))

    def dates(self, window: int, lookback: int, step: int, anchor: int) -> Ints:
        """Every `step` days, through `anchor`, up to the day before the last."""
        whole = anchor + -window // step * step  # the last with a whole window before the anchor
        earliest = max(min(self.first + int(_LEAST_PAST * lookback), whole), self.first)
        return np.arange(anchor - (anchor - earliest) // step * step, self.last, step)


def is_unfinished(last: int, hours: Mapping[tuple[int, int], int]) -> bool:
    """Whether the last day stops hours early, or has under half of its weekday's rows."""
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


def in_phase(dates: Ints, rows: Mapping[int, int], scored: Sequence[int]) -> Ints:
    """Where most rows fall on a few billing days: dates as far past one as the `scored` days are.

    Everyone is then at the same point of the cycle, and a grid of dates may never show that point.
    """
    days, counts = np.array(sorted(rows.items())).T
    busy = counts > _BUSY * counts.sum() / (np.ptp(days) + 1)
    if counts[busy].sum() < counts.sum() / 2 or busy.sum() < 3:
        return dates[:0]
    billing = days[busy]

    def last_billing(on: Ints | Sequence[int]) -> Ints:
        return np.asarray(billing[np.maximum(np.searchsorted(billing, on, "right") - 1, 0)])

    return np.unique(last_billing(dates)[:, None] + (np.array(scored) - last_billing(scored)))
