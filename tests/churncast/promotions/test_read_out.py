import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as formulas
from lifelines import KaplanMeierFitter
from scipy import stats
from statsmodels.stats.power import NormalIndPower

from churncast import ChurncastError, promotions
from churncast.promotions.experiment.effects import staying
from churncast.promotions.experiment.table import read_experiment
from churncore.config import Promotions
from churncore.io.frames import as_part


@pytest.fixture
def measure(tmp_path):
    def run(source, **settings):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "rows.csv", index=False)
            source = tmp_path / "rows.csv"
        settings = {"source": str(source), "features": []} | settings
        return promotions.run({"promotions": settings, "output": str(tmp_path / "out")}).findings

    return run


def test_hillstroms_means_are_reproduced(measure, real_data, tmp_path):
    roles = {"treatment": "segment", "control": "No E-Mail"}
    known = {"spend": (0.652789, 1.42262, 1.07720), "visit": (0.106167, 0.182757, 0.151400)}
    for outcome, means in known.items():
        found = measure(real_data / "hillstrom.csv", outcome=outcome, **roles)
        men, women = found.arms["Mens E-Mail"], found.arms["Womens E-Mail"]
        assert (men.effect.control, men.effect.treated, women.effect.treated) == pytest.approx(
            means, rel=1e-5
        )
    assert (found.control_rows, men.rows, women.rows) == (21_306, 21_307, 21_387)
    assert (
        json.loads((tmp_path / "out/promotions.json").read_text())["arms"].keys()
        == found.arms.keys()
    )


def test_rossis_curves_and_log_rank_test_are_reproduced(measure, real_data):
    arm = measure(
        real_data / "rossi.csv", outcome={"duration": "week", "event": "arrest"}, treatment="fin"
    ).arms["1"]
    assert (arm.effect.control, arm.effect.treated) == pytest.approx((0.694444, 0.777778), abs=1e-6)
    assert (arm.log_rank.chi_square, arm.log_rank.p_value) == pytest.approx(
        (3.83757, 0.0501161), rel=1e-5
    )
    assert arm.save_rate.value == pytest.approx(1 - 48 / 66)


def test_stand_ins_have_kaplan_meiers_mean_and_greenwoods_variance():
    random = np.random.default_rng(0)
    stay, seen = np.ceil(random.exponential(20, 500)), random.integers(1, 30, 500)
    duration, event = np.minimum(stay, seen), stay <= seen
    peer = KaplanMeierFitter().fit(duration, event)
    table = peer.event_table.loc[:15]
    greenwood = (
        peer.predict(15) ** 2
        * (table.observed / table.at_risk / (table.at_risk - table.observed)).sum()
    )
    values = staying(duration, event, 15)
    assert (values.mean(), values.var() / 500) == pytest.approx((peer.predict(15), greenwood))


def test_unequal_arms_get_welchs_error_and_the_right_roi(measure):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"off": 2.0 * (random.random(5000) < 0.9)})
    rows["spend"] = (10 + 1.5 * rows.off + random.normal(size=5000) * (1 + rows.off)).round(2)
    arm = measure(rows, outcome="spend", discount="off").arms["discount"]
    peer = stats.ttest_ind(
        rows.spend[rows.off > 0], rows.spend[rows.off == 0], equal_var=False
    ).confidence_interval()
    assert (arm.effect.difference.low, arm.effect.difference.high) == pytest.approx(peer, rel=1e-3)
    assert (arm.roi.low, arm.roi.high) == pytest.approx(np.divide(peer, 2), rel=1e-3)


def test_a_rare_outcome_in_a_small_holdout_gets_the_pooled_test():
    from statsmodels.stats.proportion import proportions_ztest

    for held in (0, 1, 6):
        outcome = np.concatenate([np.arange(1800) < 36, np.arange(200) < held])
        found = promotions.average_effect(outcome, np.arange(2000) < 1800)
        assert found.p_value == pytest.approx(
            proportions_ztest([36, held], [1800, 200])[1], abs=0.01
        )
        assert found.significant == (found.difference.low > 0)


@pytest.mark.parametrize(
    "weeks", [["11/15/2024", "12/15/2024", "01/15/2025"], ["-2", "-1", "10"], ["Mar", "Apr", "Jan"]]
)
def test_periods_are_in_the_order_of_time(weeks):
    rows = pd.DataFrame({"id": 1, "week": weeks, "off": [0, 0, 1], "y": [1, 2, 3]})
    rows = pd.concat([rows, rows.assign(id=2)])
    settings = Promotions(source="", id="id", period="week", discount="off", outcome="y")
    assert read_experiment([as_part(rows)], settings).period.tolist() == [0, 1, 2] * 2


def test_errors_are_clustered_as_in_statsmodels():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"who": random.integers(400, size=3000)})
    rows = rows.assign(
        treated=rows.who % 2, y=random.normal(size=400)[rows.who] + random.normal(size=3000)
    )
    peer = formulas.ols("y ~ treated", rows).fit(cov_type="cluster", cov_kwds={"groups": rows.who})
    found = promotions.average_effect(rows.y, rows.treated, rows.who).difference
    assert (found.value, found.error) == pytest.approx(
        (peer.params.treated, peer.bse.treated), rel=0.01
    )


@pytest.mark.parametrize("weeks", [1, 6])
def test_about_one_in_twenty_experiments_with_no_effect_is_significant(weeks):
    random, who = np.random.default_rng(weeks), np.arange(600).repeat(weeks)

    def significant():
        spend = (
            random.gamma(2, 5, 600)[who]
            * random.exponential(size=len(who))
            * (random.random(len(who)) < 0.6)
        )
        return promotions.average_effect(spend, (random.random(600) < 0.7)[who], who).significant

    assert np.mean([significant() for _ in range(1000)]) == pytest.approx(0.05, abs=0.018)


def test_the_holdout_has_the_power_that_statsmodels_gives():
    size = promotions.holdout_size(effect=0.5, deviation=4, treated=3000)
    assert NormalIndPower().power(0.5 / 4, 3000, 0.05, ratio=size / 3000) == pytest.approx(
        0.8, abs=0.002
    )
    assert promotions.holdout_size(0.01, 4, 3000) == np.inf


def test_arms_that_were_not_made_at_random_are_called_out(measure, tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"age": random.normal(40, 10, 150).round(1), "y": random.random(150)})
    assert measure(
        rows.assign(arm=random.random(150) < 0.5), outcome="y", treatment="arm", features=["age"]
    ).balanced
    assert not measure(
        rows.assign(arm=rows.age > 40), outcome="y", treatment="arm", features=["age"]
    ).balanced
    assert (
        "only under random assignment, and the arms differ"
        in (tmp_path / "out/promotions.html").read_text()
    )


ROWS = pd.DataFrame(
    {"id": [1, 2, 3, 4, 4], "week": 1, "arm": list("aabbb"), "off": 5, "y": [1, 2, 3, 4, 5]}
)
ROWS = ROWS.assign(
    summed=[1, 2, 3, 4, 10],
    letter=list("eefff"),
    gappy=[0, 0, 1, None, 1],
    share=["0", "0", "5%", "5%", "5%"],
)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"treatment": "arm"}, "no plain control group.*'a', 'b'"),
        ({"treatment": "arm", "control": "c"}, "no control group.*'c', an unknown arm"),
        ({"treatment": "arm", "control": "a", "arm": "z"}, "'z', an unknown arm"),
        ({"treatment": "letter"}, "no plain control group"),
        ({"treatment": "arm", "control": "a", "discount": "gappy"}, "missing discount"),
        ({"treatment": "arm", "control": "a", "outcome": "summed"}, "a row of totals"),
        ({"discount": "share"}, "a share as a discount"),
        ({"discount": "off"}, "discount never varies"),
        ({"discount": 5}, "never varies"),
        ({"discount": "y"}, "no control group"),
        ({"treatment": "arm", "control": "a", "discount": "off"}, "'off' never varies"),
        (
            {"treatment": "arm", "control": "a", "id": "id", "period": "week"},
            "repeats the customer '4' in the period '1'",
        ),
        ({"treatment": "arm", "control": "a", "outcome": "arm"}, "unreadable number in 'arm'"),
    ],
)
def test_bad_input_names_its_cause(measure, tmp_path, settings, message):
    with pytest.raises(ChurncastError, match=message):
        measure(ROWS, **{"outcome": "y"} | settings)
    assert not (tmp_path / "out").exists()
