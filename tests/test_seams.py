"""What the seams promise: one pass of scoring, any predictor, and a new input kind in one file."""

import sys
import types
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from churncast.jobs.run import run
from churncore.artifacts.manifest import Manifest
from churncore.config import Columns, Settings
from churncore.config.data import InputKind
from churncore.config.request import Request
from churncore.execution.flow import Flow
from churncore.feature_sources.inputs import Source
from churncore.feature_sources.table import TableFeatures
from churncore.io.frames import as_part
from churncore.io.tables.delimited import DelimitedFile
from churncore.outcomes.definition import Outcomes
from churncore.outcomes.departure import Departure
from churncore.outcomes.kinds import Seams
from churncore.splits.by_customer import SplitByCustomer
from churncore.survival.curves import Curves
from churncore.survival.predictor import EncodedFeatures
from preprocessor.in_memory import prepare
from serving import predictions
from serving.in_memory import predict_table
from tests.businesses import DATES, business


@dataclass(frozen=True)
class Exponential:
    """A predictor with no TensorFlow in it: the hazard is 1% a day for everyone."""

    manifest: Manifest

    def with_manifest(self, manifest):
        return replace(self, manifest=manifest)

    def encode(self, observations):
        numbers = observations.numbers(self.manifest.table.keys("number"))
        return EncodedFeatures(numbers, np.zeros((len(observations), 0), int))

    def curves(self, features):
        grid = self.manifest.intervals
        return Curves.on_grid(grid, np.outer(grid, np.full(len(features.numbers), -0.01)))


def predicted(table, columns):
    part = as_part(table)
    summary = prepare(part, columns, Settings(horizons=[30]))[0]
    opened = summary.table.feature_source.open(Flow(), Source([part]), Request())
    return summary, predict_table(opened, Exponential(summary.manifest()), Request())[0].to_pandas()


def test_predictions_need_nothing_but_a_predictor():
    table = business(500)[["id", "start", "end", "x"]]
    scores = predicted(table, Columns(id="id", subscriptions=DATES))[1]
    assert scores.churn_30.dropna().tolist() == pytest.approx(
        [1 - np.exp(-0.3)] * table.end.isna().sum(), abs=1e-6
    )


def test_a_new_kind_of_input_takes_one_module_and_its_config_model(monkeypatch):
    class SignedDays(InputKind):
        NUMBER_ROLES = TENURE_ROLES = ("days",)
        days: str

    class NewColumns(Columns):
        signed_days: SignedDays | None = None

    class NegativeForLeavers(Departure):
        def read(self, cells, labelled):
            days = cells.numbers(self.schema.columns.outcome.days)
            return Outcomes(cells.constant(0), np.abs(days), days < 0, cells.constant(np.nan))

    module = types.ModuleType("churncore.outcomes.signed_days")
    module.SEAMS = Seams(NegativeForLeavers, TableFeatures, SplitByCustomer)
    monkeypatch.setitem(sys.modules, module.__name__, module)

    table = pd.DataFrame({"t": np.arange(1, 301) * np.tile([1, 1, -1], 100)})
    summary, scores = predicted(table, NewColumns(signed_days={"days": "t"}))
    assert summary.events == 100
    assert scores.churn_30.notna().tolist() == (table.t > 0).tolist()


@pytest.mark.parametrize("repeats", [0, 20])
def test_a_run_reads_its_source_three_times_at_most_and_scores_once(tmp_path, monkeypatch, repeats):
    table = business(1500).drop(columns="risk").assign(fee=20)
    pd.concat([table, table[:repeats]]).to_csv(tmp_path / "t.csv", index=False)
    counts, read, curves_of = Counter(), DelimitedFile._batches, predictions.curves_of

    def counted_read(part, columns):
        counts["reads"] += 1
        return read(part, columns)

    def counted_curves(predictor, features):
        counts["scored"] += len(features.numbers)
        return curves_of(predictor, features)

    monkeypatch.setattr(DelimitedFile, "_batches", counted_read)
    monkeypatch.setattr(predictions, "curves_of", counted_curves)
    data = {"source": str(tmp_path / "t.csv"), "id": "id", "subscriptions": DATES}
    decision = {"value": {"margin": "fee", "per": "month"}, "cost": 1, "save_rate": 0.3}
    run(
        {
            "data": data,
            "decision": decision,
            "training": {"epochs": 1},
            "output": str(tmp_path / "o"),
        }
    )
    assert 2 <= counts["reads"] <= 3
    assert len(table) <= counts["scored"] <= len(table) + repeats
