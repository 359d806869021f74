"""One made-up business, exported in each vendor's layout, must always give the same counts."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from preprocessor.in_memory import dry_run
from preprocessor.profiling.scan import PreprocessingJob

TODAY = pd.Timestamp("2025-06-30")
CUSTOMERS = 1500


def days(count):
    return pd.to_timedelta(count, unit="D")


def business(size=CUSTOMERS):
    """Customers who pay for 30 days at a time, and cancel 10 days before their service ends."""
    random = np.random.default_rng(0)
    age, terms = random.integers(0, 900, size), random.geometric(0.06, size)
    # Nobody's service ends on the last two days, where a grace period would leave it open.
    age += 2 * (np.abs(age - 30 * terms - 0.5) < 1)
    c = pd.DataFrame({"id": [f"K{n:06}" for n in range(size)], "start": TODAY - days(age)})
    c["left"], c["terms"] = 30 * terms <= age, np.minimum(terms, age // 30 + 1)
    c["paid_until"] = c.start + days(30 * c.terms)
    click = c.start + days(30 * terms - 10)
    c["click"], c["end"] = click.where(click <= TODAY), c.paid_until.where(c.left)
    c["notice"] = c.click.notna() & ~c.left
    c["plan"] = random.choice(["basic", "pro"], size)
    return c


def status(c, gone, leaving, live):
    return np.select([c.left, c.notice], [gone, leaving], live)


def payments(c):
    rows = c.loc[c.index.repeat(c.terms)]
    rows = rows.assign(term=rows.groupby("id").cumcount()).reset_index(drop=True)
    rows["since"] = rows.start + days(30 * rows.term)
    rows["until"], rows["is_last"] = rows.since + days(30), rows.term == rows.terms - 1
    return rows


def months(c, closing_row=False):
    """A row for each calendar month, such that the active have one in June 2025."""
    c = c.assign(terms=c.terms + (c.left & closing_row), paid_terms=c.terms)
    rows = payments(c)
    first = np.datetime64("2025-06") - np.asarray(
        (TODAY - rows.start).dt.days // 30, "timedelta64[M]"
    )
    rows["month"] = pd.to_datetime(first + np.asarray(rows.term, "timedelta64[M]"))
    rows["mrr"] = np.where(rows.term < rows.paid_terms, 20, 0)
    return rows


def stripe(c):
    return {
        "id": "sub_" + c.id,
        "Customer ID": c.id,
        "Plan": c.plan,
        "Status": status(c, "canceled", "active", "active"),
        "Trial Start (UTC)": None,
        "Current Period Start (UTC)": c.paid_until - days(30),
        "Current Period End (UTC)": c.paid_until,
        "Start (UTC)": None,
        "Created (UTC)": c.start,
        "Canceled At (UTC)": c.click,
        "Cancel At Period End": c.click.notna(),
        "Ended At (UTC)": c.end,
    }


def stripe_without_ends(c):
    return {name: cells for name, cells in stripe(c).items() if name != "Ended At (UTC)"}


def stripe_api(c):
    def seconds(dates):
        return ((dates - pd.Timestamp(0)) // pd.Timedelta(seconds=1)).astype("Int64")

    return {
        "id": "sub_" + c.id,
        "customer": c.id,
        "cancel_at": seconds(c.paid_until.where(c.notice)),
        "cancel_at_period_end": c.notice.astype(int),
        "canceled_at": seconds(c.click),
        "created": seconds(c.start),
        "current_period_end": seconds(c.paid_until),
        "ended_at": seconds(c.end),
        "plan": c.plan,
    }


def stripe_invoices(c):
    p = payments(c)
    return {
        "id": [f"in_{n}" for n in p.index],
        "Subscription": "sub_" + p.id,
        "Customer": p.id,
        "Due Date (UTC)": p.since + days(30),
        "Period Start (UTC)": p.since,
        "Period End (UTC)": p.until,
        "Status": "paid",
        "Total": np.where(p.plan == "pro", 45, 15),
    }


def chargebee(c):
    return {
        "subscriptions.id": "s" + c.id,
        "subscriptions.plan_id": c.plan,
        "subscriptions.status": status(c, "cancelled", "non_renewing", "active"),
        "subscriptions.current_term_start": c.paid_until - days(30),
        "subscriptions.current_term_end": c.paid_until,
        "subscriptions.started_at": c.start,
        "subscriptions.cancelled_at": c.paid_until.where(c.click.notna()),
        "subscriptions.cancel_reason": np.where(c.left & (c.index % 4 == 0), "not_paid", ""),
        "customers.id": c.id,
    }


def recurly(c):
    return {
        "uuid": "u" + c.id,
        "account_code": c.id,
        "plan_code": c.plan,
        "state": status(c, "expired", "canceled", "active"),
        "current_period_started_at": c.paid_until - days(30),
        "current_period_ends_at": c.paid_until,
        "activated_at": c.start,
        "canceled_at": c.click,
        "expires_at": c.paid_until.where(c.click.notna()),
    }


def zuora(c):
    """Each cancellation makes a new version, and the old one keeps the end of its term."""
    now = pd.DataFrame(
        {
            "Subscription.CreatedById": "admin",
            "Account.AccountNumber": c.id,
            "Subscription.Version": 1 + c.click.notna(),
            "Subscription.Status": status(c, "Cancelled", "Cancelled", "Active"),
            "Subscription.TermStartDate": c.paid_until - days(30),
            "Subscription.SubscriptionStartDate": c.start,
            "Subscription.SubscriptionEndDate": c.paid_until,
            "Subscription.CancelledDate": c.paid_until.where(c.click.notna()),
            "RatePlan.Name": c.plan,
        }
    )
    outdated = {
        "Subscription.Version": 1,
        "Subscription.Status": "Expired",
        "Subscription.SubscriptionEndDate": c.paid_until + days(365),
        "Subscription.CancelledDate": pd.NaT,
    }
    return pd.concat([now, now.assign(**outdated)[c.click.notna()]])


def revenuecat(c):
    p = payments(c).assign(trial=False, sandbox=False)
    trials = c.assign(since=c.start - days(7), until=c.start, trial=True, sandbox=False)
    unconverted = trials[:300].assign(id="T" + c.id)
    p = pd.concat([p, trials, unconverted, p[:200].assign(id="S" + p.id, sandbox=True)])
    return {
        "rc_last_seen_app_user_id_alias": "a" + p.id,
        "rc_original_app_user_id": p.id,
        "product_identifier": p.plan,
        "start_time": p.since,
        "end_time": p.until,
        "grace_period_end_time": None,
        "effective_end_time": p.until,
        "is_trial_period": p.trial,
        "is_sandbox": p.sandbox,
        "unsubscribe_detected_at": p.click.where(p.is_last.eq(True)),
    }


def woocommerce(c):
    def or_zero(dates):
        return dates.dt.strftime("%Y-%m-%d 08:00:00").fillna("0")

    return {
        "subscription_id": c.index + 5000,
        "subscription_status": status(c, "wc-cancelled", "wc-pending-cancel", "wc-active"),
        "customer_id": c.index + 1,
        "start_date": c.start,
        "trial_end_date": 0,
        "next_payment_date": or_zero(c.paid_until.where(c.click.isna())),
        "last_payment_date": c.paid_until - days(30),
        "cancelled_date": or_zero(c.click),
        "end_date": or_zero(c.paid_until.where(c.click.notna())),
        "order_total": np.where(c.plan == "pro", 45, 15),
    }


def dbt_mrr(c):
    m = months(c, closing_row=True)
    last_active = m.month.where(m.mrr > 0).groupby(m.id).transform("max")
    return {
        "date_month": m.month,
        "customer_id": m.id,
        "mrr": m.mrr,
        "is_active": m.mrr > 0,
        "first_active_month": m.groupby("id").month.transform("min"),
        "last_active_month": last_active,
        "is_last_month": m.month == last_active,
        "previous_month_mrr": 20 * (m.term > 0),
        "plan": m.plan,
    }


def months_with_a_flag(c):
    m = months(c)
    return {
        "who": m.id,
        "month": m.month.dt.strftime("%Y%m"),
        "churned": m.left & m.is_last,
        "plan": m.plan,
    }


def months_with_the_final_status(c):
    m = months(c)
    return {"account": m.id, "month": m.month, "churned": m.left, "plan": m.plan}


def payments_with_an_odd_id(c):
    p = payments(c)
    return {"row_id": p.index, "kunde": p.id, "bezahlt": p.since, "ablauf": p.until, "plan": p.plan}


def payments_with_the_signup_date(c):
    p = payments(c)
    return {
        "Email": p.id + "@example.com",
        "signup_date": p.start,
        "paid_on": p.since,
        "expiry": p.until,
        "plan": p.plan,
    }


def plan_changes(c):
    p = payments(c)
    return {
        "subscription_id": p.index,
        "client": p.id,
        "valid_from": p.since,
        "valid_to": p.until.where(~p.is_last | p.left),
        "status": np.where(p.is_last, status(p, "cancelled", "active", "active"), "changed"),
        "plan": p.plan,
    }


def paid_up_with_clicks(c):
    return {
        "user_id": c.id,
        "joined": c.start,
        "cancelled_on": c.click,
        "expires_on": c.paid_until,
        "plan": c.plan,
    }


def intervals(c):
    p = payments(c)
    return {
        "subject": p.id,
        "tstart": p.term,
        "tstop": p.term + 1,
        "event": p.left & p.is_last,
        "plan": p.plan,
    }


def growing_tenure(c):
    p = payments(c)
    return {"key": p.id, "tenure": p.term + 1, "censored": ~(p.left & p.is_last), "plan": p.plan}


def cohorts(c):
    counted = c.groupby(["plan", "terms", "left"]).size().reset_index(name="customers")
    return counted.rename(columns={"terms": "tenure_months"})


@pytest.fixture
def tried(tmp_path, init):
    """Run `init` on a table or a file, and preprocess with the config that it prints."""

    def run(source):
        if isinstance(source, dict | pd.DataFrame):
            pd.DataFrame(source).to_csv(tmp_path / "export.csv", index=False)
            source = tmp_path / "export.csv"
        text, config = init(source)
        assert "FILL IN" not in text
        summary = dry_run(
            PreprocessingJob.configured(config.data.source, config), config.data.columns
        )
        assert summary.implied() in text
        return text, config.data, summary

    return run


@pytest.mark.parametrize(
    "layout",
    [
        stripe,
        stripe_without_ends,
        stripe_api,
        stripe_invoices,
        chargebee,
        recurly,
        zuora,
        revenuecat,
        woocommerce,
        dbt_mrr,
        months_with_a_flag,
        months_with_the_final_status,
        payments_with_an_odd_id,
        payments_with_the_signup_date,
        plan_changes,
        paid_up_with_clicks,
        intervals,
        growing_tenure,
        cohorts,
    ],
)
def test_every_layout_gives_the_true_counts(tried, layout):
    c = business()
    text, _, summary = tried(layout(c))
    counts = summary.customers, summary.events, summary.active
    assert counts == (CUSTOMERS, c.left.sum(), (~c.left).sum()), text


def test_those_who_gave_notice_leave_when_their_period_ends(tried):
    dates = tried(stripe(business()))[1].subscriptions
    assert (dates.notice, dates.paid_until) == ("Canceled At (UTC)", "Current Period End (UTC)")


def test_the_current_periods_start_is_never_the_start(tmp_path, init):
    table = pd.DataFrame(stripe(business())).drop(columns="Created (UTC)")
    table.to_csv(tmp_path / "c.csv", index=False)
    assert "start: FILL IN" in init(tmp_path / "c.csv")[0]


@pytest.mark.parametrize(
    ("layout", "leak"), [(dbt_mrr, "is_last_month"), (months_with_the_final_status, "churned")]
)
def test_a_monthly_column_that_knows_the_future_is_excluded(tried, layout, leak):
    assert tried(layout(business()))[1].exclude == [leak]


def test_a_flag_that_says_whether_a_period_was_renewed_is_excluded(tried):
    c = business()
    assert tried(stripe_invoices(c) | {"renewed": ~payments(c).is_last})[1].exclude == ["renewed"]


def test_late_renewals_get_a_grace_period_that_is_marked(tried):
    c = business()
    p = payments(c)
    late = days(np.random.default_rng(1).integers(0, 6, len(p)) * (p.term > 0))
    rows = {"customer": p.id, "paid_on": p.since + late, "expiry": p.until, "plan": p.plan}
    text, data, summary = tried(pd.DataFrame(rows).query("paid_on <= @TODAY"))
    assert data.subscriptions.grace == 5
    assert "CHECK" in text
    assert summary.events == (c.end <= TODAY - days(5)).sum()


def test_a_pause_is_no_departure(tried):
    c = business()
    is_paused = c.left & (c.index % 10 == 0)
    reason = np.select([is_paused, c.left], ["Paused", "too dear"], "")
    rows = {
        "customer_id": c.id,
        "start": c.start,
        "end": c.end,
        "end_reason": reason,
        "plan": c.plan,
    }
    _, data, summary = tried(rows)
    assert data.not_churn == ["Paused"]
    assert summary.events == (c.left & ~is_paused).sum()


def test_current_trials_stay_unless_the_user_leaves_them_out(tried):
    c = business()
    rows = stripe(c) | {"Status": np.where(c.start > TODAY - days(7), "trialing", "active")}
    text, data, _ = tried(rows)
    assert data.where is None
    assert "# where:" in text


def test_a_large_table_is_recognised_though_its_first_rows_are_all_of_one_month(tried):
    ids = np.arange(70_000)
    rows = pd.concat(
        pd.DataFrame(
            {"customer_id": ids[gone:], "month": f"2025-0{month}-01", "mrr": ids[gone:] % 3 + 9}
        )
        for month, gone in enumerate([0, 2000, 4000, 6000], 1)
    )
    _, data, summary = tried(rows)
    assert (data.kind, summary.customers, summary.active) == ("periods", 70_000, 64_000)


def order_lines():
    random, orders = np.random.default_rng(0), 6000
    buyer = random.integers(0, 500, orders)
    time = TODAY - days(buyer % 5 * 80 + random.integers(0, 500, orders))
    lines = pd.DataFrame({"order": np.arange(orders), "buyer": buyer + 1, "time": time})
    lines = lines.loc[lines.index.repeat(random.integers(1, 4, orders))].reset_index(drop=True)
    lines["quantity"], lines["price"] = random.integers(1, 5, (2, len(lines)))
    lines["total"] = (lines.quantity * lines.price).groupby(lines.order).transform("sum")
    return lines.assign(is_first=~lines.order.duplicated())


def shopify(o):
    return {
        "Name": "#" + o.order.astype(str),
        "Email": o.buyer.astype(str) + "@example.com",
        "Paid at": o.time.where(o.is_first),
        "Subtotal": o.total.where(o.is_first),
        "Total": o.total.where(o.is_first),
        "Created at": o.time,
        "Lineitem quantity": o.quantity,
        "Lineitem price": o.price,
        "Cancelled at": (o.time + days(1)).where(o.is_first & (o.order % 50 == 0)),
    }


def woocommerce_orders(o):
    return {
        "order_id": o.order,
        "date_completed": o.time + days(2),
        "date_created": o.time,
        "status": np.where(o.order % 50, "wc-completed", "wc-cancelled"),
        "customer_id": o.buyer,
        "tax_total": 0,
        "order_total": o.total,
        "quantity": o.quantity,
        "price": o.price,
    }


def orders_with_an_odd_id(o):
    o = o[o.is_first]
    return {
        "order_id": o.order,
        "kunde": "K" + o.buyer.astype(str),
        "date": o.time,
        "total": o.total,
    }


@pytest.mark.parametrize(
    ("layout", "roles"),
    [
        (shopify, ["Email", "Created at", "Name", "Total"]),
        (woocommerce_orders, ["customer_id", "date_created", "order_id", "quantity", "price"]),
        (orders_with_an_odd_id, ["kunde", "date", "order_id", "total"]),
    ],
)
def test_an_order_export_is_a_log_whose_orders_count_once(tried, layout, roles):
    _, data, summary = tried(layout(order_lines()))
    assert (list(data.roles.values()), summary.customers) == (roles, 500)


@pytest.mark.parametrize(
    ("name", "customers", "left"),
    [
        ("clicked_and_ended", 3000, 1358),
        ("cancelled_but_live", 3000, 1429),
        ("zero_for_no_date", 3000, 1370),
        ("censored_flag", 2500, 1156),
        ("counted_cohorts", 20_000, None),
        ("plan_changes", 3000, 1467),
        ("payments_with_expiry", 2200, 968 - 2),  # Two expire on the last day, and may renew.
        ("mrr_by_month", 1100, 502),
        ("mrr_with_flags", 1100, 502),
        ("customer_months", 1734, 883),
        ("start_stop", 1734, 883),
        ("orders_with_line_items", 900, None),
        ("failed_payments", 1500, None),
        ("guests_are_zero", 900, None),
    ],
)
def test_the_config_for_an_export_needs_no_edit(exports, tried, name, customers, left):
    text, _, summary = tried(exports / f"{name}.csv.gz")
    assert "UNSURE" not in text
    assert summary.customers == customers
    assert left in (None, summary.customers - summary.active)


def test_the_command_prints_the_counts_and_imports_neither_tensorflow_nor_beam(tmp_path):
    c = business()
    pd.DataFrame(recurly(c)).to_csv(tmp_path / "c.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "churncast", "init", tmp_path / "c.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    counts = f"1,500 customers, {c.left.sum():,} left"
    assert counts in result.stdout
    assert counts in result.stderr
    assert not {"tensorflow", "apache_beam"} & set(result.stderr.split())
