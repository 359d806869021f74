"""Inverse-probability-of-censoring weights (IPCW).

Customers whose outcome at a horizon is known are weighted up to stand in for the censored ones.
"""

import numpy as np

from churncore.arrays import Bools, Floats, Ints, ratio
from churncore.survival.kaplan_meier import censoring_curve


class CensoringWeights:
    """Weights from G(t), the Kaplan-Meier estimate of the probability of being uncensored at t.

    When a departure and a censoring tie, the departure is taken to come first. So a customer who
    left at T weighs 1 / G(T-), and one last seen at the horizon counts as having stayed through it.

    Args:
        duration: The time for which each customer was observed, shape (customers,).
        event: Whether each customer left at that time, shape (customers,).
        as_scikit_survival: Use G(T) instead of G(T-), and drop those last seen at the horizon. This
            is biased where times tie, and serves only to match that library's published scores.
    """

    def __init__(self, duration: Floats, event: Bools, as_scikit_survival: bool = False) -> None:
        self._duration, self._event, self._drops_ties = duration, event, as_scikit_survival
        self.curve = censoring_curve(duration, event)
        self._observed = self.curve if as_scikit_survival else self.curve.before
        self._at_the_end = self._observed(duration)

    def between(
        self, since: Floats | float, until: Floats | float, rows: Ints | slice = slice(None)
    ) -> tuple[Bools, Floats]:
        """Label and weight customers for churn between two times.

        Args:
            since: The time at which the customers are known to be active, for all or for each.
            until: The end of the horizon, for all or for each.
            rows: The indices of the customers to use, which may repeat. The default is everyone.

        Returns:
            Whether each customer had left by `until`, and their weight. A customer who was censored
            before `until` weighs 0.
        """
        duration = self._duration[rows]
        left = self._event[rows] & (duration <= until)
        stayed = duration > until if self._drops_ties else duration >= until
        observed = np.where(left, self._at_the_end[rows], self._observed(until))
        reached = np.where(np.greater(since, 0), self.curve(since), 1)
        return left, np.nan_to_num(ratio((left | stayed) * reached, observed))
