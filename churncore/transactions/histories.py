"""Customers' lines, summed by day and sorted, so that any stretch of a history is a slice."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats, Ints
from churncore.schema import ID, Schema
from churncore.transactions.lines import AMOUNT, DAY, ORDER
from churncore.transactions.overlaps import OVERLAP, overlapping_lines

# A key is a customer and a day in one number. There is room for a lookback before any day.
_BITS = 18
_ZERO = 1 << (_BITS - 1)
NEVER = _ZERO - 1


def keys_of(customers: Ints, days: Ints | int) -> Ints:
    """Numbers that sort by customer, and then by day."""
    return (customers.astype(np.int64) << _BITS) + (days + _ZERO)


def customers_and_days(keys: Ints) -> tuple[Ints, Ints]:
    """What the keys were made of."""
    return keys >> _BITS, (keys & ((1 << _BITS) - 1)) - _ZERO


def next_days(keys: Ints) -> Ints:
    """For each of some sorted keys: the same customer's next day, or `NEVER`."""
    customers, days = customers_and_days(keys)
    following = np.full(len(keys), NEVER)
    following[:-1] = np.where(customers[1:] == customers[:-1], days[1:], NEVER)
    return following


@dataclass(frozen=True)
class Category:
    """A log's column of text, over the days with a purchase."""

    values: pa.Array
    latest: Ints
    """Each day's value. Of several it is the last in the alphabet, whatever the rows' order."""
    seen: Ints
    """Sorted keys of days, for which each pair of a customer and a value counts as a customer."""


@dataclass(frozen=True)
class Histories:
    """Arrays with an entry for each day on which a customer bought, in the order of `keys`."""

    ids: pa.Array
    keys: Ints
    transactions: Floats
    items: Floats
    spend: Floats
    return_keys: Ints
    """One for each return, like `returned`."""
    returned: Floats
    numbers: dict[str, tuple[Floats, Floats]]
    """For each other column of numbers: the day's sum, and how many values it has."""
    categories: dict[str, Category]
    counts: Counter[str]
    """What `summary.json` tells of these lines."""


def build_histories(lines: pa.Table, log: Schema) -> Histories:
    """The histories of customers whose lines are all here, in any order."""
    ids, customer = _coded(lines[ID])
    keys, day = np.unique(keys_of(customer, np.asarray(lines[DAY])), return_inverse=True)
    if (extra := overlapping_lines(lines, day)).any():
        lines, customer, day = lines.filter(~extra), customer[~extra], day[~extra]
    order_day, total, order = _orders(lines, day)
    # An order that adds up to nothing may miss 0 by a rounding error.
    bought = total > -1e-9
    transactions = np.bincount(order_day, bought, len(keys))
    active = transactions > 0
    kept = bought[order]

    def by_day(values: np.ndarray) -> Floats:
        return np.asarray(np.bincount(day, np.where(kept, values, 0), len(keys))[active], float)

    numbers, categories = {}, {}
    for feature in log.features:
        if feature.kind == "number":
            values = np.asarray(lines[feature.key])
            numbers[feature.name] = by_day(np.nan_to_num(values)), by_day(~np.isnan(values))
        else:
            texts, codes = _coded(pc.utf8_lower(lines[feature.key]))
            latest = np.zeros(len(keys), np.int32)
            np.maximum.at(latest, day[kept], codes[kept])
            pairs = customer.astype(np.int64) * len(texts) + codes
            seen = np.sort(keys_of(pairs, np.asarray(lines[DAY]))[kept])
            categories[feature.name] = Category(texts, latest[active], seen)

    returns = np.flatnonzero(~bought)
    returns = returns[np.argsort(order_day[returns], kind="stable")]
    days_of_each = np.bincount(customers_and_days(keys[active])[0], minlength=len(ids))
    counts = {
        "customers": np.count_nonzero(days_of_each),
        "transactions": bought.sum(),
        "line_items_grouped": len(lines) - len(total),
        "returns": len(returns),
        "same_day_purchases": bought.sum() - active.sum(),
        "customers_with_one_purchase_day": (days_of_each == 1).sum(),
        "customers_with_only_returns": (days_of_each == 0).sum(),
    }
    if extra.any():
        counts[OVERLAP] = extra.sum()
    return Histories(
        ids=ids,
        keys=keys[active],
        transactions=np.asarray(transactions[active], float),
        items=by_day(kept),
        spend=by_day(np.asarray(lines[AMOUNT])),
        return_keys=keys[order_day[returns]],
        returned=-total[returns],
        numbers=numbers,
        categories=categories,
        counts=Counter({name: int(count) for name, count in counts.items()}),
    )


def _orders(lines: pa.Table, day: Ints) -> tuple[Ints, Floats, Ints]:
    """Each order's day and total, and each line's order. Lines on another day are another order."""
    amount, own = np.asarray(lines[AMOUNT]), np.arange(len(lines))
    if ORDER not in lines.column_names:
        return day, amount, own
    coded = lines[ORDER].combine_chunks().dictionary_encode()
    unnamed = np.asarray(pc.equal(lines[ORDER], ""))
    codes = np.where(unnamed, len(lines) + own, coded.indices.to_numpy())
    orders, order = np.unique(day * 2 * len(lines) + codes, return_inverse=True)
    return orders // (2 * len(lines)), np.asarray(np.bincount(order, amount), float), order


def _coded(column: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """The distinct texts in order, and each cell's place among them."""
    coded = column.combine_chunks().dictionary_encode()
    places = np.asarray(pc.rank(coded.dictionary), np.int32) - 1
    return coded.dictionary.sort(), places[coded.indices.to_numpy()]
