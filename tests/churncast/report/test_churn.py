import re

import numpy as np
import pandas as pd
import pytest

from churncast.jobs.decide import decide as decide_job
from churncast.jobs.run import run as run_job

NASTY = '<img src=x onerror="document.title=1"></td>$a$ {{7*7}}'


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """A run on a table whose one feature tells nothing, with text like markup and formulas."""
    folder, random = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    table = {
        "id": [f"=HYPERLINK({n})" for n in range(1500)],
        "t": random.integers(1, 40, 1500),
        "left": random.random(1500) < 0.5,
        NASTY: random.choice([NASTY, "=1+1", "-5"], 1500),
    }
    pd.DataFrame(table).to_csv(folder / "t.csv", index=False)
    durations = {"duration": "t", "event": "left", "unit": NASTY}
    config = {
        "data": {"source": str(folder / "t.csv"), "id": "id", "durations": durations},
        "decision": {"horizon": 5, "value": 100, "cost": 1, "save_rate": 0.5},
        "model": {"members": 1},
        "output": str(folder),
    }
    run_job(config)
    decide_job(config)
    return folder


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_stands_alone_and_fits_the_screen(look_at, trained, shop_run, noise, width):
    # Only the subscriptions have a calendar level to plot.
    for folder, pictures in ((trained / "out", 6), (shop_run / "out", 5), (noise, 5)):
        page = look_at(folder / "report.html", width)
        assert len(page["sentences"]) == 5
        assert page["title"] == "Churn report"
        assert page["pictures"] == pictures
        assert not re.search(r"\b(nan|None|inf)\b", page["text"])


def test_the_first_sentence_counts_the_predictions(trained):
    text = (trained / "out/report.html").read_text()
    active, leavers, days = re.search(
        r"your ([\d,]+) active .* about ([\d,]+) .* next (\d+) days", text
    ).groups()
    risk = pd.read_csv(trained / "out/predictions.csv")[f"churn_{days}"]
    assert (active, leavers) == (f"{risk.count():,}", f"{risk.sum():,.0f}")
    assert "ranks better than tenure alone" in text


def test_a_useless_model_is_called_so_and_text_stays_text(noise):
    text = (noise / "report.html").read_text()
    assert "no better than a simple baseline" in text
    assert "<img src=x" not in text
    assert "{{7*7}}" in text
    actions = pd.read_csv(noise / "actions.csv", dtype=str)
    assert actions.id.str.startswith("'=").all()
    assert set(actions[NASTY]) == {NASTY, "'=1+1", "-5"}
