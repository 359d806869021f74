"""A model's ranking, calibration and decision scores at one horizon."""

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
from churncore.outcomes.schema import Stored

FEWEST_OF_A_CLASS = 5
_CURVE_POINTS = np.linspace(0, 1, 41) ** 2


@dataclass(frozen=True)
class Slicing:
    """A partition of the labelled examples into named slices, such as by a category's values."""

    names: list[str]
    codes: Ints
    """Each example's slice, as an index into `names`."""

    def of(self, examples: Scores) -> Iterator[tuple[str, Scores]]:
        """Yield the name and the examples of each slice that is not empty."""
        return ((name, examples.take(rows)) for name, rows in self._rows.items() if len(rows))

    @cached_property
    def _rows(self) -> dict[str, Ints]:
        return {name: np.flatnonzero(self.codes == code) for code, name in enumerate(self.names)}


class RankedSlice(Stored):
    """The ranking scores within one slice, such as a segment or a period."""

    cases: int
    """The number of labelled examples."""
    churned: int
    model: Ranking | None
    """None if the slice has too few leavers or too few stayers."""
    rivals: dict[str, Estimate]
    """Each baseline's ROC-AUC."""


class RankingScores(Stored):
    """The ranking scores of the model and its baselines at one horizon."""

    cases: int
    """The number of labelled examples."""
    churned: int
    model: Ranking
    rivals: dict[str, Ranking]
    """Each baseline's ranking scores."""
    lead: dict[str, Estimate]
    """The model's ROC-AUC minus each baseline's, on the same bootstrap resamples."""
    no_better_than: list[str]
    """The baselines for which the interval of `lead` is not wholly above 0."""
    ks_table: list[Decile]
    curves: dict[str, list[tuple[float, float]]]
    """The (false-positive rate, recall) points of the model's and each baseline's ROC curve."""
    slices: dict[str, dict[str, RankedSlice]]
    """The scores by slicing, such as "period", and then by slice."""


class CalibrationScores(Stored):
    """The calibration scores at one horizon, overall and by slice."""

    model: Calibration
    slices: dict[str, dict[str, Calibration]]


class DecisionScores(Stored):
    """The test split's results for thresholds that were chosen on the validation split."""

    costs: Costs | None
    ideal_q: float
    """The shape of the ideal ROC curve, fitted on the validation split."""
    rules: dict[str, RuleResult]


def can_be_judged(examples: Scores) -> bool:
    """Whether there are enough leavers and enough stayers for a metric to be meaningful."""
    return bool(min(examples.outcome.sum(), (~examples.outcome).sum()) >= FEWEST_OF_A_CLASS)


def score_ranking(
    model: Scores, baselines: Mapping[str, Scores], slicings: Mapping[str, Slicing], cap: float
) -> RankingScores:
    """Compute the ranking scores of a model and its baselines.

    Args:
        model: The model's scores for the test examples.
        baselines: Each baseline's scores for the same examples, by name.
        slicings: The ways to break the scores down, by title.
        cap: The highest false-positive rate at which recall is measured.
    """
    lead = {
        name: estimate(replicates(model, area) - replicates(baseline, area))
        for name, baseline in baselines.items()
    }

    def slices(slicing: Slicing) -> dict[str, RankedSlice]:
        baseline_slices = {name: dict(slicing.of(baseline)) for name, baseline in baselines.items()}
        ranked = {}
        for label, examples in slicing.of(model):
            judged = can_be_judged(examples)
            baseline_aucs = {
                name: estimate(replicates(by_label[label], area))
                for name, by_label in baseline_slices.items()
                if judged
            }
            ranked[label] = RankedSlice(
                cases=len(examples.outcome),
                churned=int(examples.outcome.sum()),
                model=ranking_of(examples, TOP, cap) if judged else None,
                rivals=baseline_aucs,
            )
        return ranked

    return RankingScores(
        cases=len(model.outcome),
        churned=int(model.outcome.sum()),
        model=ranking_of(model, TOP, cap),
        rivals={name: ranking_of(baseline, TOP, cap) for name, baseline in baselines.items()},
        lead=lead,
        no_better_than=[name for name, gap in lead.items() if not gap.low > 0],
        ks_table=deciles(model),
        curves={name: _curve(examples) for name, examples in {"model": model, **baselines}.items()},
        slices={title: slices(slicing) for title, slicing in slicings.items()},
    )


def score_calibration(model: Scores, slicings: Mapping[str, Slicing]) -> CalibrationScores:
    """Compute a model's calibration, overall with deciles, and in each slice without them."""
    slices = {
        title: {
            name: calibration_of(examples, by_band=False) for name, examples in slicing.of(model)
        }
        for title, slicing in slicings.items()
    }
    return CalibrationScores(model=calibration_of(model, by_band=True), slices=slices)


def score_decision_rules(
    validation: Scores, test: Scores, cap: float, costs: Costs | None
) -> DecisionScores:
    """Choose thresholds on the validation examples alone, and evaluate them on the test examples.

    Args:
        validation: The model's scores for the validation examples.
        test: The model's scores for the test examples.
        cap: The false-positive rate that one of the rules keeps to.
        costs: The economics of a contact. If given, three cost-based rules are added.
    """
    q = ideal_q(validation)
    thresholds = {
        "riskiest tenth": top_decile_threshold(validation.score),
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
    return DecisionScores(costs=costs, ideal_q=q, rules=rules)


def top_decile_threshold(risk: Floats) -> float:
    """The lowest risk among the riskiest tenth of the customers."""
    return float(np.quantile(risk, 1 - TOP, method="higher"))


def _curve(examples: Scores) -> list[tuple[float, float]]:
    """A few points of the ROC curve for plotting, densest at low false-positive rates."""
    fpr, recall = (np.append(0, shares) for shares in (examples.roc.fpr, examples.roc.recall))
    points = np.stack([_CURVE_POINTS, np.interp(_CURVE_POINTS, fpr, recall)], axis=1).round(4)
    return [(0.0, 0.0), *((x, y) for x, y in points.tolist())]
