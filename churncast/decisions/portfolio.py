"""The fourth layer: what a policy does to the whole customer base, and to the next model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.scores import as_chances, within
from churncore.arrays import Bools, Floats, Number, ratio
from churncore.metrics import as_flags, as_numbers

_CAMPAIGNS, _RISK_BANDS = 400, 50


@dataclass(frozen=True)
class Policy:
    """Expected totals, over contacting nobody."""

    contacted: int
    contact_rate: Number
    cost: float
    expected_saves: float
    net_gain: float
    break_even_save_rate: Number
    """The share of the contacted leavers that must be kept to pay for the contacts."""


@dataclass(frozen=True)
class Portfolio:
    """A policy beside the two that need no model."""

    policy: Policy
    nobody: Policy
    everybody: Policy


@dataclass(frozen=True)
class Feedback:
    """The churn rate of the chosen customers, as the next training set will show it."""

    untouched: Number
    """What it would be with no contact, which is what the next model should learn."""
    without_holdout: Estimate
    """With all of them contacted, and nothing to tell how far it is off."""
    with_holdout: Estimate
    """In the holdout alone."""


def portfolio(
    risk: ArrayLike, contacted: ArrayLike, value: ArrayLike, cost: ArrayLike, save_rate: ArrayLike
) -> Portfolio:
    """The totals of contacting some. The last three are numbers, or have one for each customer."""
    risks = as_chances(risk, "risk")
    chosen, size = as_flags(contacted, "contacted", len(risks)), len(risks)
    values, costs, rates = (
        as_numbers(np.full(size, given) if np.ndim(given) == 0 else given, name, size)
        for name, given in (("value", value), ("cost", cost), ("save_rate", save_rate))
    )

    if np.ndim(save_rate) == 0:  # One customer's own effect may exceed their estimated risk.
        within("save_rate", float(np.max(save_rate)), 0, 1)

    def policy(rows: Bools) -> Policy:
        saves, spent = (risks * rates)[rows], float(costs[rows].sum())
        return Policy(
            contacted=int(rows.sum()),
            contact_rate=float(ratio(rows.sum(), size)),
            cost=spent,
            expected_saves=float(saves.sum()),
            net_gain=float(saves @ values[rows]) - spent,
            break_even_save_rate=float(ratio(spent, risks[rows] @ values[rows])),
        )

    return Portfolio(policy(chosen), policy(np.zeros(size, bool)), policy(np.ones(size, bool)))


def simulate_feedback(risk: ArrayLike, save_rate: float, holdout: float, seed: int = 0) -> Feedback:
    """Play a campaign many times over the customers with these risks. Intervals span the plays."""
    risks = np.sort(as_chances(risk, "risk"))
    within("save_rate", save_rate, -np.inf, 1)
    within("holdout", holdout, 0, 1, "[)")
    random = np.random.default_rng(seed)
    bands = np.array_split(risks, _RISK_BANDS)
    sizes = np.tile([len(band) for band in bands], (_CAMPAIGNS, 1))
    means = np.array([band.sum() / max(len(band), 1) for band in bands])

    def seen(counts: np.ndarray, rates: Floats) -> Estimate:
        plays = ratio(random.binomial(counts, rates.clip(0, 1)).sum(axis=1), counts.sum(axis=1))
        mean = ratio(np.nansum(plays), np.isfinite(plays).sum())
        return estimate(np.append(mean, plays))

    untouched = float(ratio(risks.sum(), len(risks)))
    held = random.binomial(sizes, holdout)
    return Feedback(untouched, seen(sizes, means * (1 - save_rate)), seen(held, means))
