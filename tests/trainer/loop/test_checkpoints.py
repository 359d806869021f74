import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import churncast
from churncore.artifacts.manifest import read_manifest
from trainer import task
from trainer.loop import checkpoints
from trainer.loop.fit import Fit

LONG = ["--set", "training={epochs: 40, early_stopping: false}"]


def test_a_killed_training_resumes_and_ends_as_an_unbroken_one(trained, tmp_path, capsys):
    def arguments(name, *more):
        return [
            "--input-dir",
            str(trained / "out"),
            "--job-dir",
            str(tmp_path / name),
            *LONG,
            *more,
        ]

    checkpoint = tmp_path / "broken/churncast-checkpoint.npz"
    with subprocess.Popen([sys.executable, "-m", "trainer.task", *arguments("broken")]) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "broken/model").exists()

    (tmp_path / "other").mkdir()
    (tmp_path / "other/churncast-checkpoint.npz").write_bytes(checkpoint.read_bytes())
    task.main(arguments("other", "--set", "training.epochs=1"))
    task.main(arguments("whole"))
    assert "Resuming" not in capsys.readouterr().err
    task.main(arguments("broken"))
    assert "Resuming a stopped training after epoch" in capsys.readouterr().err
    assert not checkpoint.exists()

    customers = pd.read_csv(trained / "customers.csv")
    curves = [
        churncast.load(tmp_path / name).survival(customers, [90]) for name in ("broken", "whole")
    ]
    np.testing.assert_array_equal(*curves)


class KilledError(Exception):
    pass


def test_a_log_stopped_in_its_refit_repeats_no_saved_epoch(shop_run, tmp_path, monkeypatch):
    def train(name, stop_at=None):
        """The epochs that were run, of the first fit and of the refit."""
        run = []

        def epoch(fit):
            step = "first" if fit.data[1].rows else "refit", len(fit.history) + 1
            if step == stop_at:
                raise KilledError
            run.append(step)
            return real_epoch(fit)

        monkeypatch.setattr(Fit, "run_epoch", epoch)
        folders = ["--input-dir", str(shop_run / "out"), "--job-dir", str(tmp_path / name)]
        settings = ["--set=model.members=2", "--set=training={epochs: 3, early_stopping: false}"]
        task.main([*folders, *settings])
        return run

    def result(folder):
        reader = tf.train.load_checkpoint(str(folder / "saved_model/variables/variables"))
        names = sorted(name for name in reader.get_variable_to_shape_map() if "weights" in name)
        weights = [reader.get_tensor(name).tolist() for name in names]
        return weights, read_manifest(str(folder)).identity

    real_epoch = Fit.run_epoch
    # As with a large model, a save is due only after the first epoch.
    monkeypatch.setattr(checkpoints, "_SHARE_OF_THE_TIME", 1e-9)
    with pytest.raises(KilledError):
        train("broken", stop_at=("refit", 2))
    assert train("broken") == [("refit", 2), ("refit", 3)]
    assert not list(tmp_path.rglob("*checkpoint*"))

    assert len(train("whole")) == 6
    for model in ("backtest", "model"):
        assert result(tmp_path / "broken" / model) == result(tmp_path / "whole" / model)
