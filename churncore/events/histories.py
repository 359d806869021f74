"""Purchase histories: log lines summed by customer and day, and sorted so a period is a slice."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats, Ints
from churncore.events.lines import AMOUNT, DAY, ORDER
from churncore.events.overlaps import OVERLAP, overlapping_lines
from churncore.outcomes.schema import ID, Schema

# A key packs a customer and a day into one integer. The day is offset by _ZERO, so that
# subtracting a lookback from a key never reaches the previous customer.
_BITS = 18
_ZERO = 1 << (_BITS - 1)
NEVER = _ZERO - 1
"""Stands for the next purchase day of a customer who does not buy again."""


def keys_of(customers: Ints, days: Ints | int) -> Ints:
    """Pack customer numbers and days into int64 keys that sort by customer and then by day."""
    return (customers.astype(np.int64) << _BITS) + (days + _ZERO)


def customers_and_days(keys: Ints) -> tuple[Ints, Ints]:
    """Unpack keys from `keys_of` into their customer numbers and days."""
    return keys >> _BITS, (keys & ((1 << _BITS) - 1)) - _ZERO


def next_days(keys: Ints) -> Ints:
    """Return, for each of the sorted `keys`, the day of the customer's next key, or `NEVER`."""
    customers, days = customers_and_days(keys)
    following = np.full(len(keys), NEVER)
    following[:-1] = np.where(customers[1:] == customers[:-1], days[1:], NEVER)
    return following


@dataclass(frozen=True)
class Category:
    """One of a log's text columns, summarised by purchase day."""

    values: pa.Array
    """The column's distinct values, in lower case and sorted."""
    latest: Ints
    """Each purchase day's value, as an index into `values`.

    Of several on one day, the last in the alphabet is taken, so the rows' order does not matter.
    """
    seen: Ints
    """A sorted key for each purchase line, with a (customer, value) pair in the customer's place.
    """


@dataclass(frozen=True)
class Histories:
    """The purchase histories of a shard's customers.

    Unless noted, an array has an entry for each day on which a customer bought, in the order of
    `keys`.
    """

    ids: pa.Array
    """The distinct customer ids, sorted. A customer's number is their index here."""
    keys: Ints
    """The sorted (customer, day) keys of the purchase days. See `keys_of`."""
    transactions: Floats
    items: Floats
    spend: Floats
    return_keys: Ints
    """The sorted (customer, day) key of each return."""
    returned: Floats
    """The positive amount of each return, in the order of `return_keys`."""
    numbers: dict[str, tuple[Floats, Floats]]
    """For each other numeric column: each day's sum, and its count of non-missing values."""
    categories: dict[str, Category]
    counts: Counter[str]
    """Counts of customers, transactions, returns and so on, for `summary.json`."""


def build_histories(lines: pa.Table, log: Schema) -> Histories:
    """Sum parsed log lines into a daily purchase history for each customer.

    Copies from overlapping exports are dropped. An order with a negative total is a return.

    Args:
        lines: Every line of the customers concerned, in any order, from `parse_lines`.
        log: The log's schema, whose features are its other columns.
    """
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
    """Group lines into orders. Lines with one order number on different days are different orders.

    Returns:
        Each order's index of customer and day (as in `day`), each order's total, and each line's
        order index.
    """
    amount, line_numbers = np.asarray(lines[AMOUNT]), np.arange(len(lines))
    if ORDER not in lines.column_names:
        return day, amount, line_numbers
    coded = lines[ORDER].combine_chunks().dictionary_encode()
    unnamed = np.asarray(pc.equal(lines[ORDER], ""))
    codes = np.where(unnamed, len(lines) + line_numbers, coded.indices.to_numpy())
    orders, order = np.unique(day * 2 * len(lines) + codes, return_inverse=True)
    return orders // (2 * len(lines)), np.asarray(np.bincount(order, amount), float), order


def _coded(column: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """Return a text column's sorted distinct values, and each cell's index among them."""
    coded = column.combine_chunks().dictionary_encode()
    places = np.asarray(pc.rank(coded.dictionary), np.int32) - 1
    return coded.dictionary.sort(), places[coded.indices.to_numpy()]
