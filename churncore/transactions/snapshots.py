"""Each active customer as they stood on some dates, and the time to their next transaction."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats, Ints, ratio
from churncore.config import Durations
from churncore.schema import ID, Schema
from churncore.transactions.histories import (
    Category,
    Histories,
    build_histories,
    customers_and_days,
    keys_of,
    next_days,
)
from churncore.transactions.lines import AMOUNT, DAY
from churncore.values.dates import day_of

OUTCOME = Durations(
    duration="days_to_next", event="came_back", censor_time="days_followed", unit="days"
)
RECENCY, SPEND, PURCHASE_DAYS = "days_since_last", "recent_spend", "purchase_days_ever"
GROWING = (
    *("days_since_first", "first_day", PURCHASE_DAYS, "spend_ever", "purchase_rate"),
    *("mean_gap", "longest_gap", "gap_variation", "purchase_days_a_month", "spend_a_month"),
    "purchase_days_fading_120d",
)
"""The features that move with the length of the log."""
LATEST, MEAN, DISTINCT = "latest {}", "mean {}", "distinct {}"
_RECENT_DAYS, _FADING_DAYS = (30, 60, 90), (30, 120)
_SNAPSHOTS_AT_ONCE = 65_536


@dataclass(frozen=True)
class _Stretch:
    """For each snapshot, the entries from `first` up to `end` of an array in the order of keys."""

    first: Ints
    end: Ints

    @classmethod
    def of(cls, keys: Ints, now: Ints, days: int) -> "_Stretch":
        """The last `days` days, the snapshot's own among them."""
        return cls(np.searchsorted(keys, now - days, "right"), np.searchsorted(keys, now, "right"))

    @property
    def size(self) -> Ints:
        return self.end - self.first

    def total(self, values: np.ndarray, combine: np.ufunc = np.add) -> Floats:
        """Differences of a running sum would let later rows in, through their rounding."""
        low, high = self.first.min(), self.end.max()
        edges = np.stack([self.first, self.end], axis=1).ravel() - low
        totals = combine.reduceat(np.append(values[low:high], 0.0), edges)[::2]
        return np.where(self.size > 0, totals, 0)


def active_on(histories: Histories, dates: Ints, lookback: int) -> tuple[Ints, Ints]:
    """For each purchase day: the first of the dates on which it is the latest, and on how many."""
    days = customers_and_days(histories.keys)[1]
    first = np.searchsorted(dates, days)
    until = np.minimum(next_days(histories.keys), days + lookback)
    return first, np.searchsorted(dates, until) - first


def build_snapshots(histories: Histories, log: Schema, dates: Ints) -> Iterator[pa.RecordBatch]:
    """A row for each customer and each of the sorted dates with a purchase in the lookback."""
    settings = log.transactions
    assert settings is not None
    assert settings.lookback is not None
    assert settings.as_of is not None
    assert settings.observed_from is not None
    first, counts = active_on(histories, dates, settings.lookback)
    latest = np.repeat(np.arange(len(counts)), counts)
    date = dates[first[latest] + np.arange(len(latest)) - (np.cumsum(counts) - counts)[latest]]
    past = _Past(
        histories, settings.lookback, day_of(settings.observed_from), bool(settings.amount)
    )
    for at in range(0, len(latest), _SNAPSHOTS_AT_ONCE):
        own, today = latest[at : at + _SNAPSHOTS_AT_ONCE], date[at : at + _SNAPSHOTS_AT_ONCE]
        wait, followed = past.following[own] - today, day_of(settings.as_of) - today
        outcome = {
            log.columns.id: histories.ids.take(past.customers[own]),
            OUTCOME.duration: np.minimum(wait, followed),
            OUTCOME.event: wait <= followed,
            OUTCOME.censor_time: followed,
        }
        yield pa.record_batch(outcome | past.features(own, today))


def feature_names(log: Schema) -> list[str]:
    """The features that a log's snapshots have, as one made-up line shows."""
    assert log.as_of is not None
    line: dict[str, list[object]] = {ID: ["someone"], DAY: [day_of(log.as_of)], AMOUNT: [1.0]}
    line |= {f.key: [1.0 if f.kind == "number" else ""] for f in log.features}
    histories = build_histories(pa.table(line), log)
    (batch,) = build_snapshots(histories, log, np.array(line[DAY]))
    return list(batch.schema.names[1 + len(OUTCOME.columns) :])


class _Past:
    """Features, which see nothing after the snapshot's date."""

    def __init__(self, histories: Histories, lookback: int, origin: int, priced: bool) -> None:
        self._histories, self._lookback, self._priced = histories, lookback, priced
        self.customers, self._days = customers_and_days(histories.keys)
        self._origin = origin
        self._weights = {days: self._growth(self._days, days) for days in _FADING_DAYS}
        self.following = next_days(histories.keys)
        self._gaps = (self.following - self._days).astype(float)
        self._squared_gaps = self._gaps**2
        self._in_view = {name: self._spells(some) for name, some in histories.categories.items()}

    def features(self, latest: Ints, today: Ints) -> dict[str, pa.Array]:
        """The features on these dates, given the place of each one's latest purchase day."""
        histories = self._histories
        now = keys_of(self.customers[latest], today)
        recent = _Stretch.of(histories.keys, now, self._lookback)
        ever = _Stretch(np.searchsorted(self.customers, self.customers[latest]), recent.end)
        numbers = self._activity(now, recent) | self._rhythm(today, recent, ever)
        if self._priced:
            numbers |= self._money(now, recent, ever, numbers["transactions"])
        numbers |= self._over_the_log(today, ever)
        for name, (sums, counts) in histories.numbers.items():
            numbers[MEAN.format(name)] = ratio(recent.total(sums), recent.total(counts))
        texts = {}
        for name, category in histories.categories.items():
            starts, ends = (np.searchsorted(keys, now, "right") for keys in self._in_view[name])
            numbers[DISTINCT.format(name)] = starts - ends
            texts[LATEST.format(name)] = category.values.take(category.latest[latest])
        return {name: pa.array(v.astype(np.float32)) for name, v in numbers.items()} | texts

    def _activity(self, now: Ints, recent: _Stretch) -> dict[str, np.ndarray]:
        histories = self._histories
        transactions = recent.total(histories.transactions)
        features = {
            "transactions": transactions,
            "purchase_days": recent.size,
            "items_per_transaction": recent.total(histories.items) / transactions,
        }
        for days in _RECENT_DAYS:
            # The snapshot's own day comes on top of these days.
            stretch = _Stretch.of(histories.keys, now, min(days + 1, self._lookback))
            features[f"transactions_{days}d"] = count = stretch.total(histories.transactions)
            features[f"share_{days}d"] = count / transactions
        return features

    def _rhythm(self, today: Ints, recent: _Stretch, ever: _Stretch) -> dict[str, np.ndarray]:
        last, first = self._days[ever.end - 1], self._days[ever.first]
        gaps = _Stretch(ever.first, ever.end - 1)
        mean_gap = ratio(last - first, gaps.size)
        variance = ratio(gaps.total(self._squared_gaps), gaps.size) - mean_gap**2
        return {
            RECENCY: today - last,
            "days_since_first": today - first,
            PURCHASE_DAYS: ever.size,
            "purchase_rate": 30 * ever.size / (today - first + 30),
            "mean_gap": mean_gap,
            "last_gap": np.where(gaps.size > 0, self._gaps[np.maximum(gaps.end - 1, 0)], np.nan),
            "longest_gap": np.where(gaps.size > 0, gaps.total(self._gaps, np.maximum), np.nan),
            "gap_variation": np.where(gaps.size > 1, np.sqrt(variance.clip(0)) / mean_gap, np.nan),
            "gaps_overdue": (today - last) / mean_gap,
            "mean_days_ago": today - recent.total(self._days) / recent.size,
        }

    def _money(
        self, now: Ints, recent: _Stretch, ever: _Stretch, transactions: np.ndarray
    ) -> dict[str, np.ndarray]:
        histories = self._histories
        spend = recent.total(histories.spend)
        later_half = _Stretch.of(histories.keys, now, -(-self._lookback // 2))
        returns = _Stretch.of(histories.return_keys, now, self._lookback)
        returned = returns.total(histories.returned)
        return {
            SPEND: np.maximum(spend - returned, 0),
            "mean_amount": spend / transactions,
            "last_day_spend": histories.spend[recent.end - 1],
            "spend_ever": ever.total(histories.spend),
            "spend_trend": ratio(later_half.total(histories.spend), spend),
            "returns": returns.size,
            "returned_share": ratio(returned, spend),
        }

    def _over_the_log(self, today: Ints, ever: _Stretch) -> dict[str, np.ndarray]:
        """A log cuts into old histories, so these count from its start and not the customer's."""
        months = np.maximum(today - self._origin, 0) / 30 + 1
        features = {
            "first_day": self._days[ever.first] - self._origin,
            "purchase_days_a_month": ever.size / months,
        }
        if self._priced:
            features["spend_a_month"] = ever.total(self._histories.spend) / months
        for days, weights in self._weights.items():
            features[f"purchase_days_fading_{days}d"] = ever.total(weights) / self._growth(
                today, days
            )
        return features

    def _growth(self, days: Ints, scale: int) -> Floats:
        return np.asarray(np.exp(np.clip((days - self._origin) / scale, -600, 600)))

    def _spells(self, category: Category) -> tuple[Ints, Ints]:
        """The sorted keys at which a line starts, and stops, standing for its value."""
        pairs, days = customers_and_days(category.seen)
        ends = np.minimum(next_days(category.seen), days + self._lookback)
        customers = pairs // max(len(category.values), 1)
        return np.sort(keys_of(customers, days)), np.sort(keys_of(customers, ends))
