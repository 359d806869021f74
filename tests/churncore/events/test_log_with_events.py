"""A transaction log takes tables of events too."""

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import churncast
from churncore.errors import ChurncastError
from churncore.io.tables import shards
from serving.online.http import build_app

FIRST, DAYS, CUSTOMERS = pd.Timestamp("2024-01-01"), 500, 900


@pytest.fixture(scope="module")
def shop():
    """Everyone buys at one rate until they complain, and at a fifth of it afterwards."""
    random = np.random.default_rng(0)
    complains = random.exponential(700, CUSTOMERS).astype(int)
    who, day = random.integers(CUSTOMERS, size=20_000), random.integers(DAYS, size=20_000)
    log = pd.DataFrame({"id": who, "date": FIRST + pd.to_timedelta(day, "D")})
    log = log[(day < complains[who]) | (random.random(len(log)) < 0.2)]
    dates = FIRST + pd.to_timedelta(complains, "D")
    return log, pd.DataFrame({"id": range(CUSTOMERS), "at": dates})[complains < DAYS]


@pytest.fixture(scope="module")
def model(shop):
    events = {"complaints": {"source": shop[1], "time": "at"}}
    options = {"id": "id", "time": "date", "window": 60, "model": {"members": 1, "l2": 3}}
    return churncast.fit(shop[0], events=events, **options)


def test_an_event_tells_who_buys_less_and_is_the_reason(shop, model):
    found = model.predict(shop[0], events={"complaints": shop[1]}, explain=True)
    complained = found["id"].isin(shop[1]["id"])
    # The others buy every 22.5 days, and may yet complain, so their risk is a little over 0.07.
    assert found.churn_60[complained].mean() == pytest.approx(np.exp(-60 / 112.5), abs=0.07)
    assert found.churn_60[~complained].mean() == pytest.approx(0.08, abs=0.03)
    assert found.reason_1[complained].str.startswith("complaints").mean() > 0.9


def test_shards_and_http_give_the_same_risks(shop, model, monkeypatch):
    log, complaints = shop
    expected = model.predict(log, events={"complaints": complaints}).set_index("id").churn_60
    monkeypatch.setattr(shards, "_ROWS_IN_A_SHARD", 3000)
    found = model.predict(log, events={"complaints": complaints}).set_index("id").churn_60
    pd.testing.assert_series_equal(found.sort_index(), expected.sort_index(), atol=1e-6)
    one = int(expected.idxmax())
    lines, own = (rows[rows["id"] == one].astype(str).to_dict("records") for rows in shop)
    body = {"instances": lines, "events": {"complaints": own}}
    body["parameters"] = {"as_of": str(log.date.max().date())}
    reply = TestClient(build_app(model._predictor)).post("/predict", json=body).json()
    assert reply["predictions"][0]["churn_60"] == pytest.approx(expected[one], abs=1e-6)


def test_a_missing_table_stops_the_job(shop, model):
    with pytest.raises(ChurncastError, match="needs the table of events 'complaints'"):
        model.predict(shop[0])
