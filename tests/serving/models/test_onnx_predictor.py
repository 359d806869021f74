"""`model.onnx` gives what the SavedModel does, and scoring needs neither TensorFlow nor Beam."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import churncast

ALL_SCORING = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "tf2onnx", "apache_beam"]))
import churncast, pandas
from churncast.cli.app import app
decision = "--set=decision={value: 400, cost: 10, save_rate: 0.3}"
for command in (
    ["predict", "out", "customers.csv", "p.csv", "--explain", "--spread"],
    ["predict", "out", "out/data/test", "p.csv"],
    ["decide", "config.yaml", decision],
    ["forecast", "config.yaml"],
    ["monitor", "out", "customers.csv"],
    ["compare", "out", "out", "customers.csv"],
    ["evaluate", "config.yaml"],
):
    assert not app(command, standalone_mode=False)
model = churncast.load("out")
model.predict(pandas.read_csv("customers.csv"))
model.save("saved")
"""
ONLY_SERVING = """
import sys, importlib.metadata as metadata
from churncast.jobs import serve
from churncore.artifacts.manifest import model_at
from serving.models.loading import load_predictor
from serving.online.http import build_app
import churncast.cli.app
build_app(load_predictor(*model_at("out")))
owners = metadata.packages_distributions()
print(*{name for module in list(sys.modules) for name in owners.get(module, ())})
"""


def test_scoring_runs_where_tensorflow_and_beam_cannot_be_imported(trained, copy_of, python):
    result = python("-c", ALL_SCORING, cwd=copy_of(trained))
    assert result.returncode == 0, result.stderr


def test_serving_imports_nothing_that_the_small_image_lacks(trained, python):
    imported = set(python("-c", ONLY_SERVING, cwd=trained).stdout.split())
    assert "onnxruntime" in imported
    assert not imported & {"scipy", "scikit-learn", "matplotlib", "optuna", "tensorflow", "onnx"}


@pytest.mark.parametrize("kind", ["flexible", "proportional"])
def test_both_networks_agree_on_missing_unseen_and_extreme_values(kind, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=900), "city": random.integers(40, size=900)})
    table = table.assign(city="c" + table.city.astype(str), flag=random.choice(["yes", "no"], 900))
    table = table.assign(
        t=np.ceil(random.exponential(50 * np.exp(table.x))), x=table.x.mask(table.index < 90)
    )
    options = {"model": {"members": 2, "kind": kind}, "training": {"epochs": 3}}
    model = churncast.fit(
        table.assign(left=random.random(900) < 0.7), duration="t", event="left", **options
    )
    model.save(tmp_path)
    new = pd.DataFrame(
        {
            "x": [np.nan, 1e30, -2, 0],
            "city": ["c3", " C7", "new", ""],
            "flag": ["TRUE", "0", "no", "?"],
        }
    )
    signature = tf.saved_model.load(tmp_path / "saved_model").signatures["serving_default"]
    saved = signature(**{n: tf.constant(new[n], "float32" if n == "x" else None) for n in new})
    np.testing.assert_allclose(
        model.survival(new, model.manifest.intervals), saved["survival"], atol=2e-6
    )
