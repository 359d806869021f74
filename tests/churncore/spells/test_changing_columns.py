"""Where columns change over time, the clock restarts at each snapshot, even without events."""

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import churncast
from serving.online.http import build_app

FIRST, MONTHS, USUAL, UNPAID = pd.Timestamp("2023-01-01"), 20, 0.03, 0.5
OPTIONS = {"id": "id", "start": "start", "end": "end", "horizons": [30], "model": {"members": 2}}


def day(months):
    return FIRST + pd.to_timedelta(30 * np.asarray(months), "D")


@pytest.fixture(scope="module")
def months():
    """A row for each 30 days. An unpaid invoice raises the risk of those days alone."""
    random = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(2500), range(MONTHS + 1)], names=["id", "month"])
    rows = rows.to_frame(index=False)
    rows["first"] = random.integers(MONTHS, size=2500)[rows.id]
    rows = rows[rows.month >= rows["first"]].copy()
    rows["unpaid"] = random.random(len(rows)) < 0.08
    leaves = (random.random(len(rows)) < np.where(rows.unpaid, UNPAID, USUAL)) & (
        rows.month < MONTHS
    )
    rows["left"] = (
        day(rows.month) + pd.to_timedelta(random.integers(1, 30, len(rows)), "D")
    ).where(leaves)
    rows["left"] = rows.groupby("id").left.transform("min")
    return rows[~(day(rows.month) > rows.left)].reset_index(drop=True)


def as_snapshots(months):
    table = months.assign(start=day(months["first"]), end=months.left, snapshot=day(months.month))
    return table[["id", "start", "end", "snapshot", "unpaid"]], {"observed_from": "snapshot"}


def as_changes(months):
    is_last = ~months.id.duplicated(keep="last")
    end = months.left.where(is_last, day(months.month + 1))
    return months.assign(start=day(months.month), end=end)[["id", "start", "end", "unpaid"]], {}


@pytest.fixture(scope="module", params=[as_snapshots, as_changes])
def fitted(request, months):
    table, options = request.param(months)
    as_of = day(MONTHS).date()
    return table, churncast.fit(table, as_of=as_of, **options, **OPTIONS), as_of


def test_a_passing_state_gets_the_risk_of_the_days_that_follow_it(fitted):
    table, model, as_of = fitted
    risk = model.predict(table, as_of=as_of).churn_30.groupby(table.unpaid).mean()
    # About 1,400 unpaid months give an error of 0.014, and 16,000 others one of 0.0014.
    assert risk[True] == pytest.approx(UNPAID, abs=0.06)
    assert risk[False] == pytest.approx(USUAL, abs=0.007)


def test_a_single_row_needs_no_id_and_no_end(fitted):
    _, model, as_of = fitted
    row = {"start": "2024-01-05", "unpaid": True}
    expected = model.predict(pd.DataFrame([row]), as_of=as_of).churn_30[0]
    client = TestClient(build_app(model._predictor))
    reply = client.post("/predict", json={"instances": [row], "parameters": {"as_of": str(as_of)}})
    assert reply.json()["predictions"][0]["churn_30"] == pytest.approx(expected, abs=1e-6)
    assert expected > 10 * USUAL
