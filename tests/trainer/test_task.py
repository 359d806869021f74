import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from churncast.jobs.train import train as train_job
from churncore.config.loading import load_config
from churncore.errors import ChurncastError
from trainer import task


def weights(folder):
    reader = tf.train.load_checkpoint(str(folder / "model/saved_model/variables/variables"))
    names = sorted(name for name in reader.get_variable_to_shape_map() if "weights" in name)
    return np.concatenate([reader.get_tensor(name).ravel() for name in names])


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_the_task_runs_by_itself_and_the_same_seed_gives_the_same_model(trained, tmp_path, python):
    result = python("-m", "trainer.task", "--input-dir", trained / "out", "--job-dir", tmp_path)
    assert (result.returncode, result.stdout) == (0, f"{tmp_path}/model\n")
    assert all(line.startswith("Training") for line in result.stderr.splitlines())
    np.testing.assert_array_equal(weights(tmp_path), weights(trained / "out"))


def test_settings_are_taken_and_each_epoch_is_logged_for_tensorboard(trained, tmp_path):
    def train(seed):
        folders = ["--input-dir", str(trained / "out/data"), "--job-dir", str(tmp_path / str(seed))]
        task.main([*folders, "--set", "training.epochs=3", "--set", f"seed={seed}"])
        return weights(tmp_path / str(seed))

    assert not np.array_equal(train(1), train(2))
    (run,) = (tmp_path / "1/logs").iterdir()
    events = EventAccumulator(str(run)).Reload().Tensors("loss/held_out")
    assert [event.step for event in events] == [1, 2, 3]


def test_records_made_under_other_settings_are_refused(copy):
    with pytest.raises(ChurncastError, match=r"split.test was the default and is now 0.3"):
        train_job(load_config(copy / "config.yaml", ["split.test=0.3"]))


def test_records_of_a_newer_format_are_refused(copy):
    path = copy / "out/data/summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(ChurncastError, match=r"format version 99.*Upgrade churncast"):
        train_job(load_config(copy / "config.yaml"))


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_cut_record_file_is_refused_and_the_last_model_stays(copy, kept):
    shard = next((copy / "out/data/train").iterdir())
    shard.write_bytes(shard.read_bytes()[:kept])
    before = weights(copy / "out")
    with pytest.raises(ChurncastError, match="damaged or cut short"):
        train_job(load_config(copy / "config.yaml"))
    np.testing.assert_array_equal(weights(copy / "out"), before)


def test_a_logs_backtest_goes_once_a_model_of_other_records_is_written(copy, shop_run):
    backtest = shutil.copytree(shop_run / "out/backtest", copy / "out/backtest")
    (copy / "out/model/.churncast-files.json").rename(copy / "inventory")
    config = load_config(copy / "config.yaml", ["training.epochs=1"])
    with pytest.raises(ChurncastError, match="not written by churncast"):
        train_job(config)
    assert (backtest / "manifest.json").is_file()

    (copy / "inventory").rename(copy / "out/model/.churncast-files.json")
    train_job(config)
    assert not backtest.exists()
