from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from churncore.config import Columns
from churncore.events.histories import build_histories
from churncore.events.lines import parse_lines
from churncore.events.snapshots import OUTCOME, build_snapshots
from churncore.io.tables.parts import Rows
from churncore.outcomes.schema import Schema, keyed_features

FIRST, LAST = 19_000, 19_400


def random_log(seed, rows=400):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "who": random.choice(
                [f"c{n}" for n in range(12)], rows, p=random.dirichlet([0.5] * 12)
            ),
            "day": random.integers(FIRST // 3, LAST // 3, rows) * 3 + 2,
            "order": random.integers(2, size=rows).astype(str),
            "amount": random.normal(20, 20, rows).round(2),
            "size": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "product": random.choice(list("abcdef"), rows),
        }
    )


def snapshots(frame, dates, lookback):
    settings = {"time": "day", "amount": "amount", "order": "order", "lookback": lookback}
    log = Schema(
        columns=Columns(
            id="who",
            transactions=settings | {"as_of": date(2023, 2, 12), "observed_from": date(2022, 1, 8)},
        ),
        features=keyed_features([("size", "number"), ("product", "category")]),
    )
    table = pa.Table.from_pandas(frame.assign(day=pd.to_datetime(frame.day, unit="D")))
    (cells,) = table.combine_chunks().to_batches()
    lines, _ = parse_lines(Rows(cells, "log", np.arange(len(frame))), log)
    histories = build_histories(pa.table(lines), log)
    table = pa.Table.from_batches(build_snapshots(histories, log, np.array(dates))).to_pandas()
    return table.assign(date=LAST - table.days_followed).set_index(["who", "date"])


def in_pandas(lines, today, lookback):
    total = lines.groupby(["day", "order"]).amount.transform("sum")
    orders = lines.groupby(["day", "order"], as_index=False).amount.sum()
    bought, returns = orders[orders.amount >= 0], orders[orders.amount < 0]
    later, ever = bought[bought.day > today], bought[bought.day <= today]

    def within(rows):
        return rows[rows.day.between(today - lookback + 1, today)]

    recent, items = within(bought), within(lines[total >= 0])
    if recent.empty:
        return None
    days = pd.Series(ever.day.unique())
    gaps, spend, silent = days.diff().dropna(), recent.amount.sum(), today - days.max()
    values = {
        "days_to_next": later.day.min() - today if len(later) else LAST - today,
        "came_back": len(later) > 0,
        "days_followed": LAST - today,
        "transactions": len(recent),
        "purchase_days": recent.day.nunique(),
        "items_per_transaction": len(items) / len(recent),
        "days_since_last": silent,
        "days_since_first": today - days.min(),
        "purchase_days_ever": len(days),
        "purchase_rate": 30 * len(days) / (today - days.min() + 30),
        "mean_gap": gaps.mean(),
        "last_gap": gaps.iloc[-1] if len(gaps) else np.nan,
        "longest_gap": gaps.max(),
        "gap_variation": gaps.std(ddof=0) / gaps.mean() if len(gaps) > 1 else np.nan,
        "gaps_overdue": silent / gaps.mean(),
        "mean_days_ago": today - recent.day.unique().mean(),
        "recent_spend": max(spend + within(returns).amount.sum(), 0),
        "mean_amount": recent.amount.mean(),
        "last_day_spend": ever.amount[ever.day == days.max()].sum(),
        "spend_ever": ever.amount.sum(),
        "spend_trend": recent.amount[recent.day > today - lookback / 2].sum() / spend,
        "returns": len(within(returns)),
        "returned_share": -within(returns).amount.sum() / spend,
        "first_day": days.min() - FIRST,
        "purchase_days_a_month": len(days) / ((today - FIRST) / 30 + 1),
        "spend_a_month": ever.amount.sum() / ((today - FIRST) / 30 + 1),
        "purchase_days_fading_30d": np.exp((days - today) / 30).sum(),
        "purchase_days_fading_120d": np.exp((days - today) / 120).sum(),
        "mean size": items["size"].mean(),
        "distinct product": items["product"].nunique(),
        "latest product": items["product"][items.day == days.max()].max(),
    }
    for span in (30, 60, 90):
        values[f"transactions_{span}d"] = (recent.day >= today - span).sum()
        values[f"share_{span}d"] = (recent.day >= today - span).mean()
    return values


@pytest.mark.parametrize(("seed", "lookback"), [(0, 120), (1, 45), (2, 400), (3, 7)])
def test_features_and_outcomes_equal_a_plain_pandas_computation(seed, lookback):
    log, dates = random_log(seed), list(range(FIRST + 20, LAST, 61))
    rows = {
        (who, today): in_pandas(lines, today, lookback)
        for who, lines in log.groupby("who")
        for today in dates
    }
    expected = pd.DataFrame.from_dict({k: v for k, v in rows.items() if v}, orient="index")
    found = snapshots(log, dates, lookback)
    assert len(found) > 5
    pd.testing.assert_frame_equal(
        found, expected, check_like=True, check_dtype=False, check_names=False, atol=1e-6
    )


@pytest.mark.parametrize("seed", range(10))
def test_changing_later_transactions_changes_no_feature(seed):
    log, today = random_log(seed), FIRST + 100 + 21 * seed
    future = random_log(seed + 100, 900).query("day > @today")
    future = future.assign(
        amount=future.amount * 1e9, product="z", who=future.who + "x" * (seed % 2)
    )
    changed = pd.concat([future, log.query("day <= @today")])
    before, after = (
        snapshots(frame, [today - 30, today], 90).drop(columns=list(OUTCOME.columns.values()))
        for frame in (log, changed)
    )
    pd.testing.assert_frame_equal(before, after, check_exact=True)
