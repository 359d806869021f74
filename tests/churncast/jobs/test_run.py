import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lifelines import KaplanMeierFitter
from sksurv.metrics import brier_score, concordance_index_censored
from sksurv.util import Surv

from churncast.jobs.evaluate import evaluate as evaluate_job
from churncast.jobs.predict import predict as predict_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncast.jobs.run import run as run_job
from churncast.simulation import true_survival
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError

TIMES = {"duration": "tenure", "event": "left"}
REAL = {
    "telco": (
        {"id": "customerID", "durations": {"duration": "tenure", "event": "Churn"}},
        {12: 0.843200, 24: 0.788736, 60: 0.664404},
        (7043, 1869),
    ),
    "interconnect_contract": (
        {
            "id": "customerID",
            "subscriptions": {
                "start": "BeginDate",
                "end": "EndDate",
                "observed_from": "2013-10-01",
            },
        },
        {180: 0.891111, 365: 0.843200, 730: 0.788736},
        (7043, 1869),
    ),
    "mavenflix": (
        # The published curve takes each row as a spell, so no id joins them.
        {
            "subscriptions": {"start": "created_date", "end": "canceled_date"},
            "exclude": ["customer_id"],
        },
        {30: 0.750768, 90: 0.427862, 180: 0.249188},
        (3069, 2004),
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_without_features_the_curve_is_kaplan_meiers(real_data, config_for, name):
    data, curve, counts = REAL[name]
    run = run_job(
        config_for(real_data / f"{name}.csv", data | {"features": []}, buckets=list(curve))
    )
    assert (run.summary.rows, run.summary.events) == counts
    predicted = pd.read_csv(run.predictions)
    assert len(predicted) == counts[0]
    for time, survival in curve.items():
        assert predicted[f"survival_{time}"].to_numpy() == pytest.approx(survival, abs=0.02)


def test_telco_is_ranked_well_without_its_leak(real_data, config_for):
    run = run_job(config_for(real_data / "telco.csv", REAL["telco"][0]))
    assert "TotalCharges" in run.summary.left_out
    assert run.metrics.concordance.model >= 0.85


def test_heavy_censoring_leaves_the_mean_curve_true_and_old_customers_at_risk(
    tmp_path, save, config_for
):
    random = np.random.default_rng(0)
    risk = random.normal(size=40_000)
    rate = 0.002 * np.exp(0.5 * risk)
    stay, seen = random.exponential(1 / rate), random.exponential(110, len(rate))
    assert np.mean(stay > seen) > 0.8
    table = pa.table({"tenure": np.minimum(stay, seen), "left": stay <= seen, "risk": risk})
    source = save(table, tmp_path / "c.parquet")
    config = config_for(source, {"durations": TIMES}, intervals=[30, 60, 120, 180, 240])
    predicted = pd.read_csv(run_job(config).predictions)

    for time in config.intervals:
        truth = np.exp(-rate * time).mean()
        assert predicted[f"survival_{time:g}"].mean() == pytest.approx(truth, abs=0.01)
    old = (predicted.tenure > 240) & (stay > seen)
    assert predicted.churn_30[old].min() > 0
    assert predicted.churn_30[old].mean() == pytest.approx(
        -np.expm1(-30 * rate[old]).mean(), rel=0.2
    )


def test_features_are_learnt(trained, simulated):
    predicted = pd.read_csv(trained / "out/predictions.csv").survival_90
    truth = true_survival(simulated(6000), 90)
    assert np.abs(predicted - truth).mean() < 0.5 * np.abs(truth - truth.mean()).mean()
    metrics = json.loads((trained / "out/metrics.json").read_text())
    for pair in (metrics["negative_log_likelihood"], metrics["churn"]["90"]["brier"]):
        assert pair["model"] < pair["kaplan_meier"]


def test_metrics_json_agrees_with_the_peers(tmp_path, save, config_for):
    random = np.random.default_rng(1)
    group = random.integers(4, size=3000)
    stay, seen = random.geometric(0.03 * (1 + group)), random.integers(0, 40, 3000)
    frame = pd.DataFrame({"tenure": np.minimum(stay, seen), "left": stay <= seen, "group": group})
    config = config_for(
        save(pa.table(frame), tmp_path / "c.csv"), {"durations": TIMES}, buckets=[5, 12]
    )
    run = run_job(config)

    def predicted(split):
        predict_job(run.model, f"{config.output}/data/{split}", str(tmp_path / "p.csv"), Request())
        return pd.read_csv(tmp_path / "p.csv", index_col="id").join(frame[["left", "group"]])

    test, train = predicted("test"), predicted("train")
    outcome = Surv.from_arrays(test.left, test.tenure)
    plain = KaplanMeierFitter().fit(train.tenure, train.left)
    stored = json.loads((tmp_path / "out/metrics.json").read_text())
    for time in (5, 12):
        curves = {
            "model": test[f"survival_{time}"],
            "kaplan_meier": [plain.predict(time)] * len(test),
        }
        expected = {
            k: brier_score(outcome, outcome, np.array(v), time)[1][0] for k, v in curves.items()
        }
        assert stored["brier"][str(time)] == pytest.approx(expected, abs=1e-6)
    ranked = concordance_index_censored(test.left, test.tenure, test.group)[0]
    assert stored["concordance"] == pytest.approx({"model": ranked, "kaplan_meier": 0.5})


def test_a_model_is_not_evaluated_on_records_that_were_split_anew(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    same, other = (load_config(copy / "config.yaml", [f"seed={seed}"]) for seed in (0, 1))
    preprocess_job(same)
    assert evaluate_job(same).rows
    preprocess_job(other)
    with pytest.raises(ChurncastError, match="trained on other records"):
        evaluate_job(other)


def test_awkward_names_zero_durations_and_batches_without_events(tmp_path, save, config_for):
    row = np.arange(300)
    features = ["Größe (m²)", "class", "id", "labels", "2 x", "2.x", "年齢"]
    columns = {name: (row // (2 + index)) % 3 for index, name in enumerate(features)}
    table = pa.table({"tenure": row % 5 * (row % 2), "left": row % 37 == 0, **columns})
    settings = {"split": {"test": 0}, "training": {"batch_size": 3, "epochs": 2}}
    run = run_job(config_for(save(table, tmp_path / "c.csv"), {"durations": TIMES}, **settings))
    assert sorted(run.summary.features) == sorted(features)
    assert run.metrics is None
    assert pd.read_csv(run.predictions).survival_2.between(0.5, 1).all()


@pytest.mark.parametrize("name", ["predictions.csv", "metrics.json"])
def test_a_users_file_in_the_output_folder_is_never_replaced(trained, tmp_path, name):
    for own in (name, "set_aside.csv"):
        (tmp_path / own).write_text("mine")
    with pytest.raises(ChurncastError, match=f"{name} was not written by churncast"):
        run_job(load_config(trained / "config.yaml", [f"output={tmp_path}"]))
    assert (tmp_path / name).read_text() == (tmp_path / "set_aside.csv").read_text() == "mine"


def test_results_cannot_land_among_the_sources_files(trained):
    with pytest.raises(ChurncastError, match="outside the source"):
        preprocess_job(load_config(trained / "config.yaml", ["data.source=."]))
