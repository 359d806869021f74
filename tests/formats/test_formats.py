"""Each numbered folder was written by the first release of that format, and is never made anew."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import churncast
from churncast.jobs.evaluate import evaluate as evaluate_job
from churncast.jobs.predict import predict as predict_job
from churncast.jobs.train import train as train_job
from churncast.monitoring.monitor import monitor
from churncore.artifacts.manifest import MODEL_FORMAT
from churncore.artifacts.summary import RECORDS_FORMAT, read_summary
from churncore.config.loading import load_config
from churncore.config.request import Request
from serving.inputs.record_files import read_records

HERE = Path(__file__).parent
WITH_NO_UNPICKLING = """
import sys, churncast.api.model, churncast.promotions.uplift.model, pandas
sys.addaudithook(lambda event, names: event == "pickle.find_class" and sys.exit(str(names)))
churncast.load("1").predict(pandas.read_csv("1/customers.csv"))
churncast.load("2").predict(pandas.read_csv("2/customers.csv"))
churncast.load("3").to_keras()
churncast.promotions.load("2").predict(pandas.read_csv("2/offers.csv"))
"""


def assert_predicts_as_before(folder, model, source, expected):
    predict_job(str(folder / model), str(folder / source), str(folder / "p.csv"), Request())
    found, stored = pd.read_csv(folder / "p.csv"), pd.read_csv(folder / expected)
    # A note's wording may change, but not who gets one, nor the horizon or date that it names.
    for frame in (found, stored):
        frame["note"] = frame["note"].astype("string").str.replace(r"\D", "", regex=True)
    pd.testing.assert_frame_equal(found, stored, atol=1e-4)


@pytest.mark.parametrize("version", range(1, 1 + max(MODEL_FORMAT, RECORDS_FORMAT)))
def test_stored_models_and_records_still_open(tmp_path, version):
    folder = shutil.copytree(HERE / str(version), tmp_path / "stored")
    assert_predicts_as_before(folder, "model", "customers.csv", "predictions.csv")
    config = load_config(folder / "config.yaml")
    assert evaluate_job(config).rows
    assert monitor(str(folder), str(folder / "customers.csv"), None, Request()).status == 0
    assert Path(train_job(config), "manifest.json").is_file()


@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_a_stored_promotion_model_still_opens(tmp_path, version):
    folder = shutil.copytree(HERE / version, tmp_path / "stored")
    assert_predicts_as_before(folder, "promotion_model", "offers.csv", "effects.csv")


def test_saving_an_earlier_model_converts_it_once_and_for_all(tmp_path, python):
    folder = shutil.copytree(HERE / "2", tmp_path / "stored")
    churncast.load(folder / "model").save(folder / "model")
    script = (
        "import sys, churncast; churncast.load('model'); assert 'tensorflow' not in sys.modules"
    )
    assert python("-c", script, cwd=folder).returncode == 0
    assert_predicts_as_before(folder, "model", "customers.csv", "predictions.csv")


def test_loading_a_model_unpickles_nothing(python):
    result = python("-c", WITH_NO_UNPICKLING, cwd=HERE)
    assert result.returncode == 0, result.stderr


def test_a_model_with_events_and_its_records_still_open():
    sample = Path(__file__).parent / "3/events"
    customers, invoices = (
        pd.read_parquet(sample / f"{n}.parquet") for n in ("customers", "invoices")
    )
    found = churncast.load(sample / "model").predict(customers, events={"invoices": invoices})
    stored = pd.read_csv(sample / "predictions.csv").filter(regex="^(survival|churn)_")
    pd.testing.assert_frame_equal(found[stored.columns], stored, check_dtype=False, atol=1e-5)
    summary = read_summary(str(sample / "data"))
    records = read_records(summary.paths(str(sample / "data"), "train"), summary.table)
    assert sum(map(len, records)) == summary.rows
