"""A business whose customers give up to 100 days' notice, and whose export is renewed monthly."""

import numpy as np
import pandas as pd
import pytest

import churncast
from churncast.jobs.score import score
from churncore.config.loading import load_config
from churncore.errors import ChurncastError
from tests.businesses import AS_OF, DATES, TODAY, business

NEXT_MONTH = TODAY + pd.Timedelta(31, "D")


def export(day):
    """The table as it stood on a day."""
    table = business(6000, rate=1 / 300)[["id", "start", "end", "x", "plan"]]
    table[["start", "end"]] += pd.Timedelta(150, "D")
    notice = pd.to_timedelta(np.random.default_rng(1).integers(60, 100, len(table)), "D")
    return table.assign(end=table.end.where(table.end - notice <= day))[table.start <= day]


@pytest.fixture(scope="module")
def job(run_once):
    def lay_out(folder):
        export(TODAY).to_csv(folder / "customers.csv", index=False)
        data = {"source": "customers.csv", "id": "id", "subscriptions": DATES | {"as_of": AS_OF}}
        decision = {"value": 1000, "cost": 0, "save_rate": 0.4}
        settings = {"horizons": [90], "model": {"members": 2}, "output": "out"}
        return {"data": data, "decision": decision, **settings}

    return run_once("notice", lay_out)


@pytest.mark.parametrize("day", [TODAY, NEXT_MONTH])
def test_a_model_that_has_seen_scheduled_ends_needs_no_as_of(job, day):
    model, table = churncast.load(job / "out"), export(day)
    pd.testing.assert_frame_equal(model.predict(table), model.predict(table, as_of=day.date()))


def test_no_reason_is_larger_than_the_risk(job):
    found = churncast.load(job / "out").predict(export(TODAY), explain=True)
    points = found.reason_1.str.extract(r"\(\+([\d.]+) point")[0].astype(float).dropna()
    assert len(points) > 100
    assert (points <= 100 * found.churn_90[points.index] + 0.5).all()


def test_a_new_export_is_not_read_as_of_the_old_day(job, copy_of):
    folder, table = copy_of(job), export(NEXT_MONTH)
    table.to_csv(folder / "customers.csv", index=False)
    for command in (churncast.decide, churncast.forecast, score):
        with pytest.raises(ChurncastError, match="to 2026-01-31, but as_of is still 2025-12-31"):
            command(load_config(folder / "config.yaml"))
    assert (folder / "out/predictions.csv").read_text() == (job / "out/predictions.csv").read_text()
    config = load_config(folder / "config.yaml", ["data.subscriptions.as_of=null"])
    listed = pd.read_csv(churncast.decide(config).actions).id
    assert len(listed) > 100
    assert table.set_index("id").end[listed].isna().all()
