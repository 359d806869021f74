"""A row that stands for several customers counts as they would."""

import json

import numpy as np
import pandas as pd
import pytest

import churncast
from churncast.jobs.run import run

TIMES = {"duration": "months", "event": "left"}
HAZARDS = {"basic": 0.07, "pro": 0.025}


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    plan = random.choice(list(HAZARDS), 20_000)
    stay, seen = random.geometric([HAZARDS[one] for one in plan]), random.integers(1, 30, 20_000)
    return pd.DataFrame({"plan": plan, "months": np.minimum(stay, seen), "left": stay <= seen})


def test_counted_rows_train_and_score_as_their_customers(people, tmp_path):
    people.value_counts().rename("n").reset_index().to_csv(tmp_path / "t.csv", index=False)
    data = {"source": str(tmp_path / "t.csv"), "durations": TIMES, "weight": "n"}
    result = run(
        {"data": data, "horizons": [12], "model": {"members": 2}, "output": str(tmp_path / "o")}
    )
    summary, active = result.summary, people[~people.left]
    assert (summary.customers, summary.active, summary.events) == (
        20_000,
        len(active),
        people.left.sum(),
    )
    assert result.metrics.rows == pytest.approx(3000, abs=160)  # three standard errors
    totals = json.loads((tmp_path / "o/outlook.json").read_text())
    risk = 1 - (1 - active.plan.map(HAZARDS)) ** 12
    assert totals["active"] == len(active)
    assert totals["leavers"]["12"] == pytest.approx(risk.sum(), rel=0.06)


@pytest.mark.parametrize("scale", [1e-4, 1e6])
def test_sampling_weights_of_any_size_undo_the_sampling(people, scale):
    sampled = people[people.left | (people.index % 4 == 0)]
    sampled = sampled.assign(w=scale * np.where(sampled.left, 1, 4))
    settings = {"model": {"members": 1}, "training": {"epochs": 3 if scale > 1 else 30}}
    model = churncast.fit(sampled, weight="w", **TIMES, **settings)
    found = model.survival(pd.DataFrame({"plan": list(HAZARDS)}), [12])[:, 0]
    # Without the weights these would be about 0.28 and 0.53.
    assert found == pytest.approx([(1 - hazard) ** 12 for hazard in HAZARDS.values()], abs=0.03)
