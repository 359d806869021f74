"""A simulated software business: customers with their usage, support tickets and invoices.

Each customer has a hidden mood that wanders, and may begin to fade: they use the product less, open
more tickets, and mostly leave within weeks. A failed payment that stays unpaid for 21 days ends the
service. Yearly customers leave mainly at a renewal.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from churncast.simulation import AS_OF
from churncore.arrays import Bools, Floats, Ints
from churncore.parsing.dates import day_of

TABLES = "customers", "usage", "tickets", "invoices"
_CUSTOMERS_IN_A_BATCH, _HISTORY_DAYS, _DAYS_AHEAD = 10_000, 900, 90
_DAYS_TO_PAY, _NEVER = 21, 10**6
_TOPICS = pa.array(["how to", "bug", "billing"])


def business(customers: int, seed: int = 0) -> Iterator[dict[str, pa.RecordBatch]]:
    """Yield the `TABLES` for some customers at a time, as they would be exported on `AS_OF`.

    A further table, `future`, has each customer's `end_date` as it will stand 90 days later.
    """
    for first in range(0, customers, _CUSTOMERS_IN_A_BATCH):
        count = min(_CUSTOMERS_IN_A_BATCH, customers - first)
        yield _tables(first + 1 + np.arange(count), np.random.default_rng([seed, first]))


def _tables(ids: Ints, random: np.random.Generator) -> dict[str, pa.RecordBatch]:
    count, today = len(ids), day_of(AS_OF)
    start = today - (_HISTORY_DAYS * (1 - random.random(count) ** 0.8)).astype(int)
    is_yearly, seats = random.random(count) < 0.3, random.geometric(0.4, count)
    fee = np.round(seats * random.lognormal(3, 0.2, count), 2)
    end, events = _live(start, is_yearly, seats, random)
    usage, tickets, invoices = (
        [np.concatenate(column) for column in zip(*events[name], strict=True)]
        for name in TABLES[1:]
    )

    def dates(days: Ints, last: int = today) -> pa.Array:
        return pa.array(days.astype(np.int32), pa.date32(), mask=days > last)

    tables = {
        "customers": {
            "customer_id": ids,
            "start_date": dates(start),
            "end_date": dates(end),
            "plan": np.where(is_yearly, "yearly", "monthly"),
            "seats": seats,
            "monthly_fee": fee,
            "region": np.array(["north", "south", "east", "west"])[random.integers(4, size=count)],
        },
        "usage": {"customer_id": ids[usage[0]], "date": dates(usage[1]), "sessions": usage[2]},
        "tickets": {
            "customer_id": ids[tickets[0]],
            "opened_at": dates(tickets[1]),
            "topic": _TOPICS.take(tickets[2]),
        },
        "invoices": {
            "customer_id": ids[invoices[0]],
            "invoice_date": dates(invoices[1]),
            "amount": np.round(fee * np.where(is_yearly, 12, 1), 2)[invoices[0]],
            "paid_at": dates(invoices[2]),
        },
        "future": {"customer_id": ids, "end_date": dates(end, today + _DAYS_AHEAD)},
    }
    return {name: pa.record_batch(columns) for name, columns in tables.items()}


def _live(
    start: Ints, is_yearly: Bools, seats: Ints, random: np.random.Generator
) -> tuple[Ints, dict[str, list[tuple[Ints, Ints, Ints]]]]:
    """Simulate day by day. Return each end, and by table each day's (customers, days, values)."""
    count, today = len(start), day_of(AS_OF)
    habit, mood = random.lognormal(-0.7, 0.6, count) * np.sqrt(seats), random.normal(size=count)
    end, fading = np.full(count, _NEVER), np.zeros(count)
    events: dict[str, list[tuple[Ints, Ints, Ints]]] = defaultdict(list)

    def happens(chance: Floats | Bools | float) -> Bools:
        return np.asarray((start <= day) & (end > day) & (random.random(count) < chance))

    def record(table: str, happened: Bools, values: Ints) -> None:
        if day <= today:
            who = np.flatnonzero(happened)
            events[table].append((who, np.full(len(who), day), values[who]))

    for day in range(today - _HISTORY_DAYS, today + _DAYS_AHEAD + 1):
        mood += -mood / 120 + random.normal(0, 0.13, count)
        fading = (fading + ((fading > 0) | happens(0.0012 * np.exp(-0.6 * mood)))) * ~happens(0.008)
        is_due = (day - start) % np.where(is_yearly, 365, 30) == 0
        hazard = 0.0003 * np.exp(-0.5 * mood) + 0.02 * np.minimum(fading / 30, 1)
        hazard = np.where(is_yearly, 0.1 * hazard + is_due * (0.1 + 25 * hazard), hazard)
        end[happens(hazard / seats**0.3 * (day > start))] = day

        sessions = random.poisson(habit * np.exp(0.35 * mood - np.minimum(fading / 15, 2.5)))
        record("usage", happens(sessions > 0), sessions)
        topics = np.where(fading > 0, 1, random.integers(len(_TOPICS), size=count))
        record("tickets", happens(np.where(fading > 0, 0.015, 0.004)), topics)
        billed = happens(is_due)
        delay = np.where(random.random(count) < 0.04, random.geometric(0.05, count), 0)
        unpaid = billed & (delay > _DAYS_TO_PAY)
        record("invoices", billed, np.where(unpaid, _NEVER, day + delay))
        end[unpaid] = day + _DAYS_TO_PAY
    return end, events
