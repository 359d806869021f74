"""Competing causes, against a simulation's known hazards and against Aalen-Johansen."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import churncast
from churncast.jobs.decide import decide
from churncore.config.loading import load_config
from churncore.errors import ChurncastError
from tests.businesses import AS_OF, DATES, TODAY

ROWS, CANCELS = 6000, 1 / 900


def fails(table):
    return np.where(table.card == "old", 1 / 400, 1 / 4000)


@pytest.fixture(scope="module")
def table():
    """Everyone cancels at one rate, and old cards fail. A tenth of the leavers give no cause."""
    random = np.random.default_rng(0)
    start = TODAY - pd.to_timedelta(random.integers(1000, size=ROWS), "D")
    table = pd.DataFrame({"id": range(ROWS), "start": start})
    table["card"] = random.choice(["old", "new"], ROWS)
    waits = random.exponential(size=(2, ROWS)) / [np.full(ROWS, CANCELS), fails(table)]
    end = start + pd.to_timedelta(np.ceil(waits.min(axis=0)).astype(int), "D")
    why = pd.Series(np.array(["Cancelled", "Payment failed"])[waits.argmin(axis=0)])
    why = why.mask(random.random(ROWS) < 0.1).mask(table.id % 700 == 0, "moved away")
    return table.assign(end=end.where(end <= TODAY), why=why.where(end <= TODAY))


@pytest.fixture(scope="module")
def job(run_once, table):
    def lay_out(folder):
        table.to_csv(folder / "customers.csv", index=False)
        outcome = DATES | {"cause": "why", "as_of": AS_OF}
        data = {"source": "customers.csv", "id": "id", "subscriptions": outcome}
        return {"data": data, "horizons": [90, 365], "model": {"members": 2}, "output": "out"}

    return run_once("causes", lay_out)


def test_causes_add_up_and_each_is_its_cumulative_incidence(job, table):
    found = pd.read_csv(job / "out/predictions.csv")
    by_cause = found.filter(like="churn_365_")
    assert list(by_cause) == [f"churn_365_{c}" for c in ("cancelled", "payment_failed", "other")]
    np.testing.assert_allclose(by_cause.sum(axis=1, min_count=1), found.churn_365, atol=1e-6)
    both = CANCELS + fails(table)
    true = pd.Series(fails(table) / both * -np.expm1(-365 * both))[table.end.isna()]
    means = by_cause.churn_365_payment_failed.groupby(table.card).mean()
    # Censoring the other cause would give 0.60 for old cards, where the truth is 0.51. The margin
    # is three standard errors of 0.012, and 0.03 for the penalty's pull towards the average.
    assert means["old"] == pytest.approx(true.max(), abs=0.066)
    assert means["new"] == pytest.approx(true.min(), abs=0.025)


def test_the_saved_model_and_python_give_the_same_incidence(job, table):
    model = churncast.load(job / "out")
    found = model.cumulative_incidence(table[:5], model.manifest.intervals)
    signature = tf.saved_model.load(job / "out/model/saved_model").signatures["serving_default"]
    saved = signature(card=tf.constant(table.card[:5]))
    np.testing.assert_allclose(
        np.stack(list(found.values()), 1), saved["cumulative_incidence"], atol=2e-6
    )
    np.testing.assert_allclose(sum(found.values()), 1 - saved["survival"], atol=2e-6)


def test_metrics_reasons_and_the_report_are_by_cause(job, table):
    scores = json.loads((job / "out/metrics.json").read_text())["causes"]["365"]
    assert scores["payment_failed"]["roc_auc"]["value"] > 0.7
    for one in (scores["cancelled"], scores["payment_failed"]):
        error = (one["observed"]["high"] - one["observed"]["low"]) / 4
        assert one["predicted"] == pytest.approx(one["observed"]["value"], abs=4 * error)
    found = churncast.load(job / "out").predict(table, explain=True)
    old = found[table.end.isna() & (table.card == "old")]
    assert old.reason_for_payment_failed.str.startswith("card = old").all()
    assert old.reason_for_cancelled.isna().all()
    assert "Why they leave" in (job / "out/report.html").read_text()


def test_a_decision_takes_a_rate_and_a_cost_for_each_cause(job, copy_of):
    rates, costs = {"Payment failed": 0.6, "other": 0.1}, {"payment_failed": 1, "other": 4}
    decision = {"horizon": 90, "value": 1000, "cost": costs, "save_rate": rates}
    path = copy_of(job) / "config.yaml"
    actions = pd.read_csv(decide(load_config(path, [f"decision={json.dumps(decision)}"])).actions)
    fails_likeliest = actions.likely_cause == "payment_failed"
    assert fails_likeliest.tolist() == (actions.card == "old").tolist()
    saves = 0.5 * actions.churn_90_payment_failed + 0.1 * actions.churn_90
    np.testing.assert_allclose(
        actions.expected_gain, 1000 * saves - np.where(fails_likeliest, 1, 4), atol=1e-3
    )
    for wrong, message in (({"cancelled": 0.1}, "no value for"), ({"canceled": 0.1}, "no cause")):
        with pytest.raises(ChurncastError, match=message):
            decide(load_config(path, [f"decision={json.dumps(decision | {'save_rate': wrong})}"]))


def test_a_spell_has_the_cause_of_its_last_row(table):
    middle = table.start + (table.end.fillna(TODAY) - table.start) / 2
    first = table.assign(end=middle.dt.normalize(), why="upgrade")
    rows = pd.concat([table.assign(start=first.end), first])
    options = {"id": "id", "cause": "why", "model": {"members": 1}, "training": {"epochs": 1}}
    assert churncast.fit(rows, **DATES, **options).causes[:2] == ["cancelled", "payment_failed"]


def test_without_features_mgus2_gives_aalen_johansen(real_data):
    rows = pd.read_csv(real_data / "mgus2.csv")
    frame = pd.DataFrame({"months": rows.ptime.where(rows.pstat == 1, rows.futime)})
    frame["why"] = np.select([rows.pstat == 1, rows.death == 1], ["progression", "death"], "")
    model = churncast.fit(
        frame.assign(left=frame.why != ""), duration="months", event="left", cause="why"
    )
    found = model.cumulative_incidence(frame[:1], [60, 120])
    # The right values are statsmodels' `CumIncidenceRight`.
    assert found["progression"][0] == pytest.approx([0.0341037, 0.0637222], abs=0.005)
    assert found["death"][0] == pytest.approx([0.320367, 0.531818], abs=0.005)
