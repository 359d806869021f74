import shutil

import pandas as pd
import pytest

from churncast.jobs.evaluate import evaluate as evaluate_job
from churncast.jobs.run import run as run_job
from churncast.jobs.tune import tune
from churncast.report import printing
from churncore.config.loading import load_config
from churncore.errors import ChurncastError
from trainer import train as training
from trainer import tuning

SEARCH = [
    "model={members: 1}",
    "training={epochs: 12, learning_rate: 0.00001}",
    "tuning.trials=4",
    "tuning.space={training.learning_rate: [1e-6, 0.01], model.l2: {low: 1, high: 9, log: true}}",
]


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_a_stopped_study_resumes_and_trains_its_best_without_the_test_split(copy, monkeypatch):
    config = load_config(copy / "config.yaml", SEARCH)
    hidden = (copy / "out/data/test").rename(copy / "hidden")
    tried, reads = [], []

    def try_until_stopped(trial, *rest, original=tuning._try):
        tried.append(trial.user_attrs["settings"])
        if len(tried) == 3:
            raise KeyboardInterrupt
        return original(trial, *rest)

    def read(records, summary, split, cluster, original=training.from_records):
        reads.append(split)
        return original(records, summary, split, cluster)

    monkeypatch.setattr(tuning, "_try", try_until_stopped)
    with pytest.raises(KeyboardInterrupt):
        tune(config)
    monkeypatch.setattr(training, "from_records", read)
    tuned = tune(config)
    assert len(tried) == 5
    assert tried[3] == tried[2]
    assert reads == ["train", "validation"]  # once, for the trials and the best

    table = pd.read_csv(tuned.table)
    assert table.number.tolist() == list(range(1, 5))
    assert table["training.learning_rate"][0] == 0.00001
    assert tuned.best.validation_loss == pytest.approx(
        table.validation_loss[table.state == "complete"].min()
    )
    assert tuned.best.validation_loss < table.validation_loss[0] - 0.1
    assert f"best (trial {tuned.best.number})" in printing.tuned_text(tuned)

    hidden.rename(copy / "out/data/test")
    best = load_config(tuned.config)
    assert best.training.learning_rate == 0.01
    trained_by_tune = evaluate_job(best)
    assert run_job(best).metrics == trained_by_tune


def test_a_trial_that_trails_the_others_is_pruned(copy, monkeypatch):
    rates = iter([0.01, 0.008, 0.006, 0.004, 0.000001])
    monkeypatch.setattr(tuning, "_suggest", lambda *_: next(rates))
    search = [*SEARCH, "tuning={trials: 6, space: {training.learning_rate: [0.01]}}"]
    trials = tune(load_config(copy / "config.yaml", search)).trials
    assert [trial.state for trial in trials] == ["complete"] * 5 + ["pruned"]
    assert trials[-1].epochs == 5


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("{model.l3: [1]}", "unknown key 'model.l3'. Did you mean 'model.l2'"),
        ("{model.dropout: {low: 0, high: 2}}", "model.dropout cannot be 2"),
        ("{model.l2: {low: 0, high: 2, log: true}}", "above 0 on a log scale"),
    ],
)
def test_a_bad_space_is_refused_before_any_work(trained, space, message):
    with pytest.raises(ChurncastError, match=message):
        load_config(trained / "config.yaml", [f"tuning.space={space}"])
