"""Inferring the as-of date, the day on which a table was exported, from the dates in it.

The latest date will not do. Starts are booked ahead, ends are scheduled and years are mistyped, and
too late an as-of date would credit every active customer with time that they have not yet stayed.
So it is taken to be the last day on which starts and ends, or a transaction log's rows, still
arrive at their usual rate.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Columns
from churncore.errors import ChurncastError
from churncore.io.tables.parts import Part
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import TableProfile, end_days, left_out_start_days, start_days

_DAYS_OF_NOTICE = 31  # A month's notice leaves ends at nearly their usual rate for this long.
_FEW_ROWS = 200
_FEWEST_DAYS_TO_A_STRAY, _GAPS_TO_A_STRAY, _GAPS_COMPARED = 45, 8, 20
_FURTHEST_AHEAD, _MOST_AHEAD = 400, 0.15  # days, and a share of all dates
_DAYS_OF_THE_USUAL_RATE, _FEWEST_DAYS_COMPARED = 90, 70
# Dates have stopped, or thinned out, at these shares of the count in the quietest earlier period.
_STOPPED, _THINNED = 0.1, 0.4
_FEW_RENEWED = 0.6
_SURE = 6.0  # a log-likelihood ratio
_ERRORS_OF_A_CHANGE, _LEAST_CHANGE = 2.5, 0.35  # standard errors of a Poisson count


@dataclass(frozen=True)
class _DailyCounts:
    """Cumulative daily counts of starts or of ends. Day 0 is the table's earliest date."""

    before: Ints
    """Entry i is the number of dates before day i, so the last entry is the total."""

    @classmethod
    def of(cls, counts: Mapping[int, int], first: int, last: int) -> _DailyCounts:
        days = np.array(list(counts), int) - first
        daily = np.bincount(days, list(counts.values()), last - first + 1)
        return cls(np.append(0, np.cumsum(daily)).astype(int))

    @property
    def last(self) -> int:
        return len(self.before) - 2

    def after(self, day: Ints | int) -> Ints:
        """Count the dates after `day`."""
        return np.asarray(self.before[-1] - self.before[np.minimum(day, self.last) + 1])

    def usual_rate(self, day: Ints) -> Floats:
        """Return the mean number of dates a day, over at most 90 days ending on `day`."""
        since = np.maximum(day + 1 - _DAYS_OF_THE_USUAL_RATE, 0)
        return np.asarray((self.before[day + 1] - self.before[since]) / (day + 1 - since))

    def quietest(self, day: int, length: int) -> float:
        """Return the fewest dates in any period of `length` days in the recent past up to `day`.

        Comparing with this keeps weekends, billing days and seasons from being mistaken for a stop.
        """
        past = max(min(day // 2, _FURTHEST_AHEAD), _FEWEST_DAYS_COMPARED, 2 * length)
        running = self.before[max(day + 1 - past, 0) : day + 2]
        if len(running) <= length:
            return 0
        return float((running[length:] - running[:-length]).min())

    def has_fallen(self, day: int, share: float) -> bool | None:
        """Whether the count after `day` is significantly down, to at most `share` of the usual.

        The usual count is that of the quietest earlier period. None means that it is too small to
        tell.
        """
        found, usual = self.after(day), self.quietest(day, self.last - day)
        if usual < _SURE:
            return None
        return bool(found <= share * usual and _evidence_of_a_fall(found, usual) >= _SURE)

    def has_changed(self, day: int) -> bool:
        """Whether the rate after `day`, or in the later half of that period, is unusual."""
        starts = np.array([day, (day + self.last) // 2])
        found, usual = self.after(starts), self.usual_rate(np.array(day)) * (self.last - starts)
        least = np.maximum(_ERRORS_OF_A_CHANGE * np.sqrt(usual), _LEAST_CHANGE * usual)
        return bool((np.abs(found - usual) > least).any())


def default_as_of(
    profile: TableProfile,
    columns: Columns,
    part: Part,
    at_least: date | None = None,
    has_scheduled_ends: bool = False,
) -> tuple[date, list[str]]:
    """Infer the day on which a table was exported.

    Args:
        profile: The table's profile, which holds the counts of its dates.
        columns: What its columns mean, with the format of its dates.
        part: Its first part, for its name and its columns.
        at_least: The as-of date of a model. The answer is earlier only if the table is older.
        has_scheduled_ends: Whether that model's own table had ends after its as-of date.

    Returns:
        The as-of date, and a list that holds a note for the user if some dates lie after it.

    Raises:
        ChurncastError: The dates leave the day in doubt.
    """
    kind = columns.kind
    cure = (
        f"Set data.{kind}.as_of (or --as-of) to the day on which the data was taken, written as "
        "YYYY-MM-DD. In Python, pass as_of=."
    )
    starts, ends = start_days(profile, columns), end_days(profile, columns)
    floor = day_of(at_least) if at_least else None
    if floor is not None and _is_older(profile, starts, ends, floor):
        floor = None
    if not starts and floor is None:
        name = columns.outcome.date_columns[0]
        example = next(iter(profile.dates.get(name, ())), "")
        raise ChurncastError(
            f"{part.file}: {name!r} holds no dates (for example {example!r}).\n"
            "Name the column of dates, or set data.date_format."
        )
    known = [] if floor is None else [floor]
    # Rows that are left out were exported too. Those far ahead may be left out for that reason.
    soon = max([*starts, *known]) + _DAYS_OF_NOTICE
    starts += Counter({d: n for d, n in left_out_start_days(profile, columns).items() if d <= soon})
    latest_start = max([*starts, *known])
    if profile.ids.has_repeated:
        ends = _without_paid_ahead(ends, latest_start)
    starts_go_on = floor is not None and max(starts, default=0) > floor - _DAYS_OF_NOTICE
    if (
        has_scheduled_ends
        and starts_go_on
        and max(ends, default=0) > latest_start + _DAYS_OF_NOTICE
    ):
        # Ends so far ahead are then scheduled too, and only the starts can tell the day.
        ends = Counter({day: count for day, count in ends.items() if day <= latest_start})
    latest = max([latest_start, *ends])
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
    # A few rows show no usual rate, and their latest end may well be a scheduled one.
    has_few_rows = floor is not None and profile.rows < _FEW_ROWS
    day, sure = (latest_start, True) if has_few_rows else last_busy_day(starts, ends)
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
        f"The data seems to have been taken on {date_of(day)}. The {later:,} dates after that, up "
        f"to {date_of(latest)}, are taken to lie in the future. If they do not, set "
        f"data.{kind}.as_of (or --as-of)."
    )
    return date_of(day), [note]


def _is_older(profile: TableProfile, starts: Counter[int], ends: Counter[int], day: int) -> bool:
    """Whether a table's dates come as usual and then stop before `day`, as an older export's do.

    The starts of an old cohort stop too, so without ends only a recent stop counts.
    """
    if not starts or profile.rows < _FEW_ROWS:
        return False
    if profile.ids.has_repeated:
        ends = _without_paid_ahead(ends, max(starts))
    last, sure = last_busy_day(starts, ends)
    if not sure or last >= day or (not ends and day - last > _DAYS_OF_THE_USUAL_RATE):
        return False
    dates = starts + ends
    daily = _DailyCounts.of(dates, min(dates), max(dates))
    return daily.quietest(last - min(dates), min(day - last, _DAYS_OF_NOTICE)) >= _SURE


def refuse_renewals_billed_ahead(
    starts: Counter[int], ends: Counter[int], as_of: date, part: Part
) -> None:
    """Stop if the last weeks' periods are renewed far less often than earlier ones.

    Where some renewals are billed ahead, the latest start lies in the future, and everyone else
    whose period ends before it would seem to have left.
    """
    first, last = min([*starts, *ends]), max([*starts, *ends])
    started, ended = (_DailyCounts.of(counts, first, last) for counts in (starts, ends))
    today = day_of(as_of) - first
    cuts = np.arange(max(today - _FURTHEST_AHEAD, _DAYS_OF_THE_USUAL_RATE), today - 2)
    if not len(cuts):
        return
    found, due = (daily.after(cuts) - daily.after(today) for daily in (started, ended))
    renewed = np.minimum(started.usual_rate(cuts) / np.maximum(ended.usual_rate(cuts), 1e-9), 1)
    evidence = _evidence_of_a_fall(found, renewed * due)
    best = int(np.argmax(evidence))
    if evidence[best] >= 2 * _SURE and found[best] <= _FEW_RENEWED * renewed[best] * due[best]:
        raise ChurncastError(
            f"{part.file}: after {date_of(first + int(cuts[best]))}, {due[best]:,} rows end and "
            f"only {found[best]:,} start, up to {as_of}. Those may be renewals that were billed "
            "ahead.\nSet data.subscriptions.as_of (or --as-of) to the day on which the data was "
            "taken."
        )


def _without_paid_ahead(ends: Counter[int], latest_start: int) -> Counter[int]:
    """Drop the ends after the latest start, if they trail off as periods paid ahead would.

    Where customers have several rows, a row's end need not be theirs. If sales had merely stopped,
    ends would go on at about their usual rate.
    """

    def within_a_month_of(first: int) -> int:
        return sum(n for day, n in ends.items() if first < day <= first + _DAYS_OF_NOTICE)

    usual, later = (within_a_month_of(latest_start + side * _DAYS_OF_NOTICE) for side in (-1, 1))
    if max(ends, default=0) <= latest_start + _DAYS_OF_NOTICE or later > _THINNED * usual:
        return ends
    return Counter({day: count for day, count in ends.items() if day <= latest_start})


def last_busy_day(starts: Counter[int], ends: Counter[int]) -> tuple[int, bool]:
    """Find the last day on which dates still arrive at their usual rate.

    This is the latest date, unless the dates stop or thin out before it.

    Args:
        starts: The number of starts, or of a transaction log's rows, by day since 1970.
        ends: The number of ends by day since 1970. It is empty for a transaction log.

    Returns:
        That day, in days since 1970, and whether the evidence for it is conclusive.
    """
    days = np.array(sorted(starts + ends))
    first, last = int(days[0]), int(days[-1])
    started, ended = (_DailyCounts.of(counts, first, last) for counts in (starts, ends))
    cuts = days[(days < last) & (days >= last - _FURTHEST_AHEAD)] - first
    ahead = started.after(cuts) + ended.after(cuts)
    cuts = cuts[ahead <= _MOST_AHEAD * (starts.total() + ends.total())]
    if not len(cuts):
        return last, True
    evidence = sum(
        _evidence_of_a_fall(daily.after(cuts), daily.usual_rate(cuts) * (last - first - cuts))
        for daily in (started, ended)
    )
    cut = int(cuts[np.argmax(evidence)])
    is_future = _is_future(started, ended, cut)
    return (last if is_future is False else first + cut), is_future is not None


def _is_future(started: _DailyCounts, ended: _DailyCounts, cut: int) -> bool | None:
    """Whether the dates after day `cut` lie in the future, or None if that is unclear."""
    starts_stop, starts_thin = (started.has_fallen(cut, share) for share in (_STOPPED, _THINNED))
    ends_stop, ends_thin = (ended.has_fallen(cut, share) for share in (_STOPPED, _THINNED))
    after_notice = cut + _DAYS_OF_NOTICE
    if starts_stop and not ended.after(after_notice):
        # Ends that go on at just their usual rate fit a fixed notice, and a pause in sales too.
        return not ended.after(cut) or ended.has_changed(cut)
    # Where sales have ended, people go on leaving. Scheduled ends are few once notice has run out.
    next_month = ended.after(after_notice) - ended.after(after_notice + _DAYS_OF_NOTICE)
    few_later = next_month <= _THINNED * ended.usual_rate(np.array(cut)) * _DAYS_OF_NOTICE
    if few_later and (ends_stop or (starts_thin and ends_thin)):
        return True
    # Where dates come only once a month, one thin day proves nothing.
    is_spread = np.count_nonzero(np.diff(started.before[cut + 1 :])) > 1
    return None if starts_thin and ends_thin is None and is_spread else False


def _evidence_of_a_fall(found: Ints, expected: Floats | float) -> Floats:
    """Return the Poisson log-likelihood ratio for a rate below the expected one, else 0."""
    found = np.minimum(found, expected)
    return np.asarray(expected - found + found * np.log((found + 1e-9) / (expected + 1e-9)))


def first_day(counts: Mapping[int, int]) -> int:
    """Return the earliest day in `counts`, ignoring early outliers as `without_strays` does."""
    return -without_strays({-day: count for day, count in counts.items()})


def without_strays(counts: Mapping[int, int]) -> int:
    """Return the latest day in `counts` (rows by day), ignoring late outliers.

    Outliers are dates that lie past an unusually long gap, up to about 1% of the rows.
    """
    days = np.array(sorted(counts, reverse=True))
    later = np.cumsum([counts[day] for day in days])
    gaps = -np.diff(days)
    few = int(np.searchsorted(later[:-1], 1 + later[-1] // 100, "right"))
    nearby = gaps[few : few + _GAPS_COMPARED]
    limit = _GAPS_TO_A_STRAY * np.median(nearby) if len(nearby) == _GAPS_COMPARED else np.inf
    strays = np.flatnonzero(gaps[:few] > np.clip(limit, _FEWEST_DAYS_TO_A_STRAY, 366))
    return int(days[strays[-1] + 1 if len(strays) else 0])
