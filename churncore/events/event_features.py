"""Features of a table of events, as they stood at each snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.events import feature_names as names
from churncore.events.stretches import Stretch
from churncore.outcomes.schema import EventColumns

TIME = "_time"
# A key is a customer and a time in one number. Any time fits between two customers.
_SPAN = 2.0**22

Features = Iterator[tuple[str, Floats]]


@dataclass(frozen=True)
class Snapshots:
    """The moments at which features are wanted."""

    customers: Ints
    time: Floats
    start: Floats
    """When each one's spell started."""


def event_features(
    events: Mapping[str, np.ndarray],
    customers: Ints,
    snapshots: Snapshots,
    columns: EventColumns,
    windows: Sequence[float],
) -> dict[str, Floats]:
    """Compute one table's features. Each uses only what was known at its snapshot's time.

    Args:
        events: The events' `TIME`, numbers, second dates, and categories as codes, by column.
        customers: Each event's customer, in the codes that `snapshots` uses.
        snapshots: The moments. Sorting them by customer and time makes this faster.
        columns: Which columns give features.
        windows: The six lengths of time that features look back, from the shortest.

    Returns:
        Float32 arrays by the feature's name. They are NaN before the table begins.
    """
    keys = customers * _SPAN + events[TIME]
    order = _in_order(keys, [events[name] for name in columns.numbers])
    past = _Past(keys[order], snapshots, windows, columns.first_time)
    events = {name: values[order] for name, values in events.items()}
    found = dict(past.activity(columns.name, None))
    for column, values in columns.categories.items():
        for code, value in enumerate(values):
            name, picked = names.series_name(columns.name, column, value), events[column] == code
            found |= past.activity(name, picked)
            for number in columns.numbers if column == columns.measured_by else ():
                measured = np.where(picked, events[number], np.nan)
                found |= past.values(names.column_name(name, number), measured)
    for number in () if columns.measured_by else columns.numbers:
        found |= past.values(names.column_name(columns.name, number), events[number])
    for column in columns.dates:
        found |= past.waiting(
            names.column_name(columns.name, column), events[column] - events[TIME]
        )
    features = {name: feature.astype(np.float32) for name, feature in found.items()}
    for feature in features.values():
        feature[past.is_unknown] = np.nan
    return dict(features)


def _in_order(keys: Floats, tie_breakers: list[np.ndarray]) -> Ints:
    """Sort events so that which of one day's is the latest does not depend on the file's order."""
    return np.lexsort((*tie_breakers, keys)) if tie_breakers else np.argsort(keys)


class _Past:
    """Where each snapshot's past lies among some events that are sorted by their keys."""

    def __init__(
        self, keys: Floats, snapshots: Snapshots, windows: Sequence[float], first_time: float | None
    ) -> None:
        self._keys, self._windows = keys, windows
        self._now = snapshots.customers * _SPAN + snapshots.time
        self._origin = (snapshots.customers - 0.5) * _SPAN
        self._end, self._first = (
            np.searchsorted(keys, k, "right") for k in (self._now, self._origin)
        )
        self._since = {w: np.searchsorted(keys, self._now - w, "right") for w in windows}
        # Rates count only the time in which the customer was there and the table was kept.
        first_event = np.append(keys, np.inf)[self._first]
        seen = np.maximum(snapshots.time - snapshots.start, self._now - first_event)
        kept = snapshots.time - (-np.inf if first_time is None else first_time)
        self._seen, self.is_unknown = np.minimum(seen, kept).clip(0) + 1, kept < 0

    def activity(self, name: str, picked: Bools | None) -> Features:
        """How often some events happen, how that compares with before, and when the last did."""
        shortest, short, usual, longer, _, longest = self._windows
        before = np.arange(len(self._keys) + 1) if picked is None else _counted(picked)
        total = before[self._end]
        counts = {w: total - before[since] for w, since in self._since.items()}
        lengths = {w: np.minimum(self._seen, w) for w in self._windows}
        for window in self._windows if picked is None else (short, longer, longest):
            yield names.RATE.format(name, window), counts[window] * window / lengths[window]
        for window in (shortest, short, usual, longer) if picked is None else (usual,):
            earlier, length = counts[longest] - counts[window], lengths[longest] - lengths[window]
            expected = ratio(earlier * lengths[window], length)
            # A difference of square roots has the same noise for busy and for quiet customers.
            yield (
                names.CHANGE.format(name, window),
                np.sqrt(counts[window] + 0.375) - np.sqrt(expected + 0.375),
            )
        keys = self._keys if picked is None else self._keys[picked]
        waited = self._now - np.append(-np.inf, keys)[total]
        yield (
            names.SINCE_THE_LAST.format(name),
            np.where(total > before[self._first], waited, np.nan),
        )

    def values(self, name: str, values: Floats) -> Features:
        """The latest value of a number, its recent sum and its means."""
        is_known = ~np.isnan(values)
        known, before = values[is_known], _counted(is_known)
        end, first = before[self._end], before[self._first]
        latest = np.where(end > first, np.append(np.nan, known)[end], np.nan)
        recent, year = (Stretch(before[self._since[self._windows[n]]], end) for n in (3, 5))
        recent_sum, usual = recent.total(known), ratio(year.total(known), year.size)
        yield names.LATEST.format(name), latest
        yield names.SUM.format(name, self._windows[3]), recent_sum
        yield names.MEAN.format(name, self._windows[3]), ratio(recent_sum, recent.size)
        yield names.MEAN.format(name, self._windows[5]), usual
        yield names.LATEST_LESS_MEAN.format(name), latest - usual

    def waiting(self, name: str, delays: Floats) -> Features:
        """The state of a second date, which counts as empty until it has passed."""
        is_closed = ~np.isnan(delays)
        closing = np.where(is_closed, self._keys + delays.clip(0), np.inf)
        order = np.argsort(closing[is_closed], kind="stable")
        closed = closing[is_closed][order]
        end, first = (np.searchsorted(closed, k, "right") for k in (self._now, self._origin))
        yield names.NUMBER_AWAITED.format(name), (self._end - self._first) - (end - first)
        # Of one day's events, the last to close stands for all.
        firsts = np.flatnonzero(np.diff(self._keys, prepend=-np.inf))
        days = np.searchsorted(firsts, self._end)
        latest = np.append(-np.inf, self._keys[firsts])[days]
        closes = np.append(-np.inf, np.maximum.reduceat(closing, firsts))[days]
        is_open = (self._end > self._first) & (closes > self._now)
        yield names.IS_AWAITED.format(name), is_open.astype(float)
        yield names.AWAITED_FOR.format(name), np.where(is_open, self._now - latest, np.nan)
        year = Stretch(np.searchsorted(closed, self._now - self._windows[5], "right"), end)
        yield names.MEAN_DELAY.format(name), ratio(year.total(delays[is_closed][order]), year.size)


def _counted(picked: Bools) -> Ints:
    """Return, for each place from 0 to the end, how many picked events lie before it."""
    counts = np.zeros(len(picked) + 1, np.int32)
    np.cumsum(picked, out=counts[1:])
    return counts
