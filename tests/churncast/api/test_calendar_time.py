"""Trained models, on businesses whose churn has moved for everyone."""

import numpy as np
import pandas as pd
import pytest

import churncast
from tests.businesses import AS_OF, DATES, TODAY, business, by_month

QUICK = {"id": "id", "model": {"members": 2}}


@pytest.mark.parametrize("change", [0.5, 1, 2])
def test_expected_leavers_follow_a_lasting_change(change, tmp_path):
    # Even when halved, the last half year has 1,200 leavers, so a tenth is three standard errors.
    table = business(20_000, change=change)
    export = table.drop(columns="risk")
    model = churncast.fit(export, **DATES, horizons=[90], **QUICK)
    assert model.manifest.calendar.has_moved == (change != 1)
    risk = model.predict(export).churn_90
    # The network saw long tenures only after the change, and short ones mostly before it.
    is_old = table.start < TODAY - pd.Timedelta(days=500)
    for group in (is_old, ~is_old):
        assert risk[group].sum() == pytest.approx(table.risk[group].sum(), rel=0.1)
    if change == 2:
        model.save(tmp_path / "model")
        again = churncast.load(tmp_path / "model").predict(export).churn_90
        np.testing.assert_allclose(again, risk, rtol=1e-5)


def test_a_table_of_months_follows_a_lasting_change():
    table = business(8000, change=2)
    months = by_month(table[table.end.ne(table.start)])
    periods = {"time": "month", "amount": "mrr"}
    model = churncast.fit(months, periods=periods, horizons=[3], **QUICK)
    # The last half year has 1,600 leavers.
    assert model.predict(months).churn_3.mean() == pytest.approx(table.risk.mean(), rel=0.1)


def test_the_level_ends_where_an_out_of_time_test_begins():
    cut = AS_OF - pd.Timedelta(days=180)
    export = business(4000, change=3).drop(columns="risk")
    model = churncast.fit(export, **DATES, split={"out_of_time": cut, "test": 0.2}, **QUICK)
    assert (model.manifest.calendar.as_of, model.manifest.calendar.has_moved) == (cut, False)


def test_risks_follow_the_season_of_the_scoring_date():
    random, days = np.random.default_rng(0), np.arange(-1095, 300)
    total = np.cumsum((1 + 0.4 * np.cos(2 * np.pi * (days - 45) / 365.25)) / 500)
    start = random.integers(1095, size=10_000)
    end = np.searchsorted(total, total[start] + random.exponential(size=len(start)))

    def export(today):
        started, ended = (TODAY + pd.to_timedelta(day - 1095, "D") for day in (start, end))
        return pd.DataFrame({"start": started, "end": ended.where(end <= today)})

    model = churncast.fit(export(1095), **DATES, horizons=[90], model={"members": 2})
    for today in (1095, 1095 + 180):
        risk = model.predict(export(today), as_of=(TODAY + pd.Timedelta(days=today - 1095)).date())
        # With 6,000 leavers, the level and the wave together have a standard error of 3%.
        truth = -np.expm1(total[today] - total[today + 90])
        assert risk.churn_90.mean() == pytest.approx(truth, rel=0.12)
