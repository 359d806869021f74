import json
import os
import subprocess
import sys

import pytest

from churncast.jobs.preprocess import preprocess as preprocess_job
from churncore.artifacts.manifest import Folders
from churncore.artifacts.summary import read_summary
from churncore.config import Learning
from trainer import train as training

DATA = {"id": "customer_id", "subscriptions": {"start": "start_date", "end": "end_date"}}


def test_two_workers_train_as_well_as_one_and_only_the_chief_writes(
    tmp_path, simulated, save, config_for, free_port
):
    (tmp_path / "in").mkdir()
    table = simulated(45_000)
    for number in range(3):
        save(table.slice(15_000 * number, 15_000), tmp_path / f"in/{number}.parquet")
    config = config_for(tmp_path / "in", DATA)
    preprocess_job(config)
    cluster = {kind: [f"127.0.0.1:{free_port()}"] for kind in ("chief", "worker")}

    def start(kind):
        variables = {
            "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}}),
            "CLOUD_ML_HP_METRIC_FILE": str(tmp_path / kind / "metrics"),
        }
        command = [sys.executable, "-m", "trainer.task", "--input-dir", config.output]
        command += ["--job-dir", tmp_path / kind, "--model.members=1", "--report-metric"]
        return subprocess.Popen(command, env=os.environ | variables)

    workers = [start(kind) for kind in cluster]
    try:
        assert [worker.wait(240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert (tmp_path / "chief/model/manifest.json").is_file()
    assert not (tmp_path / "worker").exists()

    records = f"{config.output}/data"
    alone = training.train(
        records,
        read_summary(records),
        Folders.within(config.output),
        Learning(model={"members": 1}),
    )
    together = float(json.loads((tmp_path / "chief/metrics").read_text())["validation_loss"])
    assert together == pytest.approx(alone.loss_so_far(alone.data[1]), rel=0.01)
