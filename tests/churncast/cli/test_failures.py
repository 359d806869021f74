"""Whatever stops a job, the last good results survive and running again gives the clean ones."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from churncast.jobs.evaluate import evaluate as evaluate_job
from churncast.jobs.predict import predict as predict_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncast.jobs.train import train as train_job
from churncore.artifacts.summary import read_summary
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.io.atomic import locked

DECISION = "decision: {value: 400, cost: 10, save_rate: 0.3}\n"
STAGES = {
    "preprocess": ["config.yaml"],
    "train": ["config.yaml"],
    "evaluate": ["config.yaml"],
    "decide": ["config.yaml"],
    "predict": ["out", "customers.csv", "out/predictions.csv"],
}
# Each process is forked from one that has done the slow imports, and has run nothing.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "churncast.cli.app",
        "churncast.api.model",
        "churncast.jobs",
        "serving.batch.pipeline",
        "churncast.report.churn",
        "scipy.optimize",
    ]
)
PROGRAM = """
import os, resource, runpy, sys, tempfile
os.chdir(folder)
os.dup2(os.open("../errors", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
tempfile.tempdir, sys.argv[1:] = os.path.abspath("../temporary"), arguments
resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
runpy.run_module("churncast", run_name="__main__")
"""


def start(folder, stage, room=resource.RLIM_INFINITY):
    names = {"folder": str(folder), "arguments": [stage, *STAGES[stage]], "room": room}
    process = FORKS.Process(target=exec, args=(PROGRAM, names))
    process.start()
    return process


def finish(folder, stage, **limits):
    (process := start(folder, stage, **limits)).join(120)
    return process.exitcode, (folder.parent / "errors").read_text()


def results(folder):
    """All that a user can take from the folder, and proof that its records and model open."""
    out = folder / "out"
    summary = read_summary(str(out / "data"))
    assert all(
        os.path.getsize(path)
        for split in summary.splits
        for path in summary.paths(str(out / "data"), split)
    )
    with tempfile.TemporaryDirectory() as scratch:
        predict_job(str(out), str(folder / "customers.csv"), f"{scratch}/p.csv", Request())
        scores = Path(scratch, "p.csv").read_text()
    names = "metrics.json", "predictions.csv", "actions.csv", "report.html"
    return [summary.fingerprint(), scores, *((out / name).read_text() for name in names)]


def litter(folder):
    return [*folder.rglob(".*draft*"), *(folder.parent / "temporary").glob("tmp*")]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, simulated, save):
    """A finished job, its results, and the seconds that each stage took."""
    folder = tmp_path_factory.mktemp("clean") / "job"
    (folder.parent / "temporary").mkdir()
    save(simulated(3000), folder / "customers.csv")
    dates = "subscriptions: {start: start_date, end: end_date}"
    data = f"data: {{source: customers.csv, id: customer_id, {dates}}}\n"
    (folder / "config.yaml").write_text(
        f"{data}{DECISION}model: {{members: 2, hidden: [8]}}\noutput: out\n"
    )
    seconds = {}
    # The first start waits for the imports, so that stage is timed again.
    for stage in ("preprocess", "train", "decide", "evaluate", "predict", "preprocess"):
        started = time.monotonic()
        assert finish(folder, stage)[0] == 0
        seconds[stage] = time.monotonic() - started
    return folder, results(folder), seconds


@pytest.fixture
def job(clean, tmp_path):
    (tmp_path / "temporary").mkdir()
    return shutil.copytree(clean[0], tmp_path / "job")


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_that_is_killed_or_interrupted(job, clean, stage):
    moments = random.Random(stage)
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        process = start(job, stage)
        time.sleep(moments.uniform(0.3, 0.9) * clean[2][stage])
        if process.is_alive():
            os.kill(process.pid, stop)
        process.join(30)
        assert process.exitcode is not None
        # Python itself reports a signal that lands in a destructor, and goes on.
        errors = (job.parent / "errors").read_text()
        assert errors.count("Traceback") <= errors.count("Exception ignored")
        assert stop == signal.SIGKILL or not litter(job)
    assert results(job) == clean[1]
    assert finish(job, stage)[0] == 0
    assert results(job) == clean[1]
    assert not list(job.rglob(".*draft*"))


@pytest.mark.parametrize("stage", STAGES)
def test_a_disk_with_no_room(job, clean, stage):
    status, errors = finish(job, stage, room=12_000)
    assert (status, "File too large" in errors, "Traceback" in errors) == (2, True, False)
    assert results(job) == clean[1]
    assert not litter(job)


@pytest.mark.parametrize(("split", "stage"), [("train", train_job), ("test", evaluate_job)])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_record_file_that_is_cut_short(job, clean, split, stage, share):
    (file,) = (job / "out/data" / split).iterdir()
    os.truncate(file, int(share * file.stat().st_size))
    with pytest.raises(ChurncastError, match=r"cut short.*`churncast preprocess` again"):
        stage(load_config(job / "config.yaml"))
    preprocess_job(load_config(job / "config.yaml"))
    assert results(job) == clean[1]


def test_a_second_run_on_one_folder_is_refused(job, clean):
    with locked(str(job / "out")):
        status, errors = finish(job, "train")
    assert (status, "Another run is writing to out" in errors) == (2, True)
    assert results(job) == clean[1]


def test_files_of_two_trainings_never_pass_for_one_model(job, trained):
    shutil.copy(trained / "out/model/model.onnx", job / "out/model")
    with pytest.raises(ChurncastError, match="not this manifest's"):
        results(job)
