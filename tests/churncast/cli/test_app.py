import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from churncast.cli.app import app
from churncast.jobs.demo import demo
from churncore.errors import ChurncastError

CONFIGS = Path(__file__).parents[3] / "configs"

REPORT_HEAVY_IMPORTS = """
import atexit, runpy, sys
atexit.register(lambda: print("heavy:", sorted({"tensorflow", "apache_beam"} & set(sys.modules))))
runpy.run_module("churncast", run_name="__main__")
"""


def test_the_demo_runs_without_the_libraries_noise(tmp_path, python):
    result = python("-m", "churncast", "demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Kaplan-Meier" in result.stdout
    assert "churncast-demo/report.html" in result.stdout
    assert "churncast-demo/events/report.html" in result.stdout
    ours = ("Simulated", "The data is as of", "Training", "Predictions are as of", "'city' has")
    ours += ("Of ", "The model learns from snapshots", "Churn has moved")
    assert [line for line in result.stderr.splitlines() if not line.startswith(ours)] == []
    assert len(pd.read_csv(tmp_path / "churncast-demo/predictions.csv")) == 20_000


def test_the_demo_leaves_a_users_folder_alone(tmp_path):
    (tmp_path / "customers.csv").write_text("mine")
    with pytest.raises(ChurncastError, match="holds other files"):
        demo(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--help"], 0, ""),
        (["run", "nowhere.yaml"], 2, "no such config file"),
        (["run", "config.yaml", "--set", "sede=1"], 2, "Did you mean 'seed'"),
        (["run", "config.yaml", "--set", "data.id=custmer"], 2, "Did you mean 'customer_id'"),
        (["train", "config.yaml", "--set", "output=empty"], 2, "Run `churncast preprocess` first"),
        (["predict", "out", "customers.csv", "p.xls"], 2, "must end in one of .csv"),
        (["predict", "out", "customers.csv", "p.csv", "--horizons", "a"], 2, "horizons"),
        (["predict", ".", "customers.csv", "p.csv"], 2, "manifest.json is not there"),
    ],
)
def test_help_and_mistakes_need_no_heavy_import(trained, python, arguments, status, message):
    result = python("-c", REPORT_HEAVY_IMPORTS, *arguments, cwd=trained)
    assert result.returncode == status
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert result.stdout.endswith("heavy: []\n")


def test_a_fault_inside_the_pipeline_is_a_few_plain_lines(trained, tmp_path, python):
    overrides = ["--set", "data.subscriptions.as_of=2000-01-01", "--set", f"output={tmp_path}"]
    result = python("-m", "churncast", "preprocess", trained / "config.yaml", *overrides)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 2
    assert "no events" in result.stderr
    assert "while running" not in result.stderr


@pytest.mark.parametrize("name", ["subscriptions.yaml", "durations.yaml", "transactions.yaml"])
def test_each_example_config_runs_stage_by_stage(tmp_path, name):
    config = shutil.copytree(CONFIGS, tmp_path / "configs") / name
    for stage, printed in (("preprocess", "events"), ("train", "model"), ("evaluate", "Brier")):
        result = CliRunner().invoke(app, [stage, str(config)], catch_exceptions=False)
        assert printed in result.stdout


def test_the_example_experiment_runs(tmp_path):
    config = shutil.copytree(CONFIGS, tmp_path / "configs") / "promotions.yaml"
    result = CliRunner().invoke(app, ["promotions", str(config)], catch_exceptions=False)
    assert "raised spend" in result.stdout


def test_compare_and_monitor_print_their_layers(trained):
    model, source = str(trained / "out"), str(trained / "customers.csv")
    for arguments, printed in (
        (["compare", model], "Portfolio"),
        (["monitor"], "outcomes are known"),
    ):
        result = CliRunner().invoke(app, [*arguments, model, source], catch_exceptions=False)
        assert (result.exit_code, printed in result.stdout) == (0, True)


def test_a_missing_extra_is_one_line(python):
    program = "import runpy, sys; sys.modules['google.auth'] = None; runpy.run_module('churncast')"
    result = python("-c", program, "init", "gs://bucket/customers.csv")
    assert result.returncode == 2
    assert result.stderr.endswith('run: pip install ".[gcp]"\n')
    assert len(result.stderr.splitlines()) == 1
