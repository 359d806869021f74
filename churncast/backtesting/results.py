"""Scoring each model on one date's customers, and averaging its lead over the dates."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import brier_replicates
from churncast.decisions.ranking import area, captured, replicates
from churncast.decisions.scores import Scores
from churncore.arrays import Floats

METRICS = "roc_auc", "brier", "leavers_in_top"


@dataclass(frozen=True)
class Trial:
    """One model's result on one date at one horizon. Metrics hold their bootstrap replicates."""

    as_of: date
    horizon: float
    model: str
    customers: int
    leavers: int
    expected: float
    metrics: dict[str, Floats]
    churncast: dict[str, Floats]
    """The same metrics of churncast's model, on the same customers."""

    @classmethod
    def of(
        cls, as_of: date, horizon: float, model: str, own: Scores, ours: Scores, top: float
    ) -> Trial:
        """Score a model beside churncast's, where the team can contact the `top` share."""
        expected = float(own.score.sum()) if _are_probabilities(own) else np.nan
        counts = len(own.outcome), int(own.outcome.sum())
        return cls(
            as_of, horizon, model, *counts, expected, *(_metrics(s, top) for s in (own, ours))
        )

    def lead(self, metric: str) -> Floats:
        """The replicates of churncast's figure less this model's."""
        return self.churncast[metric] - self.metrics[metric]


@dataclass(frozen=True)
class MeanResult:
    """One model's figures at one horizon, as means over the dates."""

    horizon: float
    model: str
    leavers: float
    expected: float
    metrics: dict[str, float]
    """`roc_auc`, `brier` and `leavers_in_top`."""
    leads: dict[str, Estimate]
    """For each metric: churncast's less this model's, with its paired 95% interval."""


def means_of(trials: list[Trial]) -> list[MeanResult]:
    """Average each model's trials over the dates, which must share their resamples of customers."""
    groups: dict[tuple[float, str], list[Trial]] = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.horizon):
        groups[trial.horizon, trial.model].append(trial)
    return [
        MeanResult(
            horizon,
            model,
            leavers=float(np.mean([trial.leavers for trial in own])),
            expected=float(np.mean([trial.expected for trial in own])),
            metrics={m: float(np.mean([trial.metrics[m][0] for trial in own])) for m in METRICS},
            leads={m: estimate(np.mean([trial.lead(m) for trial in own], 0)) for m in METRICS},
        )
        for (horizon, model), own in groups.items()
    ]


def as_table(trials: list[Trial]) -> pa.Table:
    """Return the rows of `backtest.csv`."""

    def row(trial: Trial) -> dict[str, object]:
        figures = {"expected": trial.expected} | {m: trial.metrics[m][0] for m in METRICS}
        for metric in METRICS:
            lead, name = estimate(trial.lead(metric)), f"{metric}_lead"
            figures |= {name: lead.value, f"{name}_low": lead.low, f"{name}_high": lead.high}
        names = "as_of", "horizon", "model", "customers", "leavers"
        return {name: getattr(trial, name) for name in names} | {
            name: None if np.isnan(value) else round(float(value), 6)
            for name, value in figures.items()
        }

    return pa.Table.from_pylist(list(map(row, trials)))


def _metrics(scores: Scores, top: float) -> dict[str, Floats]:
    brier = brier_replicates(scores)
    return {
        "roc_auc": replicates(scores, area),
        "brier": brier if _are_probabilities(scores) else np.full_like(brier, np.nan),
        "leavers_in_top": scores.outcome.sum() * replicates(scores, lambda r: captured(r, top)),
    }


def _are_probabilities(scores: Scores) -> bool:
    return bool(((scores.score >= 0) & (scores.score <= 1)).all())
