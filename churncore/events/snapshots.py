"""Snapshots: an active customer's features on a date, and the days to their next transaction."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats, Ints, ratio
from churncore.config import Durations
from churncore.events.event_features import Snapshots
from churncore.events.event_shards import ShardEvents
from churncore.events.histories import (
    Category,
    Histories,
    build_histories,
    customers_and_days,
    keys_of,
    next_days,
)
from churncore.events.lines import AMOUNT, DAY
from churncore.events.stretches import Stretch
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.dates import day_of

OUTCOME = Durations(
    duration="days_to_next", event="came_back", censor_time="days_followed", unit="days"
)
"""The outcome columns of a snapshot table, which make it a table of durations."""
RECENCY, SPEND, PURCHASE_DAYS = "days_since_last", "recent_spend", "purchase_days_ever"
FIRST_PURCHASE, SPEND_EVER = "days_since_first", "spend_ever"
GROWING = (
    *(FIRST_PURCHASE, "first_day", PURCHASE_DAYS, SPEND_EVER, "purchase_rate"),
    *("mean_gap", "longest_gap", "gap_variation", "purchase_days_a_month", "spend_a_month"),
    "purchase_days_fading_120d",
)
"""The features whose distribution drifts merely because the log gets longer."""
LATEST, MEAN, DISTINCT = "latest {}", "mean {}", "distinct {}"
_RECENT_DAYS, _FADING_DAYS = (30, 60, 90), (30, 120)
_SNAPSHOTS_AT_ONCE = 65_536


def active_on(histories: Histories, dates: Ints, lookback: int) -> tuple[Ints, Ints]:
    """Find, for each purchase day, the snapshot dates on which it is the customer's latest.

    Args:
        histories: The customers' purchase days.
        dates: The snapshot dates, sorted.
        lookback: For how many days a purchase keeps a customer active.

    Returns:
        The index in `dates` of the first such date, and the number of such dates. Both have the
        shape (purchase days,).
    """
    days = customers_and_days(histories.keys)[1]
    first = np.searchsorted(dates, days)
    until = np.minimum(next_days(histories.keys), days + lookback)
    return first, np.searchsorted(dates, until) - first


def build_snapshots(
    histories: Histories, log: Schema, dates: Ints, events: ShardEvents | None = None
) -> Iterator[pa.RecordBatch]:
    """Build a snapshot for each customer on each date when they have a purchase in the lookback.

    Args:
        histories: The customers' purchase days.
        log: The log's schema, with its lookback, first day and as-of date decided.
        dates: The snapshot dates, sorted, as days since 1970-01-01.
        events: The same customers' other events, if the log has tables of them.

    Yields:
        Batches with the id, the `OUTCOME` columns and the features.
    """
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
        batch_latest, today = (
            latest[at : at + _SNAPSHOTS_AT_ONCE],
            date[at : at + _SNAPSHOTS_AT_ONCE],
        )
        wait, followed = past.following[batch_latest] - today, day_of(settings.as_of) - today
        outcome = {
            log.columns.id: histories.ids.take(past.customers[batch_latest]),
            OUTCOME.duration: np.minimum(wait, followed),
            OUTCOME.event: wait <= followed,
            OUTCOME.censor_time: followed,
        }
        features = past.features(batch_latest, today)
        if events and log.snapshots:
            start = (today - np.asarray(features[FIRST_PURCHASE])).astype(float)
            moments = Snapshots(past.customers[batch_latest], today.astype(float), start)
            features |= events.features(moments, log.snapshots.windows)
        yield pa.record_batch(outcome | features)


def feature_names(log: Schema) -> list[str]:
    """Return the names of a log's snapshot features, found by building one dummy snapshot."""
    assert log.as_of is not None
    line: dict[str, list[object]] = {ID: ["someone"], DAY: [day_of(log.as_of)], AMOUNT: [1.0]}
    line |= {f.key: [1.0 if f.kind == "number" else ""] for f in log.features}
    histories = build_histories(pa.table(line), log)
    (batch,) = build_snapshots(histories, log, np.array(line[DAY]))
    return [*batch.schema.names[1 + len(OUTCOME.columns) :], *event_feature_names(log)]


def event_feature_names(log: Schema) -> list[str]:
    """Return the names of the features that a log's tables of events give."""
    if log.snapshots is None:
        return []
    none, moment = ShardEvents({}, 0, np.zeros(1), log.snapshots.tables), np.zeros(1, int)
    return list(none.features(Snapshots(moment, moment, moment), log.snapshots.windows))


class _Past:
    """Computes snapshot features, using no transaction after the snapshot's date."""

    def __init__(self, histories: Histories, lookback: int, origin: int, priced: bool) -> None:
        self._histories, self._lookback, self._priced = histories, lookback, priced
        self.customers, self._days = customers_and_days(histories.keys)
        self._origin = origin
        self._weights = {days: self._growth(self._days, days) for days in _FADING_DAYS}
        self.following = next_days(histories.keys)
        self._gaps = (self.following - self._days).astype(float)
        self._squared_gaps = self._gaps**2
        self._in_view = {
            name: self._spells(category) for name, category in histories.categories.items()
        }

    def features(self, latest: Ints, today: Ints) -> dict[str, pa.Array]:
        """Return the features of a batch of snapshots, by name.

        Args:
            latest: The index in the histories of each snapshot's latest purchase day.
            today: Each snapshot's date.
        """
        histories = self._histories
        now = keys_of(self.customers[latest], today)
        recent = Stretch.of(histories.keys, now, self._lookback)
        ever = Stretch(np.searchsorted(self.customers, self.customers[latest]), recent.end)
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

    def _activity(self, now: Ints, recent: Stretch) -> dict[str, np.ndarray]:
        """Return the features that count transactions within the lookback."""
        histories = self._histories
        transactions = recent.total(histories.transactions)
        features = {
            "transactions": transactions,
            "purchase_days": recent.size,
            "items_per_transaction": recent.total(histories.items) / transactions,
        }
        for days in _RECENT_DAYS:
            # The snapshot's own day comes on top of these days.
            stretch = Stretch.of(histories.keys, now, min(days + 1, self._lookback))
            features[f"transactions_{days}d"] = count = stretch.total(histories.transactions)
            features[f"share_{days}d"] = count / transactions
        return features

    def _rhythm(self, today: Ints, recent: Stretch, ever: Stretch) -> dict[str, np.ndarray]:
        """Return the features on recency and on the gaps between purchase days."""
        last, first = self._days[ever.end - 1], self._days[ever.first]
        gaps = Stretch(ever.first, ever.end - 1)
        mean_gap = ratio(last - first, gaps.size)
        variance = ratio(gaps.total(self._squared_gaps), gaps.size) - mean_gap**2
        return {
            RECENCY: today - last,
            FIRST_PURCHASE: today - first,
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
        self, now: Ints, recent: Stretch, ever: Stretch, transactions: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the features on spend and returns."""
        histories = self._histories
        spend = recent.total(histories.spend)
        later_half = Stretch.of(histories.keys, now, -(-self._lookback // 2))
        returns = Stretch.of(histories.return_keys, now, self._lookback)
        returned = returns.total(histories.returned)
        return {
            SPEND: np.maximum(spend - returned, 0),
            "mean_amount": spend / transactions,
            "last_day_spend": histories.spend[recent.end - 1],
            SPEND_EVER: ever.total(histories.spend),
            "spend_trend": ratio(later_half.total(histories.spend), spend),
            "returns": returns.size,
            "returned_share": ratio(returned, spend),
        }

    def _over_the_log(self, today: Ints, ever: Stretch) -> dict[str, np.ndarray]:
        """Return the features that count from the log's first day and not from the customer's.

        The log cuts off the start of older histories, so a customer's first day in it may not be
        their true first.
        """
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
        """Return exp(days since the log's start / scale). A ratio of two gives a decay weight."""
        return np.asarray(np.exp(np.clip((days - self._origin) / scale, -600, 600)))

    def _spells(self, category: Category) -> tuple[Ints, Ints]:
        """Return the sorted keys at which each line starts and stops counting as a distinct value.

        A line counts until the customer's next line with that value, or until it leaves the
        lookback.
        """
        pairs, days = customers_and_days(category.seen)
        ends = np.minimum(next_days(category.seen), days + self._lookback)
        customers = pairs // max(len(category.values), 1)
        return np.sort(keys_of(customers, days)), np.sort(keys_of(customers, ends))
