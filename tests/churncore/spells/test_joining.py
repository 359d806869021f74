"""A customer's rows are joined into spells, whatever the layout of the table."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import churncast
from churncast.jobs.decide import decide
from churncast.monitoring.monitor import monitor
from churncore.artifacts.manifest import model_at
from churncore.config import Columns, Settings
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.io.frames import as_part
from churncore.io.tables import shards
from churncore.outcomes.observations import concatenate
from preprocessor.in_memory import prepare
from serving.models.loading import load_predictor
from serving.online.http import build_app
from tests.businesses import AS_OF, DATES, TODAY, business, by_month, cut

EVERYONE = Settings(split={"validation": 0, "test": 0})
QUICK = {"model": {"members": 1}, "training": {"epochs": 3}}
SMALL = {"id": "id", "subscriptions": DATES | {"as_of": "2024-12-31"}}


def prepared(table, **columns):
    summary, splits = prepare(as_part(table), Columns(id="id", **columns), EVERYONE)
    rows = concatenate(splits["train"]).batch.to_pandas()
    return summary, rows.sort_values(["id", "entry", "duration"], ignore_index=True)


def counts(summary):
    return summary.customers, summary.active, summary.events


@pytest.fixture(scope="module")
def customers():
    return business(1500).drop(columns="risk")


@pytest.mark.parametrize("seed", range(5))
def test_cutting_spells_into_rows_changes_no_count_and_no_record(seed, monkeypatch):
    monkeypatch.setattr(shards, "_ROWS_IN_A_SHARD", 300)
    table = business(600, seed).drop(columns="risk")
    dates = DATES | {"as_of": AS_OF}
    (whole, expected), (summary, found) = (
        prepared(rows, subscriptions=dates) for rows in (table, cut(table, seed))
    )
    assert counts(summary) == (600, table.end.isna().sum(), table.end.count())
    assert (summary.statistics, summary.intervals) == (whole.statistics, whole.intervals)
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_categorical=False)


def test_cutting_spells_into_rows_changes_no_prediction(customers):
    def scores(table):
        model = churncast.fit(table, id="id", as_of=AS_OF, **DATES, **QUICK)
        found = model.predict(table)
        assert len(found) == len(table)
        return found.dropna(subset="churn_90").sort_values("id", ignore_index=True)

    pd.testing.assert_frame_equal(scores(cut(customers)), scores(customers))


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        ("01-01,02-01,\n02-03,,", {}, [(31, True), (332, False)]),
        ("01-01,02-01,\n02-03,,", {"grace": 2}, [(363, False)]),
        ("01-01,01-31,\n02-01,,", {}, [(365, False)]),
        ("01-01,01-31,\n02-01,,", {"grace": 0}, [(30, True), (334, False)]),
        ("01-01,,\n02-01,03-01,", {}, [(365, False)]),
        ("01-01,02-01,paused\n05-01,06-01,price", {}, [(152, True)]),
        ("01-01,02-01,Paused", {}, [(365, False)]),
        ("01-01,12-28,", {"grace": 5}, [(360, False)]),
        ("01-01,12-28,price", {"grace": 5}, [(362, True)]),
    ],
)
def test_what_counts_as_a_departure(read, rows, settings, expected):
    lines = ["id,start,end,why", "other,2024-01-01,2024-03-01,"]
    for start, end, why in (row.split(",") for row in rows.split("\n")):
        lines.append(f"a,2024-{start},{end and f'2024-{end}'},{why}")
    dates = SMALL["subscriptions"] | {"cause": "why"} | settings
    found = pd.DataFrame(
        read("\n".join(lines), id="id", subscriptions=dates, not_churn=["paused"])[1]
    ).query("id == 'a'")
    assert sorted(zip(found.duration, found.event, strict=True)) == expected


def test_a_column_counts_as_it_stood_at_the_time(read):
    text = """id,start,end,plan
        a,2024-01-01,2024-01-11,basic
        a,2024-01-11,2024-01-21,basic
        a,2024-01-21,2024-03-01,pro
        a,2024-01-31,2024-02-10,add-on"""
    snapshots = pd.DataFrame(read(text, features=["plan"], **SMALL)[1])
    tenure = 60 - snapshots.duration
    in_force = np.array(["basic", "pro", "add-on", "pro"])[np.digitize(tenure, [20, 30, 40])]
    assert snapshots.plan.tolist() == in_force.tolist()
    assert set(in_force) == {"basic", "pro", "add-on"}
    assert snapshots.event.all()


def test_a_change_that_comes_with_time_is_not_taken_for_protection():
    """Those who stay longer have had longer to upgrade, but the upgrade itself does nothing."""
    table = business(8000)[["id", "start", "end"]]
    day = table.start + pd.to_timedelta(np.random.default_rng(0).integers(1, 600, len(table)), "D")
    upgrades = day < table.end.fillna(TODAY)
    rows = pd.concat(
        [
            table.assign(end=day.where(upgrades, table.end), tier="first"),
            table[upgrades].assign(start=day, tier="upgraded"),
        ]
    )
    model = churncast.fit(rows, id="id", model={"members": 4}, **DATES)
    at_300, at_390 = model.survival(pd.DataFrame({"tier": ["first", "upgraded"]}), [300, 390]).T
    first, upgraded = np.log(at_390 / at_300)
    # The ratio has a standard error of about 0.05. From the last row alone it would be under 0.3.
    assert upgraded / first == pytest.approx(1, abs=0.2)


def test_departures_that_follow_a_change_stay_in_everyones_risk():
    table = business(8000)
    left = table.end.notna() & (table.end - table.start > pd.Timedelta(days=20))
    notice = table.end - pd.Timedelta(days=15)
    rows = pd.concat(
        [
            table.assign(end=notice.where(left, table.end), auto_renew="on"),
            table[left][::2].assign(start=notice, auto_renew="off"),
            table[left][1::2].assign(start=notice, auto_renew="on"),
        ]
    ).drop(columns="risk")
    day = TODAY - pd.Timedelta(days=90)
    rows = rows[rows.start <= day].assign(end=lambda known: known.end.where(known.end <= day))
    model = churncast.fit(rows, id="id", as_of=day.date(), model={"members": 2}, **DATES)
    followed = ((table.start <= day) & (table.end > day)).sum()
    found = model.predict(rows, as_of=day.date()).churn_90.sum()
    assert found == pytest.approx(followed, abs=3 * followed**0.5)


def test_paid_periods_renew_each_other_and_say_nothing_of_the_future(customers):
    paid = ((customers.end.fillna(TODAY) - customers.start).dt.days // 30 + 1).to_numpy()
    rows = customers.loc[customers.index.repeat(paid)]
    start = rows.start + pd.to_timedelta(30 * rows.groupby("id").cumcount(), "D")
    rows = rows.assign(start=start, end=start + pd.Timedelta(days=30)).reset_index(drop=True)
    paid_up = (rows.groupby("id").end.max() >= TODAY).sum()
    summary, _ = prepared(rows, subscriptions=DATES)
    assert (summary.as_of, *counts(summary)) == (AS_OF, 1500, paid_up, 1500 - paid_up)
    assert summary.table.columns.subscriptions.scheduled_ends is False

    late = rows.assign(end=rows.end - pd.Timedelta(days=3))
    with pytest.raises(ChurncastError, match=r"Set data\.subscriptions\.grace to 3 or more"):
        prepared(late, subscriptions=DATES | {"grace": 2})
    by_invoice = rows.assign(customer="c" + rows.id.astype(str), id=rows.index)
    with pytest.raises(ChurncastError, match="probably 'customer'"):
        prepared(by_invoice, subscriptions=DATES | {"as_of": AS_OF})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.dropna(subset="end"), "customers would have left by"),
        (lambda table: table.assign(end=table.end.where(table.index < 3)), "only . of 4,000"),
    ],
)
def test_a_result_in_which_everyone_or_nobody_leaves_stops_the_job(change, cause):
    with pytest.raises(ChurncastError, match=cause):
        prepared(change(business()).drop(columns="risk"), subscriptions=DATES)


@pytest.mark.parametrize("entry", [{}, {"entry": "since"}])
def test_growing_durations_and_start_stop_rows_are_one_customer(entry):
    random = np.random.default_rng(0)
    months, left = random.integers(1, 15, 300), random.random(300) < 0.5
    rows = pd.DataFrame({"id": np.arange(300).repeat(months)})
    rows["until"] = rows.groupby("id").cumcount() + 1
    rows["since"], rows["left"] = rows.until - 1, (rows.until == months[rows.id]) & left[rows.id]
    durations = {"duration": "until", "event": "left", **entry}
    summary, found = prepared(rows.sample(frac=1, random_state=0), durations=durations, features=[])
    found = found.astype({"id": int}).sort_values("id")
    assert counts(summary) == (300, (~left).sum(), left.sum())
    assert (
        found[["entry", "duration", "event"]].to_numpy().tolist()
        == np.c_[0 * months, months, left].tolist()
    )


def test_durations_of_someone_who_came_back_stay_apart(read):
    text = "id,t,left\na,40,1\na,5,0\nb,7,1\nb,30,1\nc,9,0"
    summary, rows = read(text, id="id", durations={"duration": "t", "event": "left"})
    assert (counts(summary), rows["entry"]) == ((3, 2, 3), [0] * 5)


def test_dated_snapshots_count_people(customers):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", TODAY, freq="QS")})
    rows = customers.merge(days, how="cross").query("start <= day and not end <= day")
    summary, _ = prepared(rows, subscriptions=DATES | {"observed_from": "day", "as_of": AS_OF})
    people = rows.drop_duplicates("id")
    assert counts(summary) == (len(people), people.end.isna().sum(), people.end.count())
    assert summary.rows == len(rows)


@pytest.mark.parametrize("layout", ["no later rows", "zero", "active", "event"])
def test_each_layout_of_a_monthly_table_gives_the_same_customers(customers, layout):
    gone = customers.end < "2025-12-01"
    rows, periods = by_month(customers), {"time": "month"}
    last = rows.groupby("id").tail(1)
    closing = last[gone.to_numpy()].assign(month=last.month + pd.DateOffset(months=1))
    if layout == "zero":
        rows, periods["amount"] = pd.concat([rows, closing.assign(mrr=0)]), "mrr"
    if layout == "active":
        rows, periods["active"] = pd.concat([rows.assign(on=1), closing.assign(on=0)]), "on"
    if layout == "event":
        gone = customers.end.notna()
        rows["out"], periods["event"] = rows.index.isin(last.index[gone]), "out"
    summary, found = prepared(rows.reset_index(drop=True), periods=periods)
    assert counts(summary) == (1500, (~gone).sum(), gone.sum())
    months = by_month(customers).groupby("id").size().to_numpy()
    expected = months if layout == "event" else months - ~gone
    assert found.astype({"id": int}).sort_values("id").duration.tolist() == expected.tolist()


def test_a_month_that_has_only_begun_is_not_taken_for_an_exodus(customers):
    rows = by_month(customers)
    begun = rows[rows.month == "2025-12-01"][::5].assign(month=pd.Timestamp("2026-01-01"))
    summary, _ = prepared(pd.concat([rows, begun], ignore_index=True), periods={"time": "month"})
    assert counts(summary) == counts(prepared(rows, periods={"time": "month"})[0])


def test_weeks_are_periods_too_and_months_may_be_named(read):
    weeks = "id,t\n" + "".join(
        f"{who},2024-01-{day:02}\n"
        for who, last in (("a", 15), ("b", 29))
        for day in range(1, last + 1, 7)
    )
    summary, rows = read(weeks, id="id", periods={"time": "t"})
    assert (summary.table.columns.unit, rows["duration"]) == ("weeks", [3, 4])
    months = "id,t,mrr\na,Dec-22,5\na,Jan-23,5\na,Feb-23,5-\nb,Feb-23,5\nb,Mar-23,5"
    rows = read(months, id="id", periods={"time": "t", "amount": "mrr"})[1]
    assert (rows["duration"], rows["event"]) == ([2, 1], [True, False])


@pytest.fixture(scope="module", params=["subscriptions", "periods"])
def job(request, run_once, customers):
    """A whole job on a table with several rows for each customer, and how many are active."""
    is_monthly = request.param == "periods"

    def lay_out(folder):
        rows = by_month(customers) if is_monthly else cut(customers)
        tests = rows[:40].assign(id=10**6 + np.arange(40), plan="test")
        pd.concat([rows, tests]).to_csv(folder / "rows.csv", index=False)
        roles = {"time": "month", "amount": "mrr"} if is_monthly else DATES
        data = {"source": "rows.csv", "id": "id", request.param: roles, "where": "plan <> 'test'"}
        horizon = 3 if is_monthly else 90
        decision = {"value": 100, "cost": 0, "save_rate": 0.5, "holdout": 0}
        return {"data": data, "horizons": [horizon], "decision": decision, "output": "out", **QUICK}

    active = ~(customers.end < "2025-12-01") if is_monthly else customers.end.isna()
    return run_once(f"joined {request.param}", lay_out), set(customers.id[active])


def test_every_command_counts_people(job, tmp_path):
    folder, active = shutil.copytree(job[0], tmp_path / "job"), job[1]
    out = folder / "out"
    summary, totals, metrics = (
        json.loads((out / name).read_text())
        for name in ("data/summary.json", "outlook.json", "metrics.json")
    )
    assert (summary["customers"], summary["active"], totals["active"]) == (1500, *[len(active)] * 2)
    assert summary["dropped"]["left out by data.where"] == 40
    assert metrics["rows"] == pytest.approx(0.15 * 1500, abs=45)  # three standard errors
    scores = pd.read_csv(out / "predictions.csv")
    assert sorted(scores.id[scores.expected_remaining.notna()]) == sorted(active)
    is_monthly = "periods" in summary["table"]["columns"]
    assert len(scores) == (1500 if is_monthly else summary["rows_read"])
    assert sorted(pd.read_csv(decide(folder / "config.yaml").actions).id) == sorted(active)
    found = monitor(str(out), str(folder / "rows.csv"), None, Request())
    assert (found.active, found.status) == (len(active), 0)


def test_python_and_http_join_rows_as_the_batch_job_does(job):
    folder = job[0]
    rows = pd.read_csv(folder / "rows.csv").query("id <= 12")
    batch = pd.read_csv(folder / "out/predictions.csv").query("id <= 12")
    model = churncast.load(folder / "out")
    day = str(model.manifest.table.as_of)
    client = TestClient(build_app(load_predictor(*model_at(str(folder / "out")))))
    body = {"instances": json.loads(rows.to_json(orient="records")), "parameters": {"as_of": day}}
    reply = pd.DataFrame(client.post("/predict", json=body).json()["predictions"])
    for found in (model.predict(rows), reply):
        np.testing.assert_allclose(found.expected_remaining, batch.expected_remaining, rtol=1e-4)


def test_the_warehouse_and_the_invoice_lines(real_data):
    table = pd.read_parquet(real_data / "warehouse/subscriptions.parquet")
    dates = {"start": "start_date", "end": "end_date", "cause": "end_reason"}
    settings = {"subscriptions": dates, "not_churn": ["paused"], "where": "plan <> 'trial'"}
    summary, _ = prepared(table.rename(columns={"account_id": "id"}), **settings)
    assert (summary.events, summary.active) == (6279, 9685)

    table = pd.read_csv(real_data / "q_invoices.csv", dtype=str).rename(columns={"customer": "id"})
    dates = {"start": "valid_from", "end": "valid_to", "grace": 0}
    summary, _ = prepared(table, subscriptions=dates, where="valid_invoice = 1")
    assert (summary.customers, summary.customers - summary.active) == (618, 170)
    assert "renewed" in summary.left_out


def test_dates_on_the_first_of_a_month_do_not_make_a_number_look_like_the_id():
    table = business(5000).drop(columns=["risk", "id"])
    table["age"] = np.random.default_rng(0).integers(100, size=len(table))
    for name in DATES.values():
        table[name] = table[name].dt.to_period("M").dt.to_timestamp()
    summary, _ = prepare(as_part(table), Columns(subscriptions=DATES), EVERYONE)
    assert summary.customers == 5000
