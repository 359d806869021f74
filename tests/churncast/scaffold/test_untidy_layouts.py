"""Untidy exports of one business give its true counts, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

from churncast.scaffold.config import starter_config
from churncore.errors import ChurncastError
from tests.churncast.scaffold.test_layouts import TODAY, business, days, months, payments


def plain(c):
    return pd.DataFrame({"customer_id": c.id, "start_date": c.start, "end_date": c.end})


def monthly(c):
    return months(c)[["id", "month", "mrr"]].rename(columns={"id": "customer_id"})


def paid(c):
    rows = payments(c)[["id", "since", "until"]]
    return rows.set_axis(["customer_id", "period_start", "period_end"], axis=1)


def with_status(c):
    return plain(c).assign(status=np.where(c.left, "cancelled", "active"))


def copies_and_add_ons(c):
    rows = plain(c).assign(product="base")
    add_ons = rows[(c.index % 3 == 0) & (c.start < TODAY - days(30))]
    rows = pd.concat(
        [rows, add_ons.assign(product="setup", end_date=add_ons.start_date + days(25))]
    )
    return pd.concat([rows, rows[::6]])


def stacked_exports(c):
    day = TODAY - days(60)
    earlier = plain(c)[c.start <= day]
    return pd.concat([earlier.assign(end_date=earlier.end_date.where(c.end <= day)), plain(c)])


def history_with_the_time_after(c):
    after = plain(c)[c.left & (c.index % 2 == 0)]
    after = after.assign(start_date=after.end_date, end_date=pd.NaT, status="cancelled")
    return pd.concat([plain(c).assign(status="active"), after])


def named_trials(c):
    trials = plain(c).assign(plan="Pro Trial 14d", start_date=c.start - days(14), end_date=c.start)
    failed = trials.assign(customer_id="T" + c.id)
    return pd.concat([plain(c).assign(plan="Pro"), trials, failed])


def revenue_bridge(c):
    rows = months(c, closing_row=True)
    table = {"customer_id": rows.id, "month": rows.month, "beginning_mrr": 20 * (rows.term > 0)}
    return pd.DataFrame(table | {"ending_mrr": rows.mrr})


def yearly_payers(c):
    rows = monthly(c).rename(columns={"mrr": "revenue"}).assign(status="active")
    is_prepaid = (rows.customer_id < "K000300") & (rows.groupby("customer_id").cumcount() % 12 > 0)
    return rows.assign(revenue=rows.revenue.mask(is_prepaid, 0))


def contracted_months(c):
    ahead = [
        pd.DataFrame({"customer_id": c.id[~c.left & (c.index % 40 < 11 - n)], "month": month})
        for n, month in enumerate(pd.date_range("2025-07", periods=11, freq="MS"))
    ]
    return pd.concat([monthly(c), pd.concat(ahead).assign(mrr=20)])


def half_loaded_month(c):
    rows = monthly(c)
    return rows[(rows.month < "2025-06") | (rows.index % 4 > 0)]


def billed_ahead(c):
    rows = paid(c)
    ahead = rows[(rows.period_end > TODAY) & (rows.index % 2 == 0)]
    ahead = ahead.assign(period_start=ahead.period_end, period_end=ahead.period_end + days(30))
    return pd.concat([rows, ahead])


def cancelled_without_a_date(c):
    return with_status(c).assign(end_date=c.end.where(c.index % 5 > 0))


def config_of(layout, tmp_path):
    layout(business()).to_csv(tmp_path / "export.csv", index=False)
    return " ".join(starter_config(str(tmp_path / "export.csv")).replace("#", "").split())


@pytest.mark.parametrize(
    "layout",
    [
        copies_and_add_ons,
        stacked_exports,
        history_with_the_time_after,
        named_trials,
        revenue_bridge,
        yearly_payers,
    ],
)
def test_the_counts_are_true(layout, tmp_path):
    left = business().left
    assert f"1,500 customers, {left.sum()} left, {(~left).sum()} active" in config_of(
        layout, tmp_path
    )


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (contracted_months, "fall off after 2025-06-01"),
        (half_loaded_month, "fall off after 2025-05-01"),
        (billed_ahead, "renewals that were billed ahead"),
        (cancelled_without_a_date, "active flag contradicts end"),
    ],
)
def test_what_is_ambiguous_is_asked(layout, message, tmp_path):
    assert message in config_of(layout, tmp_path).partition("FILL IN")[2]


def test_a_missing_month_is_no_departure(read):
    rows, periods = monthly(business()), {"time": "month", "amount": "mrr"}
    text = rows[rows.month != "2024-08-01"].to_csv(index=False)
    with pytest.raises(ChurncastError, match=r"missing for 1 period.* after 2024-07-01"):
        read(text, id="customer_id", periods=periods)
    summary, _ = read(text, id="customer_id", periods=periods | {"grace": 1})
    assert summary.events == summary.customers - summary.active
