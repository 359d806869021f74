"""Refuses tables that have a log's columns but not its meaning: monthly tables and paid periods.

As a log, a monthly table's rows of 0 revenue would be purchases, and someone who has paid for a
year would seem to have stopped buying.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints
from churncore.errors import ChurncastError
from churncore.events.histories import customers_and_days, keys_of
from churncore.io.tables.parts import Part, concatenate_cells, is_text
from churncore.outcomes.schema import Schema
from churncore.parsing.dates import parse_dates, without_placeholders
from churncore.parsing.flags import parse_left
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_category, name_words
from preprocessor.features.types import Unusable, typed_kind
from preprocessor.profiling.sample import Sample

_PERIODS = {"month": (28, 31), "week": (7, 7)}  # the shortest and the longest, in days
_FEWEST, _PROBED = 10, 200
_MOST, _NEARLY_ALL, _HARDLY_ANY = 0.8, 0.9, 0.02
_SHORTEST_PERIOD, _LONGEST_PERIOD = 6, 1200
_ABOVE_CHANCE = 0.4

_RECURRING_NAMES = {"mrr", "arr"}
_REVENUE_NAMES = {*_RECURRING_NAMES, "revenue", "amount", "spend", "sales"}
_ADJUSTMENT_NAMES = {"discount", "coupon", "credit", "refund", "refunded", "tax", "fee", "change"}
_PERIOD_NAMES = {"month", "week", "period", "snapshot"}
_PAYMENT_NAMES = {"billing", "billed", "invoice", "payment", "paid", "charge", "order"}
_ACTIVE_NAMES = {"active", "status", "subscribed"}
_EVENT_NAMES = {"churn", "churned", "left", "cancelled", "canceled"}
_START_NAMES = {"start", "starts", "from", "begin"}
_END_NAMES = {
    *("end", "ends", "until", "till", "to", "through", "thru", "next", "renewal", "renews"),
    *("expire", "expires", "expiry", "expiration"),
}
_HANDLING_NAMES = {"due", "ship", "shipping", "shipped", "delivery", "delivered", "return"}


@dataclass(frozen=True)
class _Lines:
    """The dated rows of a sample of whole customers."""

    cells: pa.RecordBatch
    schema: Schema
    customer: Ints
    day: Ints

    def dates(self, name: str, rows: int | None = None) -> Floats:
        """Parse a column as days since 1970, or only its first `rows`."""
        return _dates(self.cells[name][:rows], self.schema)

    def last_day(self, where: Bools) -> Floats:
        """Return each customer's last day among the rows in `where`, or -inf if there is none."""
        last = np.full(self.customer.max() + 1, -np.inf)
        np.maximum.at(last, self.customer[where], self.day[where].astype(float))
        return last

    @property
    def end(self) -> float:
        """About the last day of the log, which a few mistyped dates do not move."""
        return float(np.quantile(self.day, 0.99, method="higher"))


def period_bound_columns(parts: Sequence[Part]) -> list[str]:
    """Name the columns that may bound a paid period. They are sampled even if they are excluded."""
    names = _named(parts[0].schema.names, _START_NAMES | _END_NAMES)
    return [n for n in names if all(part.find(n) and not part.is_nested(n) for part in parts)]


def refuse_lookalikes(sample: Sample, schema: Schema, file: str) -> None:
    """Stop if a supposed log is a list of paid periods, or has a row for each customer and period.

    Args:
        sample: All the rows of some of the log's customers.
        schema: The log's schema, with its formats decided.
        file: The log's name, for the message.

    Raises:
        ChurncastError: With the evidence, and the lines to write in the config instead.
    """
    settings = schema.transactions
    assert settings is not None
    if settings.is_log:
        return
    cells = concatenate_cells([rows.cells for rows, _ in sample.pieces])
    day = _dates(cells[settings.time], schema)
    dated = ~np.isnan(day)
    if dated.sum() < _FEWEST:
        return
    cells = cells if dated.all() else cells.filter(dated)
    customer = np.asarray(as_category(cells[schema.columns.id]).indices, np.int64)
    lines = _Lines(cells, schema, customer, day[dated].astype(np.int64))
    if found := _as_paid_periods(lines, settings.time):
        kind = "subscriptions"
    elif found := _as_period_table(lines, settings.time, settings.factors):
        kind = "periods"
    else:
        return
    evidence, roles = found
    written = ", ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in roles.items())
    raise ChurncastError(
        f"{file} {evidence}\nUse data.{kind}. In place of `transactions`, write:\n"
        f"  {kind}: {{{written}}}\n"
        "If each row really is a purchase, set data.transactions.is_log: true."
    )


def _as_paid_periods(lines: _Lines, time: str) -> tuple[str, dict[str, str]] | None:
    """Return the evidence and the roles, if a column holds the dates on which customers renew."""
    roles = lines.schema.columns.roles.values()
    dated = [n for n in lines.cells.schema.names if n not in roles and _is_near_time(lines, n)]
    for start in [*_named(dated, _START_NAMES), time]:
        for end in dated:
            if end != start and (share := _renewed_share(lines, start, end)):
                evidence = (
                    f"looks like a list of paid periods, and not a log of purchases: {share:.0%} "
                    f"of the time, a customer who comes back does so at about {end!r}. As a log, "
                    "those who have paid far ahead would seem to have left."
                )
                return evidence, {"start": start, "end": end}
    return None


def _is_near_time(lines: _Lines, name: str) -> bool:
    """Whether a column's first cells are dates within a few years of their rows' times."""
    kind = lines.cells[name].type
    if isinstance(typed_kind(kind), Unusable) and not (is_text(kind) or pa.types.is_temporal(kind)):
        return False
    apart = np.abs(lines.dates(name, _PROBED) - lines.day[:_PROBED])
    return bool((apart <= _LONGEST_PERIOD).mean() >= 1 - _MOST)


def _renewed_share(lines: _Lines, start: str, end: str) -> float:
    """Return the share of periods that are renewed as they end, or 0 if they are not periods."""
    starts, ends = lines.dates(start), lines.dates(end)
    started = ~np.isnan(starts)
    keys = np.unique(keys_of(lines.customer[started], starts[started].astype(np.int64)))
    lengths = ends - starts
    has_later_row = lines.day < lines.last_day(started)[lines.customer]
    judged = has_later_row & (lengths >= _SHORTEST_PERIOD) & (ends <= lines.end)
    if judged.sum() < max(_FEWEST, (1 - _MOST) * has_later_row.sum()):
        return 0
    customer, lengths = lines.customer[judged], lengths[judged]
    due = ends[judged].astype(np.int64)
    # One date on all of a customer's rows, such as a card's expiry, ends no period.
    distinct_starts = np.unique(keys_of(customer, starts[judged].astype(np.int64)))
    if len(np.unique(keys_of(customer, due))) < len(distinct_starts) / 2:
        return 0
    slack = np.minimum(np.maximum(3, lengths / 10), lengths / 4).astype(np.int64)

    def has_row_near(days: Ints) -> Bools:
        wanted = keys_of(customer, days)
        after = np.searchsorted(keys, wanted + slack, "right")
        return np.asarray(after > np.searchsorted(keys, wanted - slack))

    # Frequent buyers have a row near any date, such as the middle of the supposed period.
    renewed, by_chance = has_row_near(due), has_row_near(due - (lengths // 2).astype(np.int64))
    if renewed.mean() - by_chance.mean() < _ABOVE_CHANCE:
        return 0
    # A monthly invoice that is due in 30 days fits too. So either the name must say that a period
    # ends, or the renewals must follow periods of very different lengths.
    unusual = np.abs(np.log2(lengths / np.median(lengths))) > 1
    follows_lengths = unusual.sum() >= _FEWEST and renewed[unusual].mean() >= _MOST
    is_named = _named([end], _END_NAMES) and not _named([end], _HANDLING_NAMES)
    return float(renewed.mean()) if is_named or follows_lengths else 0


def _as_period_table(
    lines: _Lines, time: str, factors: Sequence[str]
) -> tuple[str, dict[str, str]] | None:
    """Return the evidence and the roles, if the rows record each month or week, paid or not.

    Regular rows alone prove nothing, since a business may bill everyone on the same day.
    """
    customers, days = customers_and_days(np.unique(keys_of(lines.customer, lines.day)))
    if (period := _period_of(np.diff(days)[np.diff(customers) == 0])) is None:
        return None
    head = f"looks like a table with a row for each customer and {period}, and not a log: "
    long_ago = lines.end - _PERIODS[period][1]
    names = [name for name in lines.cells.schema.names if name != time]
    revenues = [n for n in _named(names, _REVENUE_NAMES) if not _named([n], _ADJUSTMENT_NAMES)]
    amounts = list(factors) or revenues
    for name in amounts:
        values = parse_numbers(lines.cells[name], lines.schema.decimals.get(name, ".")).values
        if _rows_outlast(lines, values > 0, long_ago):
            evidence = (
                f"those who stop paying still get a row, with nothing in {name!r}. As a log, "
                "those rows would be purchases."
            )
            return head + evidence, {"time": time, "amount": name}

    if _period_of(np.diff(np.unique(days)).astype(int)) != period:  # Each has their own day.
        return None
    for role, words in (("active", _ACTIVE_NAMES), ("event", _EVENT_NAMES)):
        for name in _named(names, words):
            stays = parse_left(lines.cells[name], role == "event", (), ()).values == 0
            if _rows_outlast(lines, stays, long_ago):
                return f"{head}{name!r} marks the {period} of leaving.", {"time": time, role: name}
    roles = {"time": time} | ({"amount": amounts[0]} if len(amounts) == 1 else {})
    sign = _other_sign_of_periods(lines, time, amounts, period)
    return (head + sign, roles) if sign else None


def _other_sign_of_periods(
    lines: _Lines, time: str, amounts: Sequence[str], period: str
) -> str | None:
    """Return the evidence, if any, that rows on shared dates are not payments."""
    if recurring := _named(amounts, _RECURRING_NAMES):
        return f"{recurring[0]!r} is recurring revenue, and not a payment."
    if _named([time], _PERIOD_NAMES) and not _named([time, *amounts], _PAYMENT_NAMES):
        return f"{time!r} names the {period}, and not the day of a purchase."
    last = lines.last_day(np.ones(len(lines.day), bool))
    if not (last[last > -np.inf] < lines.end).any():
        return f"every customer's rows go on to the last {period}."
    return None


def _period_of(gaps: Ints) -> str | None:
    """Return `month` or `week` if nearly all of the gaps, in days, are that long."""
    for period, (shortest, longest) in _PERIODS.items():
        if len(gaps) > 1 and ((gaps >= shortest) & (gaps <= longest)).mean() >= _NEARLY_ALL:
            return period
    return None


def _rows_outlast(lines: _Lines, is_live: Bools, long_ago: float) -> bool:
    """Whether most customers whose live rows stopped before `long_ago` have a later row."""
    last_live = lines.last_day(is_live)
    were_live = last_live > -np.inf
    stopped = were_live & (last_live < long_ago)
    if stopped.sum() < max(_FEWEST, _HARDLY_ANY * were_live.sum()):
        return False
    return bool((lines.last_day(~is_live) > last_live)[stopped].mean() >= _MOST)


def _dates(column: pa.Array, schema: Schema) -> Floats:
    columns = schema.columns
    return parse_dates(without_placeholders(column, columns.no_date), columns.date_format).values


def _named(names: Sequence[str], words: set[str]) -> list[str]:
    """Return the column names that have one of `words`."""
    return [name for name in names if words & set(name_words(name).split())]
