"""The third layer: from a score to an action. Choose a rule on validation data, then judge it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.ranking import area
from churncast.decisions.scores import Scores, within
from churncore.arrays import Floats, Number
from churncore.errors import ChurncastError


@dataclass(frozen=True)
class OperatingPoint:
    """Contact those whose score is at least `threshold`. Where none is feasible it is infinite."""

    threshold: float
    fpr: float
    recall: float
    feasible: bool = True


@dataclass(frozen=True)
class Optimum:
    """The point of an ROC curve at which a customer is worth most, and what else they are worth."""

    specificity: float
    sensitivity: float
    utility: float
    nobody: float
    everybody: float
    threshold: float | None = None
    """On an empirical curve, the score to contact from; infinite if nobody is best."""


@dataclass(frozen=True)
class RuleResult:
    """What a frozen threshold does on other cases."""

    threshold: Number
    contact_rate: Estimate
    recall: Estimate
    fpr: Estimate
    gain: Estimate | None
    """For each customer, contacted or not, over contacting nobody."""


@dataclass(frozen=True)
class Costs:
    """A customer's worth, a contact's cost, and the share of leavers whom a contact keeps."""

    value: float
    cost: float
    save_rate: float

    def __post_init__(self) -> None:
        within("value", self.value, 0, np.inf, "()")
        within("cost", self.cost, 0, np.inf, "[)")
        within("save_rate", self.save_rate, 0, 1, "(]")

    @property
    def threshold(self) -> float:
        """The risk from which a contact pays."""
        return self.cost / (self.save_rate * self.value)

    def utility(self, prevalence: float, recall: Floats, fpr: Floats) -> Floats:
        """A customer's mean worth. One who leaves is worth nothing."""
        saved = prevalence * recall * (self.save_rate * self.value - self.cost)
        return np.asarray(saved + (1 - prevalence) * (self.value - fpr * self.cost))


def costs_of(value: float | None, cost: float | None, save_rate: float | None) -> Costs | None:
    """The costs, if any are given."""
    if value is not None and cost is not None and save_rate is not None:
        return Costs(value, cost, save_rate)
    if (value, cost, save_rate) != (None, None, None):
        raise ChurncastError("Give all of value, cost and save rate, or none.")
    return None


def cost_threshold(
    false_positive: float | None = None,
    false_negative: float | None = None,
    true_positive: float = 0,
    true_negative: float = 0,
    *,
    value: float | None = None,
    cost: float | None = None,
    save_rate: float | None = None,
) -> float:
    """The calibrated probability from which acting costs least: (FP - TN) / (FN - TP + FP - TN).

    Give the costs of the four outcomes, or else `value`, `cost` and `save_rate`.
    """
    if costs := costs_of(value, cost, save_rate):
        within("cost", costs.cost, 0, costs.save_rate * costs.value)
        return costs.threshold
    if false_positive is None or false_negative is None:
        raise ChurncastError(
            "Give false_positive and false_negative, or value, cost and save_rate."
        )
    needless = within(
        "false_positive - true_negative", false_positive - true_negative, 0, np.inf, "[)"
    )
    missed = within(
        "false_negative - true_positive", false_negative - true_positive, 0, np.inf, "[)"
    )
    return needless / within(
        "The cost of both mistakes together", needless + missed, 0, np.inf, "()"
    )


def threshold_at_fpr(
    outcome: ArrayLike, score: ArrayLike, cap: float, weight: ArrayLike | None = None
) -> OperatingPoint:
    """The real score with the best recall at a false-positive rate of at most `cap`.

    Equal scores are contacted together. Of thresholds with the same recall it is the highest. If
    even the top score passes the cap, nobody is contacted and `feasible` is false.
    """
    return point_under(Scores.checked(outcome, score, weight), within("cap", cap, 0, 1))


def point_under(cases: Scores, cap: float) -> OperatingPoint:
    """As `threshold_at_fpr`."""
    roc = cases.roc
    if not (allowed := int(np.searchsorted(roc.fpr, cap, "right"))):
        return OperatingPoint(np.inf, 0.0, 0.0, feasible=False)
    best = int(roc.recall[:allowed].argmax())
    return OperatingPoint(
        float(cases.levels[0][best]), float(roc.fpr[best]), float(roc.recall[best])
    )


def empirical_roc_optimum(
    outcome: ArrayLike,
    score: ArrayLike,
    value: float,
    cost: float,
    save_rate: float,
    weight: ArrayLike | None = None,
) -> Optimum:
    """The best of all real thresholds. It needs no calibration, but follows the sample's noise."""
    return best_point(Scores.checked(outcome, score, weight), Costs(value, cost, save_rate))


def best_point(cases: Scores, costs: Costs) -> Optimum:
    """As `empirical_roc_optimum`."""
    recall, fpr = (np.append(0, shares) for shares in (cases.roc.recall, cases.roc.fpr))
    return _optimum(cases.prevalence, recall, fpr, costs, np.append(np.inf, cases.levels[0]))


def fit_ideal_roc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The q of the ideal curve, recall = 1 - (1 - fpr^q)^(1/q), that has these scores' area."""
    return ideal_q(Scores.checked(outcome, score, weight))


def ideal_q(cases: Scores) -> float:
    """As `fit_ideal_roc`. The area over the curve is gamma(1 + 1/q)^2 / gamma(1 + 2/q)."""
    from scipy.special import gammaln

    qs = np.geomspace(0.05, 20, 4000)
    return float(
        np.interp(1 - area(cases.roc), np.exp(2 * gammaln(1 + 1 / qs) - gammaln(1 + 2 / qs)), qs)
    )


def ideal_roc_optimum(
    q: float, prevalence: float, value: float, cost: float, save_rate: float, points: int = 101
) -> Optimum:
    """The best of so many evenly spaced specificities on the ideal curve, which is smooth."""
    within("q", q, 0, np.inf, "()")
    within("prevalence", prevalence, 0, 1, "()")
    fpr = np.linspace(0, 1, int(within("points", points, 2, 1e7)))
    return _optimum(prevalence, 1 - (1 - fpr**q) ** (1 / q), fpr, Costs(value, cost, save_rate))


def judge_rule(
    outcome: ArrayLike,
    score: ArrayLike,
    threshold: float,
    weight: ArrayLike | None = None,
    customers: ArrayLike | None = None,
    *,
    value: float | None = None,
    cost: float | None = None,
    save_rate: float | None = None,
) -> RuleResult:
    """Score a threshold on test data. With `value`, `cost` and `save_rate`, also its gain."""
    cases = Scores.checked(outcome, score, weight, customers)
    return rule_result(
        cases, within("threshold", threshold, -np.inf, np.inf), costs_of(value, cost, save_rate)
    )


def rule_result(cases: Scores, threshold: float, costs: Costs | None) -> RuleResult:
    """As `judge_rule`."""
    contacted, mean = cases.score >= threshold, cases.resampling.mean
    sides = np.ones_like(contacted), cases.outcome, ~cases.outcome
    rate, recall, fpr = (estimate(mean(contacted, cases.weight * side)) for side in sides)
    gain = estimate(gain_replicates(cases, threshold, costs)) if costs else None
    return RuleResult(threshold, rate, recall, fpr, gain)


def gain_replicates(cases: Scores, threshold: float, costs: Costs) -> Floats:
    """A threshold's gain for each customer, and its replicates."""
    gains = (cases.score >= threshold) * (
        cases.outcome * costs.save_rate * costs.value - costs.cost
    )
    return cases.resampling.mean(gains, cases.weight)


def _optimum(
    prevalence: float, recall: Floats, fpr: Floats, costs: Costs, thresholds: Floats | None = None
) -> Optimum:
    """The curve runs from contacting nobody to contacting everybody."""
    utility = costs.utility(prevalence, recall, fpr)
    best = int(utility.argmax())
    figures = 1 - fpr[best], recall[best], utility[best], utility[0], utility[-1]
    specificity, sensitivity, highest, nobody, everybody = map(float, figures)
    threshold = None if thresholds is None else float(thresholds[best])
    return Optimum(specificity, sensitivity, highest, nobody, everybody, threshold)
