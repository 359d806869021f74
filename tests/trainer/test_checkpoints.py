import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import churncast
from trainer import task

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
