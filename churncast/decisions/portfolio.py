"""Portfolio totals: what a contact policy does to the customer base, and to the next model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.scores import as_chances, within
from churncore.arrays import Bools, Floats, Number, ratio
from churncore.survival.metrics import as_flags, as_numbers

_CAMPAIGNS, _RISK_BANDS = 400, 50


@dataclass(frozen=True)
class Policy:
    """A contact policy's expected totals, relative to contacting nobody."""

    contacted: int
    contact_rate: Number
    cost: float
    expected_saves: float
    net_gain: float
    break_even_save_rate: Number
    """The share of the contacted leavers that must be kept to pay for the contacts."""


@dataclass(frozen=True)
class Portfolio:
    """A policy's totals beside those of contacting nobody and contacting everybody."""

    policy: Policy
    nobody: Policy
    everybody: Policy


@dataclass(frozen=True)
class Feedback:
    """The churn rate of the chosen customers, as the next training set will show it."""

    untouched: Number
    """The rate with no contact, which is what the next model should learn."""
    without_holdout: Estimate
    """The rate if all of them are contacted, which leaves no way to measure its bias."""
    with_holdout: Estimate
    """The rate among the held-out customers alone."""


def portfolio(
    risk: ArrayLike, contacted: ArrayLike, value: ArrayLike, cost: ArrayLike, save_rate: ArrayLike
) -> Portfolio:
    """Add up the expected cost, saves and net gain of contacting some customers.

    Each of `value`, `cost` and `save_rate` is one number, or an array with one per customer.

    Args:
        risk: Each customer's churn probability without a contact, shape (customers,).
        contacted: True for each customer whom the policy contacts, shape (customers,).
        value: What keeping a customer is worth.
        cost: What one contact costs, in the currency of `value`.
        save_rate: The share of contacted leavers who stay because of the contact.

    Returns:
        The totals of this policy, of contacting nobody and of contacting everybody.

    Examples:
        >>> totals = portfolio([0.5, 0.1], [True, False], value=100, cost=10, save_rate=0.5)
        >>> totals.policy.expected_saves, totals.policy.net_gain  # 0.25 * 100 - 10
        (0.25, 15.0)
        >>> round(totals.everybody.net_gain, 2)  # 0.3 * 100 - 20
        10.0
    """
    risks = as_chances(risk, "risk")
    chosen, size = as_flags(contacted, "contacted", len(risks)), len(risks)
    values, costs, rates = (
        as_numbers(np.full(size, given) if np.ndim(given) == 0 else given, name, size)
        for name, given in (("value", value), ("cost", cost), ("save_rate", save_rate))
    )

    if np.ndim(save_rate) == 0:  # One customer's own effect may exceed their estimated risk.
        within("save_rate", float(np.asarray(save_rate)), 0, 1)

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
    """Simulate how a campaign biases the churn rate in the next training set.

    Args:
        risk: The chosen customers' churn probabilities without a contact, shape (customers,).
        save_rate: The share of contacted leavers who stay because of the contact.
        holdout: The share of these customers who are not contacted, at least 0 and below 1.
        seed: The seed of the simulation.

    Returns:
        The churn rate with no contact, with everyone contacted, and in the holdout alone. The
        intervals cover 95% of 400 simulated campaigns.

    Examples:
        >>> rates = simulate_feedback([0.4] * 10_000, save_rate=0.25, holdout=0.1)
        >>> round(rates.without_holdout.value, 2), round(rates.with_holdout.value, 2)
        (0.3, 0.4)
    """
    risks = np.sort(as_chances(risk, "risk"))
    within("save_rate", save_rate, -np.inf, 1)
    within("holdout", holdout, 0, 1, "[)")
    random = np.random.default_rng(seed)
    bands = np.array_split(risks, _RISK_BANDS)
    sizes = np.tile([len(band) for band in bands], (_CAMPAIGNS, 1))
    means = np.array([band.sum() / max(len(band), 1) for band in bands])

    def observed_rate(counts: np.ndarray, rates: Floats) -> Estimate:
        campaign_rates = ratio(
            random.binomial(counts, rates.clip(0, 1)).sum(axis=1), counts.sum(axis=1)
        )
        mean = ratio(np.nansum(campaign_rates), np.isfinite(campaign_rates).sum())
        return estimate(np.append(mean, campaign_rates))

    untouched = float(ratio(risks.sum(), len(risks)))
    held = random.binomial(sizes, holdout)
    return Feedback(
        untouched, observed_rate(sizes, means * (1 - save_rate)), observed_rate(held, means)
    )
