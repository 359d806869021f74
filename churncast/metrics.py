"""Survival metrics for any model's predictions, on plain arrays."""

from numpy.typing import ArrayLike

from churncore.survival import kaplan_meier as estimators
from churncore.survival.metrics import as_outcomes, brier_scores, concordance, integrated

__all__ = ["brier_scores", "concordance", "integrated", "kaplan_meier"]


def kaplan_meier(
    duration: ArrayLike, event: ArrayLike, entry: ArrayLike | None = None
) -> estimators.StepCurve:
    """Estimate the survival curve S(t) = P(T > t) by the Kaplan-Meier method.

    Args:
        duration: The time at which each customer left or was last seen, shape (customers,).
        event: 1 or true if the customer left, and 0 or false if they are censored.
        entry: The time from which each customer was observed, for late entry (left truncation). A
            customer is at risk only after it. By default everyone is observed from 0.

    Returns:
        The curve. Call it with times to get survival probabilities, or read its steps from `times`
        and `values`.

    Examples:
        One of four customers leaves at time 1. One is censored at 2, and one of the remaining two
        leaves at 3, so S(3) = 3/4 * 1/2.

        >>> curve = kaplan_meier([1, 2, 3, 4], [1, 0, 1, 0])
        >>> curve([0, 1, 2, 3]).round(3).tolist()
        [1.0, 0.75, 0.75, 0.375]
    """
    return estimators.kaplan_meier(*as_outcomes(duration, event, entry))
