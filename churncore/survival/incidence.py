"""Cumulative incidence: the probability of leaving within a horizon, for each competing cause."""

import math
from collections.abc import Sequence

import numpy as np

from churncore.arrays import Floats
from churncore.survival.curves import Remaining

_LEAVERS_OF_PRIOR = (4, 12, 40, 120, 400)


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


def starting_shares(counts: Floats, smoothed: bool) -> Floats:
    """Estimate each cause's share of each interval's leavers, for a network to start from.

    Args:
        counts: The leavers, shape (causes, intervals).
        smoothed: Whether to pull the shares towards those of all leavers, as strongly as makes the
            counts likeliest under a Dirichlet prior. Otherwise the pull only keeps them above 0.
    """
    overall = counts.sum(axis=1, keepdims=True) + 0.5
    overall, log_gamma = overall / overall.sum(), np.vectorize(math.lgamma, otypes=[float])

    def evidence(leavers: float) -> float:
        prior = leavers * overall
        of_causes = log_gamma(counts + prior) - log_gamma(prior)
        of_totals = log_gamma(counts.sum(axis=0) + leavers) - math.lgamma(leavers)
        return float(of_causes.sum() - of_totals.sum())

    leavers = max(_LEAVERS_OF_PRIOR, key=evidence) if smoothed else _LEAVERS_OF_PRIOR[0]
    shares = counts + leavers * overall
    return np.asarray(shares / shares.sum(axis=0))
