"""Every example in the docs runs, but for those that need Google Cloud, which are only checked."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from fastapi.testclient import TestClient
from typer.main import get_command
from typer.testing import CliRunner

from churncast.cli.app import app
from churncore.artifacts.manifest import model_at
from churncore.config import Config, PromotionJob
from serving.models.loading import load_predictor
from serving.online.http import build_app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    for name in ("customers.csv", "next_month.csv"):
        shutil.copy(ROOT / "configs/data/subscriptions.csv", tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("page", "results"),
    [
        ("README.md", ["runs/churn/report.html", "runs/churn/actions.csv", "scores.csv"]),
        ("docs/transactions.md", ["runs/churn/windows.png", "runs/churn/churned.csv"]),
        ("docs/promotions.md", ["runs/offers/customers.csv"]),
    ],
)
def test_the_commands_run(page, results):
    run_commands("".join(blocks(page, "sh")))
    assert all(Path(result).stat().st_size > 100 for result in results)


def test_the_tutorial_s_notebook_is_the_page_and_runs():
    text, names = runpy.run_path(str(ROOT / "docs/notebook.py"))["notebook"](), {}
    assert (ROOT / "docs/tutorial.ipynb").read_text() == text, "run `make docs`"
    for cell in json.loads(text)["cells"]:
        first_line, _, rest = cell["source"].partition("\n")
        if first_line == "%%bash":
            run_commands(rest)
        elif first_line.startswith("%%writefile"):
            Path(first_line.split()[1]).write_text(rest)
        elif cell["cell_type"] == "code":
            exec(cell["source"], names)
    assert (names["actions"].action == "contact").sum() == 100
    assert all(Path(f"runs/tutorial/{name}.csv").exists() for name in ("backtest", "forecast"))


def run_commands(lines):
    for line in lines.splitlines():
        command, _, file = line.partition("  #")[0].partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "churncast":
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
        else:
            assert program in ("echo", "make", "source")
        if file:
            Path(file.strip()).write_text(arguments[0] if program == "echo" else result.stdout)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.stem != "tutorial"],
    ids=lambda page: page.name,
)
def test_the_python_runs(page):
    names = {"customers": pd.read_csv("customers.csv")}
    exec("\n".join(blocks(page, "python")), names)
    if page.name == "python.md":
        assert names["search"].best_score_ > 0.55
        assert names["history"].history["loss"][-1] < names["history"].history["loss"][0]


def test_the_http_request_is_answered():
    body = json.loads(blocks("docs/commands.md", "sh")[0].split("'")[1])
    client = TestClient(build_app(load_predictor(*model_at(str(ROOT / "tests/formats/1")))))
    assert 0 < client.post("/predict", json=body).json()["predictions"][0]["churn_30"] < 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_configs_are_valid_and_commands_and_links_exist(page):
    data = {"source": "t.csv", "id": "id", "durations": {"duration": "t", "event": "e"}}
    for values in map(yaml.safe_load, blocks(page, "yaml")):
        (PromotionJob if "promotions" in values else Config)(**{"data": data} | values)
    text = page.read_text()
    assert set(re.findall(r"`churncast ([a-z]+)", text)) <= get_command(app).commands.keys()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert target.exists()
        assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


def test_the_config_page_is_written_from_the_models():
    page = runpy.run_path(str(ROOT / "docs/config_page.py"))["page"]()
    assert (ROOT / "docs/config.md").read_text() == page, "run `make docs`"
