"""The recipe in docs/production.md: score weekly, retrain monthly, and go back if need be."""

import json

import pandas as pd
import pytest

import churncast
from churncast.jobs.train import rollback, train
from churncast.tracking.challenge import ModelKeptError
from churncast.tracking.history import History, identity_in
from churncore.config.loading import load_config
from churncore.errors import ChurncastError

QUICK = ["model.members=1", "training.epochs=1"]


def exported_on(frame, day):
    """The table as it stood on an earlier day."""
    frame = frame[frame.start_date <= day].copy()
    is_later = frame.end_date > day
    frame.loc[is_later, "end_date"], frame.loc[is_later, "active"] = None, True
    return frame


@pytest.mark.parametrize("only_active", [False, True])
def test_last_week_s_export_is_scored_as_of_last_week(trained, only_active):
    model = churncast.load(trained / "out")
    frame = exported_on(pd.read_csv(trained / "customers.csv"), "2025-12-24")
    frame = frame[frame.active] if only_active else frame
    expected = model.predict(frame, as_of="2025-12-24")
    pd.testing.assert_frame_equal(model.predict(frame), expected)


def test_an_old_cohort_is_still_scored_as_of_the_model_s_day(trained):
    model, frame = churncast.load(trained / "out"), pd.read_csv(trained / "customers.csv")
    frame = frame[frame.active & (frame.start_date < "2025-06-01")]
    pd.testing.assert_frame_equal(model.predict(frame), model.predict(frame, as_of="2025-12-31"))


def test_earlier_models_are_kept_and_can_be_gone_back_to(trained, copy_of):
    folder = copy_of(trained)
    output, identities = str(folder / "out"), []
    config = load_config(folder / "config.yaml", [*QUICK, "tracking.keep=2"])
    (folder / "out/history/9-2026-01-01").mkdir(parents=True)  # As a full disk leaves it.
    with pytest.raises(ChurncastError, match="no earlier model"):
        rollback(config)
    for width in (4, 5, 6):
        train(config.changed({"model.hidden": [width]}))
        identities.append(identity_in(output))
    assert [name[0] for name in History(output).names()] == ["2", "3"]
    for expected in (identities[1], identities[0]):
        rollback(config)
        assert churncast.load(output).manifest.identity == expected
    with pytest.raises(ChurncastError, match="no earlier model"):
        rollback(config)
    rollback(config, "4")
    assert identity_in(output) == identities[2]
    # The model that a training replaces is the one to go back to, however old it is.
    rollback(config, "2")
    train(config.changed({"model.hidden": [7]}))
    rollback(config)
    assert identity_in(output) == identities[0]


def test_only_a_model_that_is_not_worse_takes_over(trained, copy_of):
    folder = copy_of(trained)
    output = str(folder / "out")
    before, gated = identity_in(output), ["tracking.only_if_not_worse=true"]
    untrained = [*gated, *QUICK, "training.learning_rate=1e-7"]
    with pytest.raises(ModelKeptError, match="neither has seen, its ROC-AUC is") as error:
        train(load_config(folder / "config.yaml", untrained))
    assert (error.value.exit_status, identity_in(output)) == (5, before)
    assert (folder / "out/predictions.csv").exists()
    train(load_config(folder / "config.yaml", [*gated, "model.members=8"]))
    assert identity_in(output) != before
    assert not (folder / "out/candidate").exists()


def test_the_weekly_score_exits_with_a_status_that_a_scheduler_can_act_on(trained, copy_of, python):
    folder = copy_of(trained)

    def status():
        return python("-m", "churncast", "score", folder / "config.yaml").returncode

    (folder / "out/predictions.csv").unlink()
    assert status() == 0
    found, expected = (pd.read_csv(job / "out/predictions.csv") for job in (folder, trained))
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    frame = pd.read_csv(folder / "customers.csv")
    frame.assign(monthly_fee=frame.monthly_fee * 2).to_csv(folder / "customers.csv", index=False)
    assert status() == 3
    (folder / "customers.csv").unlink()
    assert status() == 2


def test_the_mlflow_model_agrees_with_predict(trained, copy_of):
    folder = copy_of(trained)
    config = load_config(folder / "config.yaml", [*QUICK, "tracking.mlflow=sqlite:///mlflow.db"])
    result = churncast.run(config)

    from churncast.tracking.mlflow_runs import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    frame = pd.read_csv(folder / "customers.csv")
    found = mlflow.pyfunc.load_model("models:/churncast/1").predict(frame).filter(like="churn_")
    expected = pd.read_csv(result.predictions).filter(like="churn_")
    pd.testing.assert_frame_equal(found, expected, atol=1e-6, check_dtype=False)
    (run,) = mlflow.search_runs(experiment_names=["churncast"], output_format="list")
    metrics = json.loads((folder / "out/metrics.json").read_text())
    assert run.data.metrics["concordance.model"] == metrics["concordance"]["model"]
    assert run.data.params["training.epochs"] == "1"
    files = {file.path for file in mlflow.MlflowClient().list_artifacts(run.info.run_id)}
    assert files == {"metrics.json", "model", "report.html"}
    assert not list((folder / "mlruns").rglob("*.pkl"))
