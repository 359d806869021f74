"""Evaluating a targeting policy on held-out rows: Qini and cost curves against random targeting."""

import numpy as np

from churncast.decisions.bootstrap import Estimate, Resampling, estimate
from churncast.promotions.experiment.table import Experiment
from churncore.arrays import Bools, Floats, Ints, ranks, ratio
from churncore.outcomes.schema import Stored

_STEPS = 20


class Point(Stored):
    """The extra outcome and cost of treating the top `share` of rows, relative to treating none."""

    share: float
    outcome: Estimate
    cost: Estimate


class HeldOut(Stored):
    """Estimated totals on the held-out rows, as if each policy had been applied to all of them."""

    rows: int
    curve: list[Point]
    qini: Estimate
    """The mean height of the cost curve above random targeting's, in units of the outcome."""
    better_than_chance: bool
    treated_share: float
    net_gain: Estimate
    """The net gain of treating the rows that the policy chooses."""
    everybody: Estimate
    """The net gain of treating every row."""
    at_random: Estimate
    """The net gain of treating as many rows as the policy does, chosen at random."""


def judge_targeting(rows: Experiment, score: Floats, treat: Bools, value: float) -> HeldOut:
    """Evaluate an uplift ranking and a choice of whom to treat, with 95% bootstrap intervals.

    Args:
        rows: Rows of one arm and the control arm that were not used to fit the ranking.
        score: The ranking, higher for those to treat first, shape (rows,).
        treat: Whether the policy treats each row, shape (rows,).
        value: What one unit of the outcome is worth.
    """
    resampling, treated = Resampling.of(rows.customers), rows.arm > 0

    def gained(values: Floats, bins: Ints, count: int) -> Floats:
        """The cumulative effect of treating the bins up to each, shape (1 + replicates, count)."""

        def running(terms: np.ndarray) -> Floats:
            return np.asarray(resampling.totals(terms, bins, count).cumsum(axis=1))

        sizes = running(treated), running(~treated)
        treated_mean = ratio(running(values * treated), sizes[0])
        gap = treated_mean - ratio(running(values * ~treated), sizes[1])
        return np.asarray(np.nan_to_num(gap) * (sizes[0] + sizes[1]))

    bins = ((ranks(-score) - 0.5) * _STEPS / len(score)).astype(int)
    outcome, cost = (gained(values, bins, _STEPS) for values in (rows.outcome, rows.cost))
    shares = np.bincount(bins, minlength=_STEPS).cumsum() / len(bins)
    spent = ratio(cost, cost[:, -1:]) if rows.cost.any() else shares
    qini = estimate((outcome - spent * outcome[:, -1:]).mean(axis=1))
    chosen, everybody = gained(value * rows.outcome - rows.cost, (~treat).astype(int), 2).T
    points = zip(shares.tolist(), map(estimate, outcome.T), map(estimate, cost.T), strict=True)
    return HeldOut(
        rows=len(score),
        curve=[Point(share=share, outcome=more, cost=paid) for share, more, paid in points],
        qini=qini,
        better_than_chance=qini.low > 0,
        treated_share=treat.mean(),
        net_gain=estimate(chosen),
        everybody=estimate(everybody),
        at_random=estimate(everybody * treat.mean()),
    )
