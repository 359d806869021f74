import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import churncast
from trainer import defaults
from trainer.data import shuffle

TIMES = {"duration": "tenure", "event": "left"}
AS_OF = pd.Timestamp("2024-12-31")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def censored(stay, seen, **features):
    return pd.DataFrame({"tenure": np.minimum(stay, seen), "left": stay <= seen, **features})


def subscriptions(starts, ends, **features):
    return pd.DataFrame({"start": starts, "end": pd.Series(ends).where(ends <= AS_OF), **features})


def days(values):
    return pd.to_timedelta(values, "D")


def test_a_yearly_plans_risk_is_right_just_before_a_renewal_and_far_from_one(random):
    starts = pd.Series(AS_OF - days(random.integers(0, 1700, 12_000)))
    plan = random.choice(["basic", "team"], len(starts))
    years = random.geometric(np.where(plan == "basic", 0.35, 0.15)).clip(max=9)
    ends = pd.Series(
        [start + pd.DateOffset(years=int(n)) for start, n in zip(starts, years, strict=True)]
    )
    model = churncast.fit(
        subscriptions(starts, ends, plan=plan), start="start", end="end", as_of=AS_OF
    )

    tenures = np.array([350, 715, 1080, 1445, 100, 370, 550, 900])
    for name, truth in (("basic", 0.35), ("team", 0.15)):
        now = pd.DataFrame({"start": AS_OF - days(tenures), "plan": name})
        risks = model.predict(now, horizons=[30]).churn_30
        assert risks.tolist() == pytest.approx([truth] * 4 + [0] * 4, abs=0.05)


def test_with_late_entry_the_curve_is_true(random):
    stay = 20 * random.weibull(1.5, 60_000)
    entry = random.uniform(-5, 25, len(stay)).clip(0)
    frame = censored(stay, entry + random.uniform(0, 15, len(stay)), entry=entry)[stay > entry]
    times = np.array([5, 10, 20, 30])
    curve = churncast.fit(frame, **TIMES, entry="entry").survival(frame[:1], times)[0]
    assert curve == pytest.approx(np.exp(-((times / 20) ** 1.5)), abs=0.015)


def test_dated_snapshots_keep_a_harmless_flag_harmless(random):
    starts = pd.Series(AS_OF - days(random.integers(0, 1000, 15_000)))
    ends = starts + days(np.ceil(random.exponential(700, len(starts))))
    upgrades = starts + days(random.exponential(400, len(starts)))
    everyone = subscriptions(starts, ends, id=starts.index)
    snapshots = pd.concat(
        everyone.assign(seen=day, upgraded=upgrades <= day)[(starts <= day) & (ends > day)]
        for day in pd.date_range("2022-06-01", AS_OF, freq="120D")
    )
    model = churncast.fit(
        snapshots, id="id", start="start", end="end", observed_from="seen", as_of=AS_OF
    )
    now = pd.DataFrame({"start": AS_OF - days([300, 300]), "upgraded": [False, True]})
    assert "upgraded" in model.features
    assert model.predict(now, horizons=[90]).churn_90.tolist() == pytest.approx(
        [0.121] * 2, abs=0.02
    )


def test_interconnect_finds_its_late_entry_and_expects_the_leavers_that_it_sees(real_data):
    frame = pd.read_csv(real_data / "interconnect_contract.csv")
    model = churncast.fit(frame, id="customerID", start="BeginDate", end="EndDate")
    assert str(model.manifest.table.columns.subscriptions.observed_from) == "2019-10-01"
    assert "TotalCharges" not in model.features
    # About 460 left a month, a fifth of them newcomers, of whom there are none now.
    assert 250 < model.predict(frame, horizons=[31]).churn_31.sum() < 550


def test_the_proportional_kind_has_one_hazard_ratio_which_is_coxs(random):
    treated = random.integers(2, size=6000)
    frame = censored(10 * random.weibull(0.7, 6000) / (1 + treated), 15, treated=treated)
    # Cox's estimate is the likelihood's maximum over every row, so no fold is kept for stopping.
    training = {"early_stopping": False, "epochs": 100}
    model = churncast.fit(
        frame, **TIMES, model={"kind": "proportional", "members": 1}, training=training
    )
    logs = np.log(model.survival(pd.DataFrame({"treated": [0, 1]}), [0.5, 3, 9, 40]))
    ratios = logs[1] / logs[0]
    assert np.ptp(ratios) < 1e-3
    assert ratios[0] == pytest.approx(
        CoxPHFitter().fit(frame, "tenure", "left").hazard_ratios_.item(), rel=0.05
    )


def test_a_category_with_thousands_of_values_is_learnt(random):
    effects, store = random.normal(size=3000), random.integers(3000, size=60_000)
    frame = censored(random.exponential(np.exp(-effects[store])), 1, store=[f"s{n}" for n in store])
    model = churncast.fit(frame, **TIMES)
    risks = model.risk(pd.DataFrame({"store": [f"s{n}" for n in range(3000)] + ["new"]}))
    assert np.corrcoef(risks[:-1], effects)[0, 1] > 0.9
    assert np.quantile(risks, 0.3) < risks[-1] < np.quantile(risks, 0.7)


def test_few_rows_and_many_useless_features_do_no_harm(random):
    def table(rows):
        noise = {f"x{index}": random.normal(size=rows) for index in range(500)}
        return censored(random.exponential(1, rows), 1.5, **noise)

    curves = churncast.fit(table(300), **TIMES).survival(table(500), [1])
    assert np.abs(curves - np.exp(-1)).mean() < 0.06


@pytest.mark.parametrize("grid", [{"buckets": [90, 1825]}, {"intervals": [90, 180, 730]}])
def test_an_edge_far_past_the_data_does_not_lower_the_risk(random, grid):
    frame = censored(random.exponential(300, 20_000), random.uniform(0, 365, 20_000))
    old = pd.DataFrame({"tenure": [300, 400, 1000]})
    risks = churncast.fit(frame, **TIMES, **grid).predict(old, horizons=[30]).churn_30
    assert risks.tolist() == pytest.approx([1 - np.exp(-0.1)] * 3, abs=0.02)


def test_two_replicas_learn_the_truth_and_chunks_on_disk_give_the_same_model(random, monkeypatch):
    x = random.normal(size=40_000)
    table = censored(random.exponential(50 * np.exp(-x)), random.uniform(1, 100, len(x)), x=x)
    new = pd.DataFrame({"x": [-1.0, 0.0, 1.0]})
    monkeypatch.setattr(defaults, "_ROWS_FOR_TWO_REPLICAS", 0)
    monkeypatch.setattr(shuffle, "_CHUNK_BYTES", 1 << 20)

    def survival():
        return churncast.fit(
            table, model={"members": 1}, training={"epochs": 12}, **TIMES
        ).survival(new, [25])[:, 0]

    in_memory = survival()
    assert in_memory == pytest.approx(np.exp(-0.5 * np.exp(new.x)), abs=0.015)
    monkeypatch.setattr(shuffle, "_MOST_BYTES_HELD", 0)
    assert (survival() == in_memory).all()
