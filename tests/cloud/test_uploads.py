"""What goes to Cloud Build and into the image, by git's own matching of ignore rules."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ["churncast", "churncore", "preprocessor", "serving", "trainer"]
BUILD_FILES = {"setup.py", "pyproject.toml", "constraints.txt", "README.md"}
FOLDERS = [".", "exports", "runs/churncast", "churncast/report/templates", "serving/a/b", *PACKAGES]
PRIVATE = ["customers.csv", "log.parquet", "rows.jsonl.gz", "export", ".env", "out/report.html"]
SOURCE = {
    path.relative_to(ROOT).as_posix()
    for package in PACKAGES
    for pattern in ("*.py", "py.typed", "requirements.txt", "templates/*")
    for path in (ROOT / package).rglob(pattern)
}


@pytest.fixture
def let_through(tmp_path):
    """The files that some rules keep, of the project with customer data in every folder."""
    private = [f"{folder}/{name}" for folder in FOLDERS for name in PRIVATE]
    others = ["Dockerfile", ".dockerignore", "exports/README.md", "runs/trainer/notes.py"]
    for name in (*SOURCE, *BUILD_FILES, *private, *others):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}

    def git(*arguments):
        return subprocess.check_output(
            ["git", *arguments], cwd=tmp_path, env=environment, text=True
        )

    def files(rules):
        git("init", "--quiet")
        return set(git("ls-files", "--others", *(f"--exclude={rule}" for rule in rules)).split())

    return files


def rules_in(name):
    lines = (ROOT / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def test_cloud_build_gets_the_source_and_no_customer_file(let_through):
    rules = rules_in(".gcloudignore")
    assert let_through(rules) == SOURCE | BUILD_FILES | {"Dockerfile", ".dockerignore"}
    assert rules[0] == "**", "unlike git, gcloud does not match a lone * inside a folder"


def test_the_image_gets_the_source_and_no_customer_file(let_through):
    # Unlike git, Docker starts every pattern at the top, looks into ignored folders for
    # exceptions, and lets in all that an excepted folder holds.
    rules = []
    for rule in rules_in(".dockerignore"):
        sign, pattern = ("!", rule[1:]) if rule.startswith("!") else ("", rule)
        rules += [f"{sign}/{pattern}", f"{sign}/{pattern}/**"]
    assert let_through([*rules, "!*/"]) == SOURCE | BUILD_FILES
