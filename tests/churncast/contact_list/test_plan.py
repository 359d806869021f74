import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import churncast
from churncast import simulation
from churncast.decisions.rules import Costs
from churncast.evaluation import comparison
from churncast.jobs.decide import decide as decide_job
from churncast.monitoring import monitor as monitoring
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError

PLAIN = {"horizon": 90, "value": "monthly_fee * 12", "cost": 8, "save_rate": 0.4}


@pytest.fixture
def decide(trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "job")

    def run(source="customers.csv", **decision):
        settings = [f"decision={json.dumps(PLAIN | decision)}", f"data.source={source}"]
        decided = decide_job(load_config(folder / "config.yaml", settings))
        return decided.plan, pd.read_csv(decided.actions)

    return run


# The first are the model's own customers. With 4,200 training rows, the gain on others is 8% too
# high on average, with a standard deviation of 3% over training sets.
@pytest.mark.parametrize(("rows", "seed", "margin"), [(6000, 0, 0.1), (40_000, 5, 0.15)])
def test_the_expected_gain_is_near_the_true_gain(
    decide, simulated, save, tmp_path, rows, seed, margin
):
    customers = simulated(rows, seed)
    plan, actions = decide(save(customers, tmp_path / "new.parquet"))
    chosen = actions.query("action == 'contact'").merge(
        customers.to_pandas(), on="customer_id", suffixes=("_", "")
    )
    table = pa.Table.from_pandas(chosen)
    staying = [simulation.true_survival(table, chosen.tenure.to_numpy() + days) for days in (0, 90)]
    truth = ((1 - staying[1] / staying[0]) * 0.4 * 12 * chosen.monthly_fee - 8).sum()
    assert plan.portfolio.policy.net_gain == pytest.approx(truth, rel=margin)
    assert plan.portfolio.policy.net_gain == pytest.approx(chosen.expected_gain.sum(), rel=1e-5)
    assert chosen.active.all()
    assert actions.expected_gain.is_monotonic_decreasing
    assert actions.expected_gain.min() > 0
    assert (actions.action == "holdout").mean() == pytest.approx(0.1, abs=1 / len(actions) ** 0.5)


def test_limits_caps_and_suppression_hold(decide, tmp_path):
    _, free = decide()
    barred = free.customer_id[:20]
    (tmp_path / "barred.txt").write_text("\n".join(barred.str.lower()))
    plan, actions = decide(
        budget=803, caps={"plan": {"yearly": 5}}, suppress=str(tmp_path / "barred.txt")
    )
    contacts = actions.query("action == 'contact'")
    assert (len(contacts), (contacts.plan == "yearly").sum(), plan.suppressed) == (100, 5, 20)
    assert not set(barred) & set(actions.customer_id)
    assert actions.reason_1.dropna().str.fullmatch(r".+( = .+| is missing) \(\+.+ points?\)").all()
    assert actions.reason_1.notna().mean() > 0.8
    _, few = decide(capacity=30)
    pd.testing.assert_frame_equal(few, free[: len(few)])
    assert (few.action == "contact").sum() == 30


def test_the_false_positive_cap_is_set_on_validation_data(decide, trained):
    plan, actions = decide(max_fpr=0.05, horizon=30, cost=0)
    rules = json.loads((trained / "out/metrics.json").read_text())["decision"]["30"]["rules"]
    rule = rules["false-positive rate of at most 5%"]
    assert plan.least_risk == pytest.approx(rule["threshold"])
    assert actions.churn_30.min() == pytest.approx(plan.least_risk, rel=0.02)
    assert rule["fpr"]["value"] == pytest.approx(0.05, abs=0.025)


def test_a_margin_is_worth_the_discounted_area_under_the_curve(decide, trained):
    _, actions = decide(
        value={"margin": "monthly_fee", "per": "month", "discount_rate": 0.5, "limit": 400}
    )
    first = actions.iloc[0]
    row = pd.read_csv(trained / "customers.csv").query("customer_id == @first.customer_id")
    days = np.linspace(0, 400, 2001)
    curve = churncast.load(trained / "out").survival(row, first.tenure + 90 + days)[0]
    months = np.trapezoid(curve / curve[0] * 1.5 ** (-days / 365.25), days) / 30.4375
    assert first.value == pytest.approx(row.monthly_fee.item() * months, rel=1e-3)


def test_effects_take_the_place_of_a_save_rate(decide, tmp_path):
    ids = decide()[1].customer_id[:3]
    pd.DataFrame({"customer_id": ids, "effect": [-0.1, 0.5, 0]}).to_csv(tmp_path / "e.csv")
    _, actions = decide(save_rate=None, effects=str(tmp_path / "e.csv"))
    assert actions.customer_id.tolist() == [ids[1]]
    assert actions.expected_gain[0] == pytest.approx(0.5 * actions.value[0] - 8)


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ({"horizon": 9000}, r"beyond the data.*at most 1\d\d\d"),
        ({"value": "montly_fee"}, "Did you mean 'monthly_fee'"),
        ({"save_rate": 30}, "less than or equal to 1"),
        ({"caps": {"plan": {"yerly": 3}}}, "Did you mean 'yearly'"),
    ],
)
def test_a_bad_decision_is_refused(decide, decision, message):
    with pytest.raises(ChurncastError, match=message):
        decide(**decision)


def test_a_log_is_weighed_by_recent_spend(shop_run, tmp_path):
    folder = shutil.copytree(shop_run, tmp_path / "job")
    decision = "decision={value: recent_spend * 0.5, cost: 1, save_rate: 0.2}"
    actions = pd.read_csv(decide_job(load_config(folder / "config.yaml", [decision])).actions)
    scores = pd.read_csv(folder / "out/predictions.csv", index_col=0)
    gains = (scores.churn_90 * scores.recent_spend * 0.1 - 1).loc[lambda gain: gain > 0]
    assert actions.set_index("customer_id").expected_gain.to_dict() == pytest.approx(
        gains.to_dict(), abs=1e-4
    )


def test_monitor_is_quiet_on_like_customers_and_flags_a_planted_shift(
    trained, simulated, save, tmp_path
):
    def watch(table):
        return monitoring.monitor(
            str(trained / "out"), str(save(table, tmp_path / "t.parquet")), None, Request()
        )

    assert sum(watch(simulated(3000, seed)).status == 0 for seed in range(1, 21)) >= 19
    table = simulated(3000, 21)
    older = watch(table.drop(["age"]).append_column("age", [table["age"].to_numpy() + 5]))
    assert older.status == monitoring.DRIFTED
    assert [name for name, drift in older.features.items() if drift.alarm] == ["age"]
    assert older.ranking is None


def test_monitor_judges_only_outcomes_that_came_after_training(simulated, save, tmp_path):
    dates = {"start": "start_date", "end": "end_date", "as_of": "2025-06-30"}
    table = simulated(12_000).drop(["active"])
    churncast.fit(table, horizons=[90], split={"test": 0}, model={"members": 2}, **dates).save(
        tmp_path / "m"
    )

    def watch(table):
        path = save(table, tmp_path / "later.parquet")
        return monitoring.monitor(str(tmp_path / "m"), str(path), None, Request())

    good = watch(table)
    assert (good.ranking.alarm, good.calibration.alarm) == (False, False)
    frame = table.to_pandas(date_as_object=False)
    starts = pd.to_datetime(["2025-07-04", "2025-10-02"])
    assert good.cases == sum(
        ((frame.start_date <= day) & ~(frame.end_date <= day)).sum() for day in starts
    )
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    shuffled = (
        table.select(["start_date", "end_date"]).to_pydict()
        | shuffled.drop(["start_date", "end_date"]).to_pydict()
    )
    assert watch(pa.table(shuffled)).status == monitoring.WORSENED


def test_compare_pairs_the_models_on_the_same_cases(trained, simulated, save, tmp_path):
    roles = {"id": "customer_id", "start": "start_date", "end": "end_date", "model": {"members": 1}}
    churncast.fit(simulated(6000), features=["age"], **roles).save(tmp_path / "weak")
    source, ours = str(save(simulated(8000, 3), tmp_path / "new.csv")), str(trained / "out")

    def compare(challenger):
        return comparison.compare(
            (ours, challenger), source, None, Request(), 90, Costs(400, 10, 0.5)
        )

    layers = compare(str(tmp_path / "weak")).layers
    winners = (
        layers["ranking"]["ROC-AUC"],
        layers["calibration"]["Brier score"],
        layers["portfolio"]["gain for each customer"],
    )
    assert [one.better for one in winners] == ["champion"] * 3
    same = [one.difference for layer in compare(ours).layers.values() for one in layer.values()]
    assert {(one.low, one.high) for one in same} == {(0, 0)}


def test_a_log_can_be_compared_and_monitored(shop_run):
    log, customers, out = (str(shop_run / name) for name in ("log.csv", "customers.csv", "out"))
    found = comparison.compare((f"{out}/backtest", f"{out}/backtest"), log, customers, Request())
    tested = json.loads((shop_run / "out/metrics.json").read_text())["ranking"]["90"]
    assert found.cases == tested["cases"]
    assert found.layers["ranking"]["ROC-AUC"].champion == pytest.approx(
        tested["model"]["roc_auc"]["value"]
    )
    assert monitoring.monitor(out, log, customers, Request()).status == 0


def test_a_table_sampled_by_outcome_gives_the_whole_populations_curve():
    random = np.random.default_rng(0)
    stay, seen = np.ceil(random.exponential(100, 60_000)), random.integers(1, 40, 60_000)
    everyone = pd.DataFrame({"t": np.minimum(stay, seen), "left": stay <= seen})
    sample = everyone[everyone.left | (random.random(60_000) < 0.2)]
    model = churncast.fit(
        sample, duration="t", event="left", calibration={"leaver_share": everyone.left.mean()}
    )
    assert model.survival(sample[:1], [10, 30])[0] == pytest.approx(np.exp([-0.1, -0.3]), abs=0.012)


def test_an_undertrained_model_is_recalibrated_and_stores_it(simulated, tmp_path):
    options = {"start": "start_date", "end": "end_date", "split": {"validation": 0.4, "test": 0}}
    options |= {"model": {"members": 1}, "training": {"epochs": 2, "learning_rate": 3e-4}}
    new = simulated(2000, 1)

    def error(model):
        curves = model.survival(new, [30, 90, 365, 366, 3000])
        assert (np.diff(curves) <= 0).all()
        return np.abs(curves[:, 2] - simulation.true_survival(new, 365)).mean()

    churncast.fit(simulated(10_000), **options).save(tmp_path)
    assert churncast.load(tmp_path).manifest.recalibration.slope > 1
    plain = churncast.fit(simulated(10_000), calibration={"recalibrate": False}, **options)
    assert error(churncast.load(tmp_path)) < 0.9 * error(plain)
