"""Simulated data: subscribers whose true survival curves are known, and a shop's transactions.

A subscriber leaves at the earlier of two times. One can be any day, with a Weibull hazard that
falls with tenure. The other is a renewal day, with the same probability of leaving at each renewal.
Both depend non-linearly on the features.
"""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from churncore.arrays import Floats
from churncore.parsing.dates import day_of

AS_OF = date(2025, 12, 31)

_BATCH_ROWS = 100_000
_HISTORY_DAYS = 1460
_SHAPE = 0.8
_PLANS = ("flexible", "monthly", "yearly")
_PLAN_SHARES = (0.35, 0.35, 0.3)
_RENEWAL_DAYS = np.array([30, 30, 365])
_RENEWAL_RATES = np.array([1e-9, 0.025, 0.22])
_SCALE_DAYS = np.array([700, 2500, 15_000])
_CHANNELS = {"organic": 0.0, "referral": -0.5, "search ads": 0.2, "social ads": 0.6}
_CITIES = 200
_LOG_DAYS, _SHOPPERS_IN_A_BATCH = 730, 20_000


def subscribers(rows: int, seed: int = 0) -> Iterator[pa.RecordBatch]:
    """Yield `rows` simulated subscribers in batches, as a billing system's export on `AS_OF`."""
    for first in range(0, rows, _BATCH_ROWS):
        yield _batch(first, min(_BATCH_ROWS, rows - first), np.random.default_rng([seed, first]))


def as_durations(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace the dates in a batch of `subscribers` with `tenure` in days and a `churned` flag."""
    tenure = pc.days_between(batch["start_date"], batch["end_date"].fill_null(AS_OF))
    kept = batch.drop_columns(["start_date", "end_date", "active"])
    return kept.add_column(1, "tenure", tenure).add_column(2, "churned", pc.invert(batch["active"]))


def true_survival(customers: pa.RecordBatch | pa.Table, days: ArrayLike) -> Floats:
    """The true probability that each simulated subscriber stays for more than `days`.

    Args:
        customers: Rows from `subscribers`, with their feature columns.
        days: Days since the start: one number, or one per customer.

    Returns:
        Probabilities, shape (customers,).
    """
    plan, risk = _plan_and_risk(customers)
    whole = np.floor(days)
    any_day = (whole / _SCALE_DAYS[plan]) ** _SHAPE
    renewals = whole // _RENEWAL_DAYS[plan] * _RENEWAL_RATES[plan]
    return np.asarray(np.exp(-risk * (any_day + renewals)))


def _batch(first: int, rows: int, random: np.random.Generator) -> pa.RecordBatch:
    seats = 1 + random.geometric(0.35, rows) * (random.random(rows) < 0.6)
    cities = pa.array([f"city {number:03d}" for number in range(_CITIES)])
    features = {
        "plan": pa.array(_PLANS).take(random.choice(len(_PLANS), rows, p=_PLAN_SHARES)),
        "channel": pa.array(list(_CHANNELS)).take(random.integers(len(_CHANNELS), size=rows)),
        "city": cities.take((_CITIES * random.random(rows) ** 3).astype(int)),
        "seats": seats,
        "monthly_fee": np.round(seats * random.lognormal(3, 0.35, rows), 2),
        "age": np.clip(random.normal(41, 13, rows), 18, 85).round().astype(int),
        "first_week_logins": random.poisson(random.gamma(2, 3, rows)),
        "signup_rating": pa.array(random.integers(1, 6, rows), mask=random.random(rows) < 0.3),
    }
    plan, risk = _plan_and_risk(pa.record_batch(features))
    any_day = _SCALE_DAYS[plan] * (random.exponential(size=rows) / risk) ** (1 / _SHAPE)
    renewals = np.ceil(random.exponential(size=rows) / (risk * _RENEWAL_RATES[plan]))
    stay = np.minimum(np.ceil(any_day), renewals * _RENEWAL_DAYS[plan])

    # The business grows, so recent starts are commoner.
    start = day_of(AS_OF) - (_HISTORY_DAYS * (1 - random.random(rows) ** 0.7)).astype(np.int32)
    active = start + stay > day_of(AS_OF)
    end = np.where(active, 0, start + stay).astype(np.int32)
    numbers = pa.array(np.arange(first + 1, first + rows + 1)).cast(pa.string())
    outcome = {
        "customer_id": pc.utf8_replace_slice(pc.utf8_lpad(numbers, 8, "0"), 0, 0, "C"),
        "start_date": pa.array(start, pa.date32()),
        "end_date": pa.array(end, pa.date32(), mask=active),
        "active": active,
    }
    return pa.record_batch(outcome | features)


def _plan_and_risk(customers: pa.RecordBatch | pa.Table) -> tuple[np.ndarray, Floats]:
    """Each customer's plan as an index into `_PLANS`, and their hazard multiplier."""

    def code(name: str, values: ArrayLike) -> np.ndarray:
        return np.asarray(pc.index_in(customers[name], pa.array(values)))

    seats, fee, age, logins, rating = (
        np.asarray(customers[name], float)
        for name in ("seats", "monthly_fee", "age", "first_week_logins", "signup_rating")
    )
    city = np.asarray(pc.utf8_slice_codeunits(customers["city"], 5).cast(pa.int32()))
    log_price_ratio = np.log(fee / seats) - 3
    score = (
        np.array(list(_CHANNELS.values()))[code("channel", list(_CHANNELS))]
        + 0.25 * np.sin(2.4 * city)
        + 0.25 * ((age - 45) / 15) ** 2
        + 1.3 * np.exp(-logins / 3)
        + np.where(np.isnan(rating), 0.15, 0.2 * (3 - rating))
        + np.where(seats == 1, 1.6, 0.2) * log_price_ratio
        - 0.3 * np.log(seats)
        - 0.6
    )
    return code("plan", _PLANS), np.exp(score)


def transactions(customers: int, seed: int = 0) -> Iterator[pa.RecordBatch]:
    """Yield two years of a simulated shop's transaction log, up to `AS_OF`, in batches.

    Each of the `customers` buys at random at their own rate, until they stop for good. The log does
    not record when they stop.
    """
    for first in range(0, customers, _SHOPPERS_IN_A_BATCH):
        count = min(_SHOPPERS_IN_A_BATCH, customers - first)
        random = np.random.default_rng([seed, first])
        online = random.random(count) < 0.6
        start = _LOG_DAYS * (1.3 * random.random(count) - 0.3)
        life = random.exponential(size=count) * random.lognormal(np.where(online, 5.6, 6.5), 0.8)
        span = np.minimum(life, _LOG_DAYS - start)
        purchases = 1 + random.poisson(random.lognormal(-3.2, 1.1, count) * span)
        who = np.repeat(np.arange(count), purchases)
        is_first = np.diff(who, prepend=-1) > 0
        day = (start[who] + span[who] * random.random(len(who)) * ~is_first) // 1
        amount = random.lognormal(random.normal(3.4, 0.6, count)[who], 0.5).round(2)
        returned = (random.random(len(who)) < 0.02) & ~is_first
        log = {
            "customer_id": first + 1 + who,
            "date": pa.array((day_of(AS_OF) + 1 - _LOG_DAYS + day).astype(np.int32), pa.date32()),
            "amount": np.where(returned, -amount, amount),
            "channel": pa.array(["store", "online"]).take(online[who].astype(np.int8)),
        }
        yield pa.record_batch(log).take(np.argsort(day, kind="stable")[(day < 0).sum() :])
