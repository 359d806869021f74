"""The contents of `promotions.json`, and the comparison of each arm with the control arm."""

import numpy as np

from churncast.decisions.bootstrap import Estimate
from churncast.promotions.bayesian.diagnosis import Diagnosis
from churncast.promotions.experiment.effects import Effect, Linear, LogRank, log_rank
from churncast.promotions.experiment.features import Balance
from churncast.promotions.experiment.table import Experiment
from churncast.promotions.uplift.curves import HeldOut
from churncast.promotions.uplift.learners import ModelSelection
from churncore.arrays import Number, ratio
from churncore.outcomes.schema import Stored


class Arm(Stored):
    """One treated arm compared with the control arm. Amounts are means per treated row."""

    rows: int
    effect: Effect
    cost: float
    roi: Estimate | None
    """The extra value per unit of extra cost, so 1 breaks even. None without an extra cost."""
    net_gain: Estimate
    wanted_effect: Number
    """The effect that `holdout_needed` is sized for: the config's, or else the observed one."""
    holdout_needed: Number
    """The control customers needed beside a treated arm of this size; null if none would do."""
    save_rate: Estimate | None = None
    """The share of those who would have churned by the horizon that the offer kept."""
    log_rank: LogRank | None = None


class Targeting(Stored):
    """A summary of whom to treat next, among the experiment's customers."""

    arm: str
    customers: int
    paying: int
    """How many customers have a positive expected gain. A budget may not reach them all."""
    treated: int
    cost: float
    expected_gain: float
    held_out: HeldOut | None
    contest: ModelSelection | None = None
    """Which uplift model was chosen, if customers were ranked by features."""
    diagnosis: Diagnosis | None = None
    """The Bayesian fit's diagnostics, if customers were ranked by their history."""


class PromotionResults(Stored):
    """The contents of `promotions.json`: each arm's effect, the balance check and the targeting."""

    rows: int
    customers: int
    outcome: str
    horizon: float | None
    value: float
    control: str
    control_rows: int
    arms: dict[str, Arm]
    balanced: bool
    balance: dict[str, Balance]
    features: list[str]
    left_out: dict[str, str]
    targeting: Targeting | None
    notes: list[str]


def read_arm(rows: Experiment, value: float, wanted: float | None) -> Arm:
    """Estimate one arm's effect, cost and ROI and, for a censored outcome, its save rate.

    Args:
        rows: The rows of that arm and of the control arm.
        value: What one unit of the outcome is worth.
        wanted: The effect to size a holdout for, or None for the size of the observed effect.
    """
    contrast, outcome = rows.contrast, rows.outcome
    effect, cost = contrast.effect(outcome), contrast.gap(rows.cost)
    wanted = wanted or abs(effect.difference.value)
    arm = Arm(
        rows=int(contrast.treated.sum()),
        effect=effect,
        cost=cost.value,
        roi=contrast.estimate(contrast.gap(value * outcome) / cost) if cost.value > 0 else None,
        net_gain=contrast.estimate(contrast.gap(value * outcome - rows.cost)),
        wanted_effect=wanted,
        holdout_needed=contrast.holdout_for(outcome, wanted),
    )
    if not rows.followed:
        return arm
    everyone = Linear(1, np.zeros(len(outcome)))
    left = (everyone - contrast.mean(outcome, True)) / (everyone - contrast.mean(outcome, False))
    # A ratio of rates is nearer to normal on a log scale.
    logs = contrast.estimate(Linear(0, ratio(left.influence, left.value)), score=False)
    save_rate = Estimate(
        *(float(1 - left.value * np.exp(step)) for step in (0, logs.high, logs.low))
    )
    tested = log_rank(rows.followed.duration, rows.followed.event, contrast.treated)
    return arm.model_copy(update={"save_rate": save_rate, "log_rank": tested})
