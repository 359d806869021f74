"""The contents of `promotions.json`, and the read-out of an experiment's arms."""

import numpy as np

from churncast.decisions.bootstrap import Estimate
from churncast.promotions.by_features import Contest
from churncast.promotions.curves import HeldOut
from churncast.promotions.diagnosis import Diagnosis
from churncast.promotions.effects import Effect, Linear, LogRank, log_rank
from churncast.promotions.experiment import Experiment
from churncast.promotions.features import Balance
from churncore.arrays import Number, ratio
from churncore.schema import Stored


class Arm(Stored):
    """An arm against the control arm. Amounts are for each treated row."""

    rows: int
    effect: Effect
    cost: float
    roi: Estimate | None
    """The extra value for each unit of extra cost, so 1 breaks even."""
    net_gain: Estimate
    wanted_effect: Number
    holdout_needed: Number
    """Control customers, beside a treated arm of this size; null if no number would do."""
    save_rate: Estimate | None = None
    """The share of those who would have churned by the horizon that the offer kept."""
    log_rank: LogRank | None = None


class Targeting(Stored):
    """Whom to treat next, among the source's customers."""

    arm: str
    customers: int
    paying: int
    """Those whose expected gain passes the cost. A budget may not reach them all."""
    treated: int
    cost: float
    expected_gain: float
    held_out: HeldOut | None
    contest: Contest | None = None
    diagnosis: Diagnosis | None = None


class Findings(Stored):
    """What an experiment shows."""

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
    """The read-out of the rows of one arm and of the control arm."""
    contrast, outcome = rows.contrast, rows.outcome
    effect, cost = contrast.effect(outcome), contrast.gap(rows.cost)
    wanted = wanted or abs(effect.difference.value)
    arm = Arm(
        rows=contrast.treated.sum(),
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
