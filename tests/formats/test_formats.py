"""Each numbered folder was written by the first release of that format, and is never made anew."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from churncast import jobs
from churncast.monitoring import monitor
from churncore.config_file import load_config
from churncore.manifest import MODEL_FORMAT, RECORDS_FORMAT
from churncore.request import Request

HERE = Path(__file__).parent
WITH_NO_UNPICKLING = """
import sys, churncast.model, churncast.promotions.model, pandas
sys.addaudithook(lambda event, names: event == "pickle.find_class" and sys.exit(str(names)))
churncast.load("1").predict(pandas.read_csv("1/customers.csv"))
churncast.load("2").predict(pandas.read_csv("2/customers.csv"))
churncast.promotions.load("2").predict(pandas.read_csv("2/offers.csv"))
"""


def assert_predicts_as_before(folder, model, source, expected):
    jobs.predict(str(folder / model), str(folder / source), str(folder / "p.csv"), Request())
    pd.testing.assert_frame_equal(
        pd.read_csv(folder / "p.csv"), pd.read_csv(folder / expected), atol=1e-4
    )


@pytest.mark.parametrize("version", range(1, 1 + max(MODEL_FORMAT, RECORDS_FORMAT)))
def test_stored_models_and_records_still_open(tmp_path, version):
    folder = shutil.copytree(HERE / str(version), tmp_path / "stored")
    assert_predicts_as_before(folder, "model", "customers.csv", "predictions.csv")
    config = load_config(folder / "config.yaml")
    assert jobs.evaluate(config).rows
    assert monitor(str(folder), str(folder / "customers.csv"), None, Request()).status == 0
    assert Path(jobs.train(config), "manifest.json").is_file()


def test_a_stored_promotion_model_still_opens(tmp_path):
    folder = shutil.copytree(HERE / "2", tmp_path / "stored")
    assert_predicts_as_before(folder, "promotion_model", "offers.csv", "effects.csv")


def test_loading_a_model_unpickles_nothing(python):
    result = python("-c", WITH_NO_UNPICKLING, cwd=HERE)
    assert result.returncode == 0, result.stderr
