"""A model's ranking, calibration and decision rules at one horizon, each judged apart."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import Calibration, calibration_of
from churncast.decisions.ranking import TOP, Decile, Ranking, area, deciles, ranking_of, replicates
from churncast.decisions.rules import (
    Costs,
    RuleResult,
    best_point,
    ideal_q,
    ideal_roc_optimum,
    point_under,
    rule_result,
)
from churncast.decisions.scores import Scores
from churncore.arrays import Floats, Ints
from churncore.schema import Stored

FEWEST_OF_A_CLASS = 5
_CURVE_POINTS = np.linspace(0, 1, 41) ** 2


@dataclass(frozen=True)
class Slicing:
    """A way to divide the cases, such as by a category."""

    names: list[str]
    codes: Ints

    def of(self, cases: Scores) -> Iterator[tuple[str, Scores]]:
        """The slices that hold any case."""
        return ((name, cases.take(rows)) for name, rows in self._rows.items() if len(rows))

    @cached_property
    def _rows(self) -> dict[str, Ints]:
        return {name: np.flatnonzero(self.codes == code) for code, name in enumerate(self.names)}


class RankedSlice(Stored):
    """The ranking within a segment or a period, if it holds enough of both outcomes."""

    cases: int
    churned: int
    model: Ranking | None
    rivals: dict[str, Estimate]
    """Their ROC-AUC."""


class RankingLayer(Stored):
    """Who is placed ahead of whom."""

    cases: int
    churned: int
    model: Ranking
    rivals: dict[str, Ranking]
    lead: dict[str, Estimate]
    """The model's ROC-AUC less each rival's, on the same resamples."""
    no_better_than: list[str]
    ks_table: list[Decile]
    curves: dict[str, list[tuple[float, float]]]
    """Points of each one's ROC curve."""
    slices: dict[str, dict[str, RankedSlice]]


class CalibrationLayer(Stored):
    """Whether the risks are probabilities."""

    model: Calibration
    slices: dict[str, dict[str, Calibration]]


class DecisionLayer(Stored):
    """Rules that were chosen on the validation split, as they did on the test split."""

    costs: Costs | None
    ideal_q: float
    rules: dict[str, RuleResult]


def can_be_judged(cases: Scores) -> bool:
    """Whether enough churned, and enough stayed, for any figure to mean something."""
    return bool(min(cases.outcome.sum(), (~cases.outcome).sum()) >= FEWEST_OF_A_CLASS)


def ranking_layer(
    model: Scores, rivals: Mapping[str, Scores], slicings: Mapping[str, Slicing], cap: float
) -> RankingLayer:
    """The first layer."""
    lead = {
        name: estimate(replicates(model, area) - replicates(rival, area))
        for name, rival in rivals.items()
    }

    def sliced(own: Scores, *theirs: Scores) -> RankedSlice:
        judged = can_be_judged(own)
        return RankedSlice(
            cases=len(own.outcome),
            churned=int(own.outcome.sum()),
            model=ranking_of(own, TOP, cap) if judged else None,
            rivals={
                n: estimate(replicates(r, area))
                for n, r in zip(rivals, theirs, strict=True)
                if judged
            },
        )

    def slices(slicing: Slicing) -> dict[str, RankedSlice]:
        rows = zip(*(slicing.of(cases) for cases in (model, *rivals.values())), strict=True)
        return {row[0][0]: sliced(*(cases for _, cases in row)) for row in rows}

    return RankingLayer(
        cases=len(model.outcome),
        churned=int(model.outcome.sum()),
        model=ranking_of(model, TOP, cap),
        rivals={name: ranking_of(rival, TOP, cap) for name, rival in rivals.items()},
        lead=lead,
        no_better_than=[name for name, gap in lead.items() if not gap.low > 0],
        ks_table=deciles(model),
        curves={name: _curve(cases) for name, cases in {"model": model, **rivals}.items()},
        slices={title: slices(slicing) for title, slicing in slicings.items()},
    )


def calibration_layer(model: Scores, slicings: Mapping[str, Slicing]) -> CalibrationLayer:
    """The second layer."""
    slices = {
        title: {name: calibration_of(cases, by_band=False) for name, cases in slicing.of(model)}
        for title, slicing in slicings.items()
    }
    return CalibrationLayer(model=calibration_of(model, by_band=True), slices=slices)


def decision_layer(
    validation: Scores, test: Scores, cap: float, costs: Costs | None
) -> DecisionLayer:
    """The third layer. The test cases have no say in any threshold."""
    q = ideal_q(validation)
    thresholds = {
        "riskiest tenth": riskiest(validation.score),
        f"false-positive rate of at most {100 * cap:g}%": point_under(validation, cap).threshold,
    }
    if costs:
        ideal = ideal_roc_optimum(q, validation.prevalence, **vars(costs), points=10_001)
        reached = np.searchsorted(validation.roc.fpr, 1 - ideal.specificity + 1e-9)
        thresholds |= {
            "cost threshold": costs.threshold,
            "best on the ROC curve": best_point(validation, costs).threshold or 0,
            "best on the ideal ROC curve": float(np.append(np.inf, validation.levels[0])[reached]),
        }
    rules = {name: rule_result(test, threshold, costs) for name, threshold in thresholds.items()}
    return DecisionLayer(costs=costs, ideal_q=q, rules=rules)


def riskiest(risk: Floats) -> float:
    """The risk from which the top tenth begins."""
    return float(np.quantile(risk, 1 - TOP, method="higher"))


def _curve(cases: Scores) -> list[tuple[float, float]]:
    fpr, recall = (np.append(0, shares) for shares in (cases.roc.fpr, cases.roc.recall))
    points = np.stack([_CURVE_POINTS, np.interp(_CURVE_POINTS, fpr, recall)], axis=1).round(4)
    return [(0.0, 0.0), *((x, y) for x, y in points.tolist())]
