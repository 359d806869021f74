import re
import shutil
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel

from churncore import config
from churncore.config_file import load_config

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_page_runs(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["search"].best_score_ > 0.55


def test_the_readmes_config_is_valid(tmp_path):
    (tmp_path / "churn.yaml").write_text(blocks("README.md", "yaml")[0])
    assert load_config(tmp_path / "churn.yaml").horizons == [30, 90]


def test_the_config_page_shows_the_default_search_space():
    shown = yaml.safe_load(blocks("docs/config.md", "yaml")[0])
    assert config.Tuning(**shown["tuning"]) == config.Tuning()


@pytest.mark.parametrize(
    "section",
    [s for s in vars(config).values() if isinstance(s, type) and issubclass(s, BaseModel)],
)
def test_the_config_page_names_every_key(section):
    page = (ROOT / "docs/config.md").read_text()
    assert [key for key in section.model_fields if not re.search(rf"[`. {{]{key}[`.:]", page)] == []
