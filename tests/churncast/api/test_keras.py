"""The model as a Keras model: its file, callbacks and warm starts."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import churncast
from churncast.jobs.run import run
from churncore.errors import ChurncastError
from tests.businesses import DATES, business

OPEN_THE_FILE = (
    "import sys, keras, trainer.layers; print(keras.models.load_model(sys.argv[1]).name)"
)


@pytest.fixture(scope="module")
def table():
    return business(3000).drop(columns="risk")


@pytest.fixture(scope="module")
def model(table):
    return churncast.fit(table, id="id", model={"members": 2}, **DATES)


def test_the_keras_file_gives_the_models_curves(model, table, tmp_path, python):
    model.save(tmp_path)
    network = keras.models.load_model(tmp_path / "model.keras")
    features = {"x": tf.constant(table.x, tf.float32), "plan": tf.constant(table.plan.tolist())}
    expected = model.survival(table, model.manifest.intervals)
    np.testing.assert_allclose(network.survival(features), expected, atol=1e-5)
    assert python("-c", OPEN_THE_FILE, tmp_path / "model.keras").stdout == "hazard_model\n"


def test_callbacks_hear_of_each_epoch_and_can_stop_training(table, tmp_path):
    class StopAfterThree(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.stop_training = epoch == 2

    callbacks = [StopAfterThree(), keras.callbacks.CSVLogger(tmp_path / "log.csv")]
    model = churncast.fit(table, id="id", model={"members": 2}, callbacks=callbacks, **DATES)
    logged = pd.read_csv(tmp_path / "log.csv")[["loss", "val_loss"]].to_numpy()
    assert logged.shape == (3, 2)
    np.testing.assert_allclose(logged, model.manifest.losses)


def test_a_callback_can_set_the_learning_rate(table):
    frozen = keras.callbacks.LearningRateScheduler(lambda *_: 0.0)
    settings = {"model": {"members": 1}, "training": {"epochs": 2}}
    model = churncast.fit(table, id="id", callbacks=[frozen], **settings, **DATES)
    assert np.ptp(model.risk(table)) < 1e-3  # Training starts with no effect of any feature.


def test_a_warm_start_goes_on_from_the_earlier_weights(model):
    later = business(3000, seed=1).drop(columns="risk")
    settings = {"training": {"epochs": 1, "learning_rate": 1e-7}, **DATES}
    warm = churncast.fit(later, id="id", warm_start=model, **settings)
    assert np.corrcoef(warm.risk(later), model.risk(later))[0, 1] > 0.999
    with pytest.raises(ChurncastError, match="the warm_start model has 2"):
        churncast.fit(later, id="id", warm_start=model, model={"members": 3}, **settings)
    with pytest.raises(ChurncastError, match="warm_start model uses 'x'"):
        churncast.fit(later.drop(columns="x"), id="id", warm_start=model, **settings)


def test_a_job_and_the_training_task_start_from_a_model_folder(model, table, tmp_path, python):
    model.save(tmp_path / "earlier")
    table.to_parquet(tmp_path / "t.parquet")
    data = {"source": str(tmp_path / "t.parquet"), "id": "id", "subscriptions": DATES}
    config = {
        "data": data,
        "warm_start": str(tmp_path / "earlier"),
        "output": str(tmp_path / "out"),
    }
    run(config | {"training": {"epochs": 1, "learning_rate": 1e-7}})
    flags = "--set", "training.epochs=1", "--set", "training.learning_rate=1e-7"
    python(
        "-m", "trainer.task", "--input-dir", tmp_path / "out", "--job-dir", tmp_path / "job", *flags
    )
    for name in ("out", "job"):
        risk = churncast.load(tmp_path / name).risk(table)
        assert np.corrcoef(risk, model.risk(table))[0, 1] > 0.999
