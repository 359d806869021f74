"""Made-up businesses whose true risks are known, for tests of what exports do to them."""

from datetime import date

import numpy as np
import pandas as pd

AS_OF = date(2025, 12, 31)
TODAY = pd.Timestamp(AS_OF)
DATES = {"start": "start", "end": "end"}


def business(
    rows=4000, seed=0, days=1095, rate=1 / 600, effect=None, change=1.0, shape=1.0, since=180
):
    """An export on AS_OF, with each customer's true `risk` of leaving in the next 90 days.

    `effect` adds to the log hazard, from the table. The hazard has been `change` times its old
    level for `since` days.
    """
    random = np.random.default_rng(seed)
    age = random.integers(0, days, rows)
    table = pd.DataFrame(
        {
            "id": np.arange(rows) + 1,
            "start": TODAY - pd.to_timedelta(age, "D"),
            "x": random.normal(size=rows).round(2),
            "plan": random.choice(["basic", "pro"], rows),
        }
    )
    score = 0.5 * table.x - 0.6 * (table.plan == "pro") + (effect(table, random) if effect else 0)
    level = np.exp(score.to_numpy())
    old = (rate * np.maximum(age - since, 0)) ** shape
    needed = random.exponential(size=rows) / level
    needed = np.where(needed > old, old + (needed - old) / change, needed)
    stay = np.ceil(needed ** (1 / shape) / rate)
    ahead = (rate * (age + 90)) ** shape - (rate * age) ** shape
    return table.assign(
        end=(table.start + pd.to_timedelta(np.minimum(stay, age), "D")).where(stay <= age),
        risk=np.where(stay > age, -np.expm1(-level * change * ahead), np.nan),
    )


def renewing(rows=8000, seed=0, days=1095, yearly=0.4, change=1.0):
    """An export of customers who leave only at a renewal, which is yearly or monthly by `plan`.

    It has each active customer's true `risk` in the next 90 days, and their `tenure`. The chance of
    leaving has been `change` times its old level for 180 days.
    """
    random = np.random.default_rng(seed)
    age, x = random.integers(0, days, rows), random.normal(size=rows).round(2)
    is_yearly = random.random(rows) < yearly
    renewals = np.round(np.where(is_yearly, 365.25, 30.4375)[:, None] * np.arange(1, 60))
    rate = (np.where(is_yearly, 0.3, 0.05) * np.exp(0.3 * x))[:, None]
    rate = rate * np.where(renewals > age[:, None] - 180, change, 1)
    stay = np.where(random.exponential(size=rate.shape) < rate, renewals, np.inf).min(axis=1)
    is_ahead = (renewals > age[:, None]) & (renewals <= age[:, None] + 90)
    start = pd.Series(TODAY - pd.to_timedelta(age, "D"))
    table = {
        "id": np.arange(rows) + 1,
        "start": start,
        "end": (start + pd.to_timedelta(np.minimum(stay, age), "D")).where(stay <= age),
        "x": x,
        "plan": np.where(is_yearly, "yearly", "monthly"),
        "tenure": age,
        "risk": np.where(stay > age, -np.expm1(-(rate * is_ahead).sum(axis=1)), np.nan),
    }
    return pd.DataFrame(table)


def recent_logins(table, seed=0, usual=4.0, residue=0.0):
    """Logins in the 30 days before the export. They have no effect, but leavers make none."""
    days_gone = (TODAY - table.end).dt.days.fillna(0)
    share = np.maximum(1 - days_gone / 30, residue)
    return np.random.default_rng(seed).poisson(usual * share)


def shop(customers=600, seed=0, days=540):
    """A log up to AS_OF, and each customer's last day as one, as days before AS_OF."""
    random = np.random.default_rng(seed)
    first = random.uniform(0, days, customers)
    last = first - random.exponential(300, customers)
    purchases = 1 + random.poisson(random.gamma(3, 0.02, customers) * (first - last.clip(0)))
    who = np.repeat(np.arange(customers), purchases)
    ago = random.uniform(last.clip(0)[who], first[who]).astype(int)
    log = {
        "id": who + 1,
        "date": TODAY - pd.to_timedelta(ago, "D"),
        "amount": random.lognormal(3, 0.5, len(who)).round(2),
    }
    return pd.DataFrame(log).sort_values("date", ignore_index=True), last


def cut(table, seed=0, pieces=3):
    """The same spells as rows that touch, overlap or are a day apart, in a random order."""
    random = np.random.default_rng(seed)
    rows = []
    for row in table.to_dict("records"):
        length = ((TODAY if pd.isna(row["end"]) else row["end"]) - row["start"]).days
        count = random.integers(pieces + 1) if length > 2 else 0
        days = np.unique(random.integers(1, max(length - 1, 2), count))
        starts = [row["start"], *(row["start"] + pd.to_timedelta(days, "D"))]
        for start, following in zip(starts, [*starts[1:], None], strict=True):
            end = row["end"]
            if following is not None:
                end = following + pd.Timedelta(days=int(random.choice([-1, 0, 0, 9, 40])))
                end = end if pd.isna(row["end"]) else min(end, row["end"])
            rows.append(row | {"start": start, "end": end})
    result = pd.DataFrame(rows).sample(frac=1, random_state=seed, ignore_index=True)
    return result.assign(line=[f"row {number}" for number in result.index])


def by_month(table):
    """A row for each customer and calendar month in which they were served, with `mrr`."""
    first = table.start.dt.to_period("M")
    last = table.end.fillna(TODAY).dt.to_period("M")
    months = (last.astype(int) - first.astype(int) + 1).to_numpy()
    rows = table.loc[table.index.repeat(months), ["id", "plan"]]
    month = first.repeat(months) + rows.groupby("id").cumcount()
    return rows.assign(month=month.dt.to_timestamp(), mrr=20).reset_index(drop=True)
