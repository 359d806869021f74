"""The day on which a table was taken, found from its dates.

The latest date will not do. Starts are booked ahead, ends are scheduled and years are mistyped, and
a later day would credit every active customer with time that they have not yet stayed. So the day
is the last on which starts and ends, or a log's rows, still come at their usual rate.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Columns
from churncore.errors import ChurncastError
from churncore.survey import Survey, end_days, start_days
from churncore.tables.parts import Part
from churncore.values.dates import date_of, day_of

_DAYS_OF_NOTICE = 31  # A month's notice leaves ends at nearly their usual rate for this long.
_FEWEST_DAYS_TO_A_STRAY, _GAPS_TO_A_STRAY, _GAPS_COMPARED = 45, 8, 20
_FURTHEST_AHEAD, _MOST_AHEAD = 400, 0.15  # days, and a share of all dates
_DAYS_OF_THE_USUAL_RATE, _FEWEST_DAYS_COMPARED = 90, 70
# Shares of what the quietest earlier stretch holds.
_STOPPED, _THINNED = 0.1, 0.4
_SURE = 6.0  # a log-likelihood ratio


@dataclass(frozen=True)
class _Daily:
    """Counts of one kind of date, for each day from the table's first."""

    before: Ints
    """Entry i counts those before day i, and the last entry counts all."""

    @classmethod
    def of(cls, counts: Mapping[int, int], first: int, last: int) -> "_Daily":
        days = np.array(list(counts), int) - first
        daily = np.bincount(days, list(counts.values()), last - first + 1)
        return cls(np.append(0, np.cumsum(daily)).astype(int))

    @property
    def last(self) -> int:
        return len(self.before) - 2

    def after(self, day: Ints | int) -> Ints:
        return np.asarray(self.before[-1] - self.before[np.minimum(day, self.last) + 1])

    def usual_rate(self, day: Ints) -> Floats:
        since = np.maximum(day + 1 - _DAYS_OF_THE_USUAL_RATE, 0)
        return np.asarray((self.before[day + 1] - self.before[since]) / (day + 1 - since))

    def quietest(self, day: int, length: int) -> float:
        """The fewest dates in a stretch of this length, over the recent past up to a day.

        Comparing with it keeps weekends, billing days and seasons from passing for a stop.
        """
        past = max(min(day // 2, _FURTHEST_AHEAD), _FEWEST_DAYS_COMPARED, 2 * length)
        running = self.before[max(day + 1 - past, 0) : day + 2]
        if len(running) <= length:
            return 0
        return float((running[length:] - running[:-length]).min())

    def has_fallen(self, day: int, share: float) -> bool | None:
        """Whether the dates after a day are at most a share of the usual; None with too few."""
        found, usual = self.after(day), self.quietest(day, self.last - day)
        if usual < _SURE:
            return None
        return bool(found <= share * usual and _evidence_of_a_fall(found, usual) >= _SURE)


def default_as_of(
    survey: Survey, columns: Columns, part: Part, at_least: date | None = None
) -> tuple[date, list[str]]:
    """The day on which a table was taken, and a note if some of its dates lie after that.

    Args:
        survey: The counts of the table's dates.
        columns: What its columns mean, with the format of its dates.
        part: Its first part, for messages.
        at_least: The earliest possible answer, such as the as-of date of a model.

    Raises:
        ChurncastError: The dates leave the day in doubt.
    """
    kind = "transactions" if columns.transactions else "subscriptions"
    cure = f"Set data.{kind}.as_of (or --as-of) to the day on which the data was taken."
    starts, ends = start_days(survey, columns), end_days(survey, columns)
    floor = day_of(at_least) if at_least else None
    if not starts and floor is None:
        name = next(iter(columns.outcome.columns.values()))
        example = next(iter(survey.dates.get(name, ())), "")
        raise ChurncastError(
            f"{part.file}: {name!r} holds no dates (for example {example!r}).\n"
            "Name the column of dates, or set data.date_format."
        )
    known = [] if floor is None else [floor]
    latest_start, latest = max([*starts, *known]), max([*starts, *ends, *known])
    flagged = (active := columns.outcome.columns.get("active")) and part.find(active)
    if not flagged and latest > latest_start + _DAYS_OF_NOTICE:
        raise ChurncastError(
            f"{part.file}: the latest start is {date_of(latest_start)} but the latest end is "
            f"{date_of(latest)}, so late ends may have happened or may only be scheduled.\n{cure}"
        )
    if latest == floor:
        return date_of(latest), []
    usual = max([without_strays(starts + ends), *known])
    if latest - usual > _FEWEST_DAYS_TO_A_STRAY:
        raise ChurncastError(
            f"{part.file}: the latest date, {date_of(latest)}, is far past the others, which end "
            f"at {date_of(usual)}. It may be mistyped.\n{cure}"
        )
    day, sure = last_busy_day(starts, ends)
    if not sure:
        raise ChurncastError(
            f"{part.file}: its dates thin out after {date_of(day)}, and go on to "
            f"{date_of(latest)}. The later ones may lie in the future.\n{cure}"
        )
    day = max([day, *known])
    if day == latest:
        return date_of(day), []
    later = sum(count for when, count in (starts + ends).items() if when > day)
    note = (
        f"The data seems to have been taken on {date_of(day)}, where its dates stop coming at "
        f"their usual rate. The {later:,} after that, up to {date_of(latest)}, are taken to lie "
        f"in the future. If they do not, set data.{kind}.as_of (or --as-of)."
    )
    return date_of(day), [note]


def last_busy_day(starts: Counter[int], ends: Counter[int]) -> tuple[int, bool]:
    """The last day, since 1970, on which dates come at their usual rate, and whether that is sure.

    It is the latest date, unless the dates stop or thin out before it. A log has no `ends`.
    """
    days = np.array(sorted(starts + ends))
    first, last = int(days[0]), int(days[-1])
    started, ended = (_Daily.of(counts, first, last) for counts in (starts, ends))
    cuts = days[(days < last) & (days >= last - _FURTHEST_AHEAD)] - first
    ahead = started.after(cuts) + ended.after(cuts)
    cuts = cuts[ahead <= _MOST_AHEAD * (starts.total() + ends.total())]
    if not len(cuts):
        return last, True
    evidence = sum(
        _evidence_of_a_fall(some.after(cuts), some.usual_rate(cuts) * (last - first - cuts))
        for some in (started, ended)
    )
    cut = int(cuts[np.argmax(evidence)])
    is_future = _is_future(started, ended, cut)
    return (last if is_future is False else first + cut), is_future is not None


def _is_future(started: _Daily, ended: _Daily, cut: int) -> bool | None:
    """Whether the dates after a day lie in the future. None means that they may."""
    starts_stop, starts_thin = (started.has_fallen(cut, share) for share in (_STOPPED, _THINNED))
    ends_stop, ends_thin = (ended.has_fallen(cut, share) for share in (_STOPPED, _THINNED))
    after_notice = cut + _DAYS_OF_NOTICE
    if starts_stop and not ended.after(after_notice):
        return True
    # Where sales have ended, people go on leaving. Scheduled ends are few once notice has run out.
    next_month = ended.after(after_notice) - ended.after(after_notice + _DAYS_OF_NOTICE)
    few_later = next_month <= _THINNED * ended.usual_rate(np.array(cut)) * _DAYS_OF_NOTICE
    if few_later and (ends_stop or (starts_thin and ends_thin)):
        return True
    # Where dates come only once a month, one thin day proves nothing.
    is_spread = np.count_nonzero(np.diff(started.before[cut + 1 :])) > 1
    return None if starts_thin and ends_thin is None and is_spread else False


def _evidence_of_a_fall(found: Ints, expected: Floats | float) -> Floats:
    """Poisson's log-likelihood ratio for a lower rate than expected; 0 where it is not lower."""
    found = np.minimum(found, expected)
    return np.asarray(expected - found + found * np.log((found + 1e-9) / (expected + 1e-9)))


def first_day(counts: Mapping[int, int]) -> int:
    """The first day, but for a hundredth of the rows that lie before an unusually long gap."""
    return -without_strays({-day: count for day, count in counts.items()})


def without_strays(counts: Mapping[int, int]) -> int:
    """The last day, but for a hundredth of the rows that lie past an unusually long gap."""
    days = np.array(sorted(counts, reverse=True))
    later = np.cumsum([counts[day] for day in days])
    gaps = -np.diff(days)
    few = int(np.searchsorted(later[:-1], 1 + later[-1] // 100, "right"))
    nearby = gaps[few : few + _GAPS_COMPARED]
    limit = _GAPS_TO_A_STRAY * np.median(nearby) if len(nearby) == _GAPS_COMPARED else np.inf
    strays = np.flatnonzero(gaps[:few] > np.clip(limit, _FEWEST_DAYS_TO_A_STRAY, 366))
    return int(days[strays[-1] + 1 if len(strays) else 0])
