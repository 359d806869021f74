import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import churncast
from churncast import promotions, simulation
from churncast.jobs.decide import decide as decide_job
from churncast.jobs.predict import predict as predict_job
from churncast.promotions.bayesian.returns import customer_returns
from churncore.config import PromotionJob
from churncore.config.loading import load_config, load_settings
from churncore.config.request import Request


@pytest.fixture(scope="module")
def programme(tmp_path_factory):
    """Eight weeks in cents, in which the first twenty customers never had an offer."""
    folder = tmp_path_factory.mktemp("programme")
    rows = promotions.simulate(600, noise=4, shape="skewed").to_pandas()
    rows = rows.query("customer_id > 20 or discount == 0")
    rows.assign(spend=rows.spend * 100, discount=rows.discount * 100).to_csv(folder / "p.csv")
    roles = {"id": "customer_id", "outcome": "spend", "discount": "discount", "period": "week"}
    settings = {"source": str(folder / "p.csv"), "features": [], "budget": 30_000, **roles}
    measured = promotions.run({"promotions": settings, "output": str(folder)})
    return rows, measured, pd.read_csv(measured.customers, index_col=0)


def test_the_ranking_beats_least_squares_and_intervals_cover_the_truth(programme):
    rows, measured, found = programme
    by_customer = rows.groupby("customer_id")
    slopes = (
        by_customer.apply(
            lambda own: np.cov(own.spend, own.discount, ddof=0)[0, 1], include_groups=False
        )
        / by_customer.discount.var(ddof=0)
    ).dropna()
    truth = by_customer.true_roi.first()[found.index]
    assert (
        spearmanr(found.roi[slopes.index], truth[slopes.index])[0]
        > spearmanr(slopes, truth[slopes.index])[0]
    )
    assert 0.85 <= truth.between(found.roi_low, found.roi_high).mean() <= 0.95
    assert found["rank"].tolist() == list(range(1, len(found) + 1))
    assert found.roi.is_monotonic_decreasing
    assert measured.findings.targeting.diagnosis.converged


def test_the_never_treated_get_the_populations_interval(programme):
    rows, _, found = programme
    never = found[found.periods_treated == 0]
    assert len(never) >= 20
    assert len(never[["roi", "roi_low", "roi_high"]].drop_duplicates()) == 1
    assert (never.roi_high - never.roi_low).iloc[0] == pytest.approx(
        3.29 * rows.true_roi.std(), rel=0.25
    )


def test_only_those_who_pay_are_treated_within_the_budget(programme, look_at, tmp_path):
    _, measured, found = programme
    treated = found[found.treat]
    assert 29_500 < treated.cost.sum() <= 30_000
    assert treated.expected_gain.min() > 0
    assert measured.findings.targeting.held_out.better_than_chance
    for width in (1280, 375):
        assert look_at(tmp_path / measured.report, width)["pictures"] == 2


def test_the_approximation_in_dollars_agrees_with_the_exact_sampler_in_cents(programme):
    rows, _, exact = programme
    people = rows.customer_id.rank(method="dense").to_numpy(int) - 1
    found = customer_returns(
        people,
        rows.week.to_numpy() - 1,
        rows.spend.to_numpy(),
        rows.discount.to_numpy(),
        exact=False,
    )
    exact = exact.sort_index()
    assert spearmanr(found.roi, exact.roi)[0] > 0.99
    assert np.mean(found.high - found.low) == pytest.approx(
        (exact.roi_high - exact.roi_low).mean(), rel=0.1
    )
    assert found.diagnosis.converged


def test_an_offer_that_brings_people_in_has_a_return_in_its_own_arm_alone(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(200).repeat(3), "week": [1, 2, 3] * 200})
    rows = pd.concat(
        [
            rows.assign(arm="control"),
            rows.assign(week=rows.week + 3, arm=random.choice(["a", "b"], 600)),
        ]
    )
    comes = random.random(1200) < np.where(rows.arm == "a", 0.7, 0.3)
    rows.assign(spend=comes * random.normal(50, 5, 1200)).to_csv(tmp_path / "p.csv", index=False)
    settings = {"id": "id", "period": "week", "outcome": "spend", "treatment": "arm", "discount": 2}
    measured = promotions.run(
        {"promotions": {"source": str(tmp_path / "p.csv"), **settings}, "output": str(tmp_path)}
    )
    found = pd.read_csv(measured.customers)
    assert measured.findings.targeting.arm == "a"
    assert (found.roi.mean(), found.effect.mean()) == pytest.approx((10, 20), rel=0.2)


def offers(rows, seed):
    """The young respond, and an offer costs more in the north, where it does not pay."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(20, 60, rows).round(1),
            "region": random.choice(["north", "south"], rows),
        }
    )
    effect, cost = 3.0 * (table.age < 35), np.where(table.region == "north", 4.0, 1.0)
    treated = random.random(rows) < 0.6
    spend = table.age / 5 + effect * treated + random.normal(0, 3, rows)
    return table.assign(
        spend=spend.round(2), cost=cost * treated, opened=treated & (random.random(rows) < 0.5)
    ), effect - cost


def test_features_find_whom_it_pays_on_and_the_saved_model_scores_others(tmp_path):
    offers(12_000, 0)[0].to_csv(tmp_path / "rows.csv", index=False)
    settings = {"source": str(tmp_path / "rows.csv"), "outcome": "spend", "discount": "cost"}
    measured = promotions.run({"promotions": settings, "output": str(tmp_path)})
    found = measured.findings
    assert list(found.left_out) == ["opened"]
    assert (
        min(found.targeting.contest.qini.values())
        > 0.6 * max(found.targeting.contest.qini.values())
        > 0
    )
    assert found.targeting.held_out.net_gain.low > 0 > found.targeting.held_out.everybody.high

    new, gain = offers(3000, 1)
    scored = promotions.load(tmp_path).predict(new[["age", "region"]])
    assert gain[scored.treat].sum() > 0.8 * gain.clip(lower=0).sum()
    new.to_csv(tmp_path / "new.csv", index=False)
    predict_job(measured.model, str(tmp_path / "new.csv"), str(tmp_path / "s.csv"), Request())
    assert pd.read_csv(tmp_path / "s.csv").effect.tolist() == pytest.approx(
        scored.effect.tolist(), abs=1e-5
    )


def test_a_campaigns_holdout_measures_the_save_rate_and_feeds_the_next_list(
    trained, simulated, tmp_path
):
    folder = shutil.copytree(trained, tmp_path / "job")
    subscribers = simulated(60_000, 7)
    later = subscribers.to_pandas()
    later.to_parquet(folder / "then.parquet")
    decision = "decision={horizon: 120, value: 300, cost: 1, save_rate: 0.1, holdout: 0.4}"
    settings = [decision, "data.source=then.parquet", "data.subscriptions.as_of=2025-08-01"]
    actions = pd.read_csv(decide_job(load_config(folder / "config.yaml", settings)).actions)
    contacted = later.customer_id.isin(actions.customer_id[actions.action == "contact"])
    saved = contacted & (np.random.default_rng(0).random(len(later)) < 0.4)
    later.loc[saved, ["end_date", "active"]] = None, True
    later.to_parquet(folder / "later.parquet")

    campaign = "promotions={source: later.parquet, actions: out/actions.csv}"
    measured = promotions.run(load_settings(PromotionJob, folder / "config.yaml", [campaign]))
    arm = measured.findings.arms["contact"]
    tenure = (pd.Timestamp("2025-08-01") - pd.to_datetime(later.start_date)).dt.days.clip(lower=0)
    now, then = (simulation.true_survival(subscribers, tenure + days) for days in (0, 120))
    risk = (1 - then / now)[later.customer_id.isin(actions.customer_id)].mean()
    leaving = np.array([0.6 * risk, risk])
    sizes = actions.action.value_counts()[["contact", "holdout"]].to_numpy()
    effect_error = np.sqrt((leaving * (1 - leaving) / sizes).sum())
    rate_error = 0.6 * np.sqrt(((1 - leaving) / (leaving * sizes)).sum())
    assert arm.effect.difference.value == pytest.approx(0.4 * risk, abs=3.5 * effect_error)
    assert arm.save_rate.value == pytest.approx(0.4, abs=3.5 * rate_error)
    assert arm.save_rate.high - arm.save_rate.low == pytest.approx(3.92 * rate_error, rel=0.25)
    held = later.merge(actions.query("action == 'holdout'"), on="customer_id")
    assert arm.effect.control == pytest.approx(
        1 - (pd.to_datetime(held.end_date) <= "2025-11-29").mean()
    )
    assert (
        "only under random assignment; the arms look alike"
        in (folder / "out/promotions.html").read_text()
    )
    assert "Churn report" in (folder / "out/report.html").read_text()

    assert pd.read_csv(measured.customers).columns[0] == "customer_id"
    again = [*settings, "decision.save_rate=", "decision.effects=out/promotion_model"]
    plan = churncast.decide(load_config(folder / "config.yaml", again)).plan
    # The plan rests on the same outcomes as the measured effect, so their sampling error cancels,
    # and choosing customers must add less than one such error to it.
    measured_rate = arm.effect.difference.value / actions.churn_120.mean()
    assert plan.save_rate == pytest.approx(measured_rate, abs=effect_error / risk)


def test_a_campaign_on_a_log_counts_a_purchase_as_staying(shop_run, tmp_path):
    folder = shutil.copytree(shop_run, tmp_path / "job")
    settings = [
        "decision={value: 100, cost: 0, save_rate: 0.1, holdout: 0.1}",
        "data.transactions.as_of=2025-09-01",
    ]
    actions = pd.read_csv(decide_job(load_config(folder / "config.yaml", settings)).actions)
    campaign = "promotions={source: log.csv, actions: out/actions.csv}"
    effect = (
        promotions.run(load_settings(PromotionJob, folder / "config.yaml", [campaign]))
        .findings.arms["contact"]
        .effect
    )
    buyers = (
        pd.read_csv(folder / "log.csv")
        .query("'2025-09-01' < date <= '2025-11-30' and amount >= 0")
        .customer_id
    )
    expected = actions.customer_id.isin(buyers).groupby(actions.action).mean()
    assert [effect.treated, effect.control] == pytest.approx(expected.tolist())


def test_effects_are_told_apart_when_the_only_feature_is_a_flag(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"keen": random.choice(["yes", "no"], 4000), "offer": np.arange(4000) % 2})
    table["spend"] = random.normal(20, 2, 4000) + 5 * table.offer * (table.keen == "yes")
    table.to_csv(tmp_path / "t.csv", index=False)
    section = {"source": str(tmp_path / "t.csv"), "outcome": "spend", "treatment": "offer"}
    promotions.run({"promotions": section | {"discount": 1}, "output": str(tmp_path / "out")})
    scored = promotions.load(tmp_path / "out").predict(pd.DataFrame({"keen": ["yes", "no"]}))
    # Each effect has a standard error of 0.09.
    assert scored.effect.tolist() == pytest.approx([5, 0], abs=0.5)
