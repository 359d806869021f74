"""Decision rules: choose a score threshold on validation data, then evaluate it on test data."""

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
    """A threshold with its false-positive rate and recall.

    Customers whose score is at least `threshold` are contacted. If no threshold is `feasible`, it
    is infinite.
    """

    threshold: float
    fpr: float
    recall: float
    feasible: bool = True


@dataclass(frozen=True)
class Optimum:
    """The point of an ROC curve with the highest utility, which is a customer's mean net value."""

    specificity: float
    sensitivity: float
    utility: float
    nobody: float
    """The utility of contacting nobody."""
    everybody: float
    """The utility of contacting everybody."""
    threshold: float | None = None
    """The lowest score to contact: infinite if nobody is best, and None on the ideal curve."""


@dataclass(frozen=True)
class RuleResult:
    """How a fixed threshold performs on examples that were not used to choose it."""

    threshold: Number
    contact_rate: Estimate
    recall: Estimate
    fpr: Estimate
    gain: Estimate | None
    """The mean gain per customer, contacted or not, over contacting nobody. None without costs."""


@dataclass(frozen=True)
class Costs:
    """A customer's value, a contact's cost, and the share of leavers whom a contact keeps."""

    value: float
    cost: float
    save_rate: float

    def __post_init__(self) -> None:
        within("value", self.value, 0, np.inf, "()")
        within("cost", self.cost, 0, np.inf, "[)")
        within("save_rate", self.save_rate, 0, 1, "(]")

    @property
    def threshold(self) -> float:
        """The churn probability at which a contact breaks even."""
        return self.cost / (self.save_rate * self.value)

    def utility(self, prevalence: float, recall: Floats, fpr: Floats) -> Floats:
        """A customer's mean net value at each point of an ROC curve. A lost customer is worth 0."""
        saved = prevalence * recall * (self.save_rate * self.value - self.cost)
        return np.asarray(saved + (1 - prevalence) * (self.value - fpr * self.cost))


def costs_of(value: float | None, cost: float | None, save_rate: float | None) -> Costs | None:
    """`Costs` if all three arguments are given, or None if none is. Anything else is an error."""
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
    """The calibrated churn probability from which contacting costs less than not contacting.

    Give the costs of the four outcomes, for (FP - TN) / (FN - TP + FP - TN). Or give `value`,
    `cost` and `save_rate`, for cost / (save_rate * value).

    Args:
        false_positive: The cost of contacting a customer who would have stayed.
        false_negative: The cost of not contacting a customer who leaves.
        true_positive: The cost of contacting a customer who would have left.
        true_negative: The cost of not contacting a customer who stays.
        value: What keeping a customer is worth.
        cost: What one contact costs, in the currency of `value`.
        save_rate: The share of contacted leavers who stay because of the contact.

    Returns:
        A probability from 0 to 1.

    Raises:
        ChurncastError: Neither set of arguments is complete, or the costs put the threshold outside
            0 to 1.

    Examples:
        >>> cost_threshold(false_positive=10, false_negative=90)
        0.1
        >>> cost_threshold(value=400, cost=10, save_rate=0.5)
        0.05
    """
    if costs := costs_of(value, cost, save_rate):
        if false_positive is not None or false_negative is not None:
            raise ChurncastError("Give the costs of the mistakes, or value and cost, but not both.")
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
    """Find the threshold with the best recall at a false-positive rate of at most `cap`.

    Only observed scores are candidates, and equal scores are contacted together. Of several
    thresholds with the same recall, the highest is chosen.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        cap: The highest false-positive rate allowed, from 0 to 1.
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The threshold with its false-positive rate and recall. If even the top score exceeds the
        cap, `feasible` is false and the threshold is infinite, so nobody is contacted.

    Examples:
        >>> threshold_at_fpr([1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1], cap=0.5)
        OperatingPoint(threshold=0.4, fpr=0.5, recall=1.0, feasible=True)
    """
    return point_under(Scores.checked(outcome, score, weight), within("cap", cap, 0, 1))


def point_under(examples: Scores, cap: float) -> OperatingPoint:
    """`threshold_at_fpr` for validated scores."""
    roc = examples.roc
    if not (allowed := int(np.searchsorted(roc.fpr, cap, "right"))):
        return OperatingPoint(np.inf, 0.0, 0.0, feasible=False)
    best = int(roc.recall[:allowed].argmax())
    return OperatingPoint(
        float(examples.levels[0][best]), float(roc.fpr[best]), float(roc.recall[best])
    )


def empirical_roc_optimum(
    outcome: ArrayLike,
    score: ArrayLike,
    value: float,
    cost: float,
    save_rate: float,
    weight: ArrayLike | None = None,
) -> Optimum:
    """Find the observed score that, as a threshold, gives the highest mean net value per customer.

    This needs no calibration, but it follows the sample's noise. A lost customer is worth 0.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        value: What keeping a customer is worth.
        cost: What one contact costs, in the currency of `value`.
        save_rate: The share of contacted leavers who stay because of the contact.
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The best threshold with its specificity, sensitivity and utility, and the utilities of
        contacting nobody and everybody. The threshold is infinite if contacting nobody is best.

    Examples:
        Contacting the top three saves one of the two leavers: (3 * 100 - 3 * 10) / 4 = 67.5.

        >>> outcome, score = [1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1]
        >>> best = empirical_roc_optimum(outcome, score, value=100, cost=10, save_rate=0.5)
        >>> best.threshold, best.utility, best.nobody
        (0.4, 67.5, 50.0)
    """
    return best_point(Scores.checked(outcome, score, weight), Costs(value, cost, save_rate))


def best_point(examples: Scores, costs: Costs) -> Optimum:
    """`empirical_roc_optimum` for validated scores."""
    recall, fpr = (np.append(0, shares) for shares in (examples.roc.recall, examples.roc.fpr))
    return _optimum(examples.prevalence, recall, fpr, costs, np.append(np.inf, examples.levels[0]))


def fit_ideal_roc(outcome: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Fit the ideal ROC curve, recall = 1 - (1 - fpr^q)^(1/q), by matching the scores' ROC-AUC.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.

    Returns:
        The curve's q, from 0.05 to 20. It is 1 for a random ranking, and lower for a better one.

    Examples:
        >>> round(fit_ideal_roc([1, 0, 0, 1], [0.9, 0.7, 0.4, 0.1]), 3)  # The ROC-AUC is 0.5.
        1.0
    """
    return ideal_q(Scores.checked(outcome, score, weight))


def ideal_q(examples: Scores) -> float:
    """`fit_ideal_roc` for validated scores.

    The area above the ideal curve is gamma(1 + 1/q)^2 / gamma(1 + 2/q), which is inverted by
    interpolation.
    """
    from scipy.special import gammaln

    qs = np.geomspace(0.05, 20, 4000)
    return float(
        np.interp(1 - area(examples.roc), np.exp(2 * gammaln(1 + 1 / qs) - gammaln(1 + 2 / qs)), qs)
    )


def ideal_roc_optimum(
    q: float, prevalence: float, value: float, cost: float, save_rate: float, points: int = 101
) -> Optimum:
    """Find the point of the ideal ROC curve with the highest mean net value per customer.

    The curve, recall = 1 - (1 - fpr^q)^(1/q), is smooth, so its optimum follows the sample's noise
    less than that of `empirical_roc_optimum`.

    Args:
        q: The curve's shape, from `fit_ideal_roc`.
        prevalence: The share of customers who churn, above 0 and below 1.
        value: What keeping a customer is worth.
        cost: What one contact costs, in the currency of `value`.
        save_rate: The share of contacted leavers who stay because of the contact.
        points: How many evenly spaced specificities from 0 to 1 to try.

    Returns:
        The best specificity with its sensitivity and utility, and the utilities of contacting
        nobody and everybody. Its `threshold` is None.

    Examples:
        At q = 0.5, a false-positive rate of 0.25 has a recall of 1 - (1 - 0.5)^2 = 0.75.

        >>> best = ideal_roc_optimum(q=0.5, prevalence=0.2, value=100, cost=10, save_rate=0.5)
        >>> round(best.specificity, 2), round(best.sensitivity, 2), round(best.utility, 2)
        (0.75, 0.75, 84.0)
    """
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
    """Evaluate a fixed threshold on test data.

    For the gain, give all of `value`, `cost` and `save_rate`.

    Args:
        outcome: 1 or true for each example that churned, shape (examples,). Both classes must
            occur.
        score: Risk scores, higher for likelier churn, shape (examples,).
        threshold: The lowest score that is contacted. Choose it on other data.
        weight: Sample weights, such as those from `within_horizon`. Default: all 1.
        customers: Each example's customer id. Give it if a customer has several examples, so that
            they are resampled together.
        value: What keeping a customer is worth.
        cost: What one contact costs, in the currency of `value`.
        save_rate: The share of contacted leavers who stay because of the contact.

    Returns:
        The contact rate, recall, false-positive rate and mean gain per customer over contacting
        nobody, each with a 95% bootstrap interval. The gain is None without the costs.

    Examples:
        Two contacts reach one leaver: (0.5 * 100 - 2 * 10) / 4 = 7.5.

        >>> outcome, score = [1, 0, 1, 0], [0.9, 0.7, 0.4, 0.1]
        >>> result = judge_rule(outcome, score, 0.5, value=100, cost=10, save_rate=0.5)
        >>> result.contact_rate.value, result.recall.value, result.gain.value
        (0.5, 0.5, 7.5)
    """
    examples = Scores.checked(outcome, score, weight, customers)
    return rule_result(
        examples, within("threshold", threshold, -np.inf, np.inf), costs_of(value, cost, save_rate)
    )


def rule_result(examples: Scores, threshold: float, costs: Costs | None) -> RuleResult:
    """`judge_rule` for validated scores."""
    contacted, mean = examples.score >= threshold, examples.resampling.mean
    sides = np.ones_like(contacted), examples.outcome, ~examples.outcome
    rate, recall, fpr = (estimate(mean(contacted, examples.weight * side)) for side in sides)
    gain = estimate(gain_replicates(examples, threshold, costs)) if costs else None
    return RuleResult(threshold, rate, recall, fpr, gain)


def gain_replicates(examples: Scores, threshold: float, costs: Costs) -> Floats:
    """A threshold's mean gain per customer, followed by its bootstrap replicates."""
    gains = (examples.score >= threshold) * (
        examples.outcome * costs.save_rate * costs.value - costs.cost
    )
    return examples.resampling.mean(gains, examples.weight)


def _optimum(
    prevalence: float, recall: Floats, fpr: Floats, costs: Costs, thresholds: Floats | None = None
) -> Optimum:
    """The best point of an ROC curve that runs from contacting nobody to contacting everybody."""
    utility = costs.utility(prevalence, recall, fpr)
    best = int(utility.argmax())
    figures = 1 - fpr[best], recall[best], utility[best], utility[0], utility[-1]
    specificity, sensitivity, highest, nobody, everybody = map(float, figures)
    threshold = None if thresholds is None else float(thresholds[best])
    return Optimum(specificity, sensitivity, highest, nobody, everybody, threshold)
