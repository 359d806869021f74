"""Cumulative incidence: the probability of leaving within a horizon, for each competing cause."""

from collections.abc import Sequence

import numpy as np

from churncore.arrays import Floats
from churncore.survival.curves import Remaining


def churn_by_cause(remaining: Remaining, horizons: Sequence[float]) -> Floats:
    """Divide each customer's risk among the causes: the sum over intervals of share * P(leaving).

    Args:
        remaining: The customers' curves from now on, which must have causes.
        horizons: How far to look ahead.

    Returns:
        Probabilities, shape (horizons, causes, customers). They add up to `remaining.churn`.
    """
    causes = remaining.curves.causes
    assert causes is not None
    totals = np.array([remaining.churn(horizon) for horizon in horizons], np.float32)[:, None]
    risks = totals * causes.shares[:, -1]
    # Summing by parts needs only the risk up to each edge, and the step in the shares there.
    for index, edge in enumerate(causes.intervals[:-1]):
        wait = edge - remaining.tenure.astype(float)
        by_the_edge = totals
        if np.any(wait < max(horizons)):
            by_the_edge = np.minimum(totals, remaining.churn(wait.clip(0)).astype(np.float32))
        risks += by_the_edge * (causes.shares[:, index] - causes.shares[:, index + 1])
    return np.asarray(risks.clip(0))
