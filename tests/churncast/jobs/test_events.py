"""A model with tables of events, through every interface, against a simulation's future."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import churncast
from churncast.cli.app import app
from churncast.evaluation import trained_model
from churncast.jobs.model_results import add_drift_reference
from churncast.monitoring.monitor import monitor
from churncast.simulation import AS_OF
from churncore.artifacts.manifest import model_at
from churncore.artifacts.summary import read_summary
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from serving.inputs import record_files
from serving.models.loading import load_predictor
from serving.online.http import build_app
from tests.businesses import business as aging_business

TIMES = {"usage": "date", "tickets": "opened_at", "invoices": "invoice_date"}
DATES = {"id": "customer_id", "start": "start_date", "end": "end_date"}
TODAY = pd.Timestamp(AS_OF)
QUICK = {"model": {"members": 1}, "training": {"epochs": 1}}


@pytest.fixture(scope="module")
def model(business_run):
    return churncast.load(business_run / "out")


@pytest.fixture
def events(business):
    return {name: business[name] for name in TIMES}


@pytest.fixture
def written(business_run):
    return pd.read_csv(business_run / "out/predictions.csv")


def command(*arguments, folder):
    tables = [f"--events={name}={folder / name}.csv" for name in TIMES]
    result = CliRunner().invoke(app, [*map(str, arguments), *tables], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_behaviour_finds_the_coming_leavers(business, written):
    active = written.churn_30.notna()
    assert active.tolist() == business["customers"].end_date.isna().tolist()
    days = (business["future"].end_date - TODAY).dt.days[active]
    plain = churncast.fit(business["customers"], **DATES, horizons=[30], model={"members": 1})
    without = roc_auc_score(days <= 30, plain.predict(business["customers"]).churn_30[active])
    # With about 130 leavers, an area's standard error is 0.02.
    assert roc_auc_score(days <= 30, written.churn_30[active]) > max(without + 0.08, 0.8)
    for horizon in (30, 90):
        left = (days <= horizon).sum()
        assert written[f"churn_{horizon}"].sum() == pytest.approx(left, abs=3.5 * left**0.5)


def test_the_test_is_out_of_time(business_run):
    summary = json.loads((business_run / "out/data/summary.json").read_text())
    assert summary["tested_from"] == str((TODAY - pd.Timedelta(days=90)).date())
    assert summary["splits"]["refit"]["rows"] == summary["rows"]
    assert summary["customers"] == 4000
    metrics = json.loads((business_run / "out/metrics.json").read_text())
    assert metrics["rows"] == summary["splits"]["test"]["rows"]


def test_every_interface_gives_the_same_risks(
    business_run, business, events, model, written, tmp_path
):
    wanted = written.filter(regex="^(survival|churn)_")

    def check(found, rows=slice(None)):
        np.testing.assert_allclose(found[wanted.columns].astype(float), wanted[rows], atol=2e-5)

    check(model.predict(business["customers"], events=events))
    inputs = business_run / "out", business_run / "customers.csv"
    command("predict", *inputs, tmp_path / "scores.csv", folder=business_run)
    check(pd.read_csv(tmp_path / "scores.csv"))

    def records(name):
        rows = pd.read_csv(business_run / f"{name}.csv").query("customer_id <= 12")
        return json.loads(rows.to_json(orient="records"))

    body = {"instances": records("customers"), "events": {name: records(name) for name in TIMES}}
    with TestClient(build_app(load_predictor(*model_at(str(business_run / "out"))))) as client:
        reply = client.post("/predict", json=body | {"parameters": {"as_of": str(AS_OF)}})
        check(pd.DataFrame(reply.json()["predictions"]), slice(12))
        assert client.post("/predict", json={"instances": body["instances"]}).status_code == 422


def test_monitor_is_quiet_on_the_training_data_and_compare_finds_no_winner(business_run):
    model, source = business_run / "out", business_run / "customers.csv"
    assert command("monitor", model, source, folder=business_run)[0] == 0
    result = json.loads(command("compare", model, model, source, "--json", folder=business_run)[1])
    assert result["layers"]["ranking"]["ROC-AUC"]["difference"]["value"] == 0
    assert result["cases"] > 2000


def test_the_future_changes_no_risk_of_an_earlier_date(business, events, model):
    day = TODAY - pd.Timedelta(days=100)
    known = {name: rows[rows[TIMES[name]] <= day] for name, rows in events.items()}
    paid = known["invoices"].paid_at
    known["invoices"] = known["invoices"].assign(paid_at=paid.where(paid <= day))
    customers = business["customers"].query("start_date <= @day and end_date.isna()")
    then, now = (model.predict(customers, events=e, as_of=day.date()) for e in (known, events))
    pd.testing.assert_series_equal(then.churn_30, now.churn_30)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda usage: None, "needs the table of events 'usage'"),
        (lambda usage: usage[usage.date < TODAY - pd.Timedelta(days=45)], "46 days before"),
        (lambda usage: usage.assign(customer_id="u" + usage.customer_id.astype(str)), "only 0 of"),
        (lambda usage: usage.drop(columns="sessions"), "no column 'sessions'"),
        (lambda usage: usage.assign(date="soon"), "date"),
    ],
)
def test_a_table_that_would_make_everyone_look_idle_is_refused(
    business, events, model, spoil, message
):
    if (usage := spoil(events.pop("usage"))) is not None:
        events["usage"] = usage
    with pytest.raises(ChurncastError, match=message):
        model.predict(business["customers"], events=events, as_of=AS_OF)


def test_unusable_events_are_counted(business, caplog):
    tickets = business["tickets"].copy()
    tickets.loc[:2, "customer_id"], tickets.loc[3:7, "opened_at"] = 99_999, pd.NaT
    tickets.loc[8:14, "opened_at"] = TODAY + pd.Timedelta(days=3)
    events = {"tickets": {"source": tickets, "time": "opened_at"}}
    churncast.fit(business["customers"], **DATES, events=events, as_of=AS_OF, **QUICK)
    for count in ("unknown id: 3", "no date: 5", "after as_of: 7"):
        assert count in caplog.text


def test_durations_take_events_that_count_from_the_start(business):
    customers = business["customers"].set_index("customer_id")
    tenure = (customers.end_date.fillna(TODAY) - customers.start_date).dt.days
    table = pd.DataFrame({"tenure": tenure, "left": customers.end_date.notna()}).reset_index()
    usage = business["usage"]
    usage = usage.assign(date=(usage.date - usage.customer_id.map(customers.start_date)).dt.days)
    model = churncast.fit(
        table,
        id="customer_id",
        duration="tenure",
        event="left",
        unit="days",
        events={"usage": {"source": usage, "time": "date"}},
        horizons=[30],
        model={"members": 1},
    )
    risk = model.predict(table, events={"usage": usage}).churn_30.dropna()
    left = (business["future"].end_date - TODAY).dt.days[risk.index] <= 30
    assert roc_auc_score(left, risk) > 0.68


@pytest.fixture
def decide(business_run, tmp_path):
    folder = shutil.copytree(business_run, tmp_path / "job")

    def run(*settings):
        decided = churncast.decide(load_config(folder / "config.yaml", settings))
        return decided, pd.read_csv(decided.actions).set_index("customer_id")

    return run


def test_reasons_quote_the_customers_own_events(decide, business):
    _, actions = decide("decision.actionable=[usage, invoices, renewal]")
    found = actions.filter(regex=r"reason_\d").stack().dropna().droplevel(1)
    assert found.str.fullmatch(r"(usage|invoices|renews).* \(\+[\d.]+ points?\)").all()

    def quoted(pattern):
        numbers = found.str.extract(pattern)[0].dropna().astype(int)
        assert len(numbers) >= 3, pattern
        return numbers

    waits = quoted(r"no paid_at for (\d+) days?")
    latest = business["invoices"].groupby("customer_id").invoice_date.max()
    assert waits.tolist() == (TODAY - latest[waits.index]).dt.days.tolist()
    counts = quoted(r"usage: (\d+) in the last 30 days")
    recent = business["usage"][business["usage"].date > TODAY - pd.Timedelta(days=30)]
    assert counts.tolist() == recent.customer_id.value_counts()[counts.index].tolist()
    with pytest.raises(ChurncastError, match="Did you mean 'usage'"):
        decide("decision.actionable=[useage]")


def test_a_list_says_what_changed_since_the_last_one(decide, business, look_at, tmp_path):
    day, job = TODAY - pd.Timedelta(days=30), tmp_path / "job"
    customers = business["customers"].query("start_date <= @day")
    customers = customers.assign(end_date=customers.end_date.where(customers.end_date <= day))
    customers.to_csv(job / "earlier.csv", index=False)
    _, before = decide("data.source=earlier.csv", f"data.subscriptions.as_of={day.date()}")
    assert before.is_new.isna().all()
    decide()
    decided, now = decide()  # A second list of one date is still compared with the earlier date.

    assert now.is_new.tolist() == (~now.index.isin(before.index)).tolist()
    kept = now[~now.is_new]
    np.testing.assert_allclose(kept.previous_churn_30, before.churn_30[kept.index])
    moved = now.dropna(subset="reason_for_change")
    assert len(moved) > len(now) / 2
    rose = moved.churn_30 > moved.previous_churn_30
    assert moved.reason_for_change.str.contains("(+", regex=False).tolist() == rose.tolist()
    dropped = pd.read_csv(job / "out/dropped_off.csv").set_index("customer_id")
    assert set(dropped.index) == set(before.index) - set(now.index)
    has_left = business["customers"].set_index("customer_id").end_date.notna()[dropped.index]
    assert (dropped.why == "no longer active").tolist() == has_left.tolist()
    assert sum(decided.plan.changes.dropped_off.values()) == len(dropped)
    assert f"since the list of {day.date()}" in look_at(job / "out/report.html", 390)["text"]


def test_a_lasting_rise_in_churn_is_expected_to_last(business):
    # For the last half year, a further 3% leave each month, and nothing in their events shows it.
    customers, random = business["customers"], np.random.default_rng(0)
    since = customers.start_date.clip(lower=TODAY - pd.Timedelta(days=180))
    extra = since + pd.to_timedelta(random.geometric(0.001, len(customers)), "D")
    end = pd.concat([business["future"].end_date, extra], axis=1).min(axis=1)
    customers = customers.assign(end_date=end.where(end <= TODAY))
    usage = business["usage"]
    usage = usage[~(usage.date >= usage.customer_id.map(end.set_axis(customers.customer_id)))]
    events = {"usage": {"source": usage, "time": "date"}}
    model = churncast.fit(customers, **DATES, events=events, horizons=[90], model={"members": 1})
    expected = model.predict(customers, events={"usage": usage}).churn_90.sum()
    left = (end - TODAY).dt.days.between(1, 90).sum()
    assert model.manifest.calendar.has_moved
    assert expected == pytest.approx(left, abs=3.5 * left**0.5)


def test_a_table_of_events_counts_as_a_whole(business_run):
    metrics = json.loads((business_run / "out/metrics.json").read_text())
    whole, alone = metrics["importance_by_topic"], metrics["importance"]
    assert whole.keys() >= {*TIMES, "plan"}
    assert whole["usage"] > max(rise for name, rise in alone.items() if name.startswith("usage"))
    assert whole["plan"] == alone["plan"]


def test_the_tenure_baseline_learns_that_risk_rises_with_tenure(tmp_path):
    table = aging_business(3000, shape=3)[["id", "start", "end"]]
    table.to_csv(tmp_path / "customers.csv", index=False)
    visits = table.merge(
        pd.DataFrame({"day": pd.date_range(end=TODAY, periods=110, freq="10D")}), "cross"
    )
    visits = visits[(visits.day >= visits.start) & ~(visits.day >= visits.end)]
    visits[["id", "day"]].to_csv(tmp_path / "visits.csv", index=False)
    data = {"source": str(tmp_path / "customers.csv"), "id": "id"}
    data["subscriptions"] = {"start": "start", "end": "end"}
    data["events"] = {"visits": {"source": str(tmp_path / "visits.csv"), "time": "day"}}
    config = {"data": data, "horizons": [90], "output": str(tmp_path / "out"), **QUICK}
    found = churncast.run(config).metrics.ranking["90"].rivals["tenure alone"].roc_auc.value
    then = TODAY - pd.Timedelta(90, "D")
    active = table[(table.start <= then) & ~(table.end <= then)]
    # With about 200 leavers, an area's standard error is 0.02.
    assert found == pytest.approx(
        roc_auc_score(active.end.notna(), (then - active.start).dt.days), abs=0.06
    )


def test_monitor_is_quiet_on_another_day_of_the_week(tmp_path):
    table = aging_business(1500)[["id", "start", "end"]]
    visits = table.merge(pd.DataFrame({"day": pd.bdate_range(end=TODAY, periods=300)}), "cross")
    visits = visits[(visits.day >= visits.start) & ~(visits.day >= visits.end)]
    visits = visits.sample(frac=0.3, random_state=0)[["id", "day"]]
    paths = {name: str(tmp_path / f"{name}.csv") for name in ("customers", "visits")}
    table.to_csv(paths["customers"], index=False)
    visits.to_csv(paths["visits"], index=False)
    data = {"source": paths["customers"], "id": "id"}
    data["subscriptions"] = {"start": "start", "end": "end"}
    data["events"] = {"visits": {"source": paths["visits"], "time": "day"}}
    trained = churncast.run({"data": data, "output": str(tmp_path / "out"), **QUICK}).model
    sunday = Request(as_of="2025-12-28", events={"visits": paths["visits"]})
    drifts = monitor(trained, paths["customers"], None, sunday).features
    assert not drifts["visits: time since the last"].alarm


def test_the_drift_reference_misses_no_file_of_records(business_run, copy_of, monkeypatch):
    monkeypatch.setattr(record_files, "_FEWEST_FILES", 1)
    monkeypatch.setattr(trained_model, "_MOST_ROWS", 2000)
    read, records_in = [], record_files._records_in
    monkeypatch.setattr(
        record_files, "_records_in", lambda path: read.append(path) or records_in(path)
    )
    config = load_config(copy_of(business_run) / "config.yaml")
    summary = read_summary(f"{config.output}/data", config)
    add_drift_reference(config, summary)
    files = summary.paths(f"{config.output}/data", "refit")
    assert len(files) > 1
    assert set(files) <= set(read)
