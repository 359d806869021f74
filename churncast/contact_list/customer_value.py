"""The value of keeping a customer, where it is a margin over their expected lifetime."""

import numpy as np

from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest
from churncore.config import Decision, Lifetime
from churncore.errors import ChurncastError
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Schema
from churncore.parsing.units import days_in
from churncore.survival.curves import Curves
from churncore.survival.looking_ahead import look_ahead


def period_of(lifetime: Lifetime, schema: Schema) -> float:
    """The length of the period that the margin is earned in, in the model's unit of time.

    Raises:
        ChurncastError: The model predicts no lifetime, or the period is given by name and the
            model's unit is unknown.
    """
    if not schema.churn.has_lifetime:
        raise ChurncastError(
            "decision.value: a log's model gives the next transaction, and no lifetime. Use a "
            "product such as `recent_spend * 0.3`."
        )
    if not isinstance(lifetime.per, str):
        return lifetime.per
    if (unit := days_in(schema.columns.unit)) is None:
        raise ChurncastError(
            "decision.value.per: set data.durations.unit, or give `per` as a number."
        )
    return (days_in(lifetime.per) or 1) / unit


def value_meaning(decision: Decision, manifest: Manifest) -> str:
    """Describe how customer value is defined, in words that can follow "a gain in"."""
    product = " * ".join(f if isinstance(f, str) else f"{f:g}" for f in decision.worth)
    if not isinstance(lifetime := decision.value, Lifetime):
        return f"customer value ({product} for each customer)"
    unit = manifest.table.columns.unit or "units of time"
    period = lifetime.per if isinstance(lifetime.per, str) else f"{lifetime.per:g} {unit}"
    limit = lifetime.limit or manifest.intervals[-1]
    return f"lifetime value ({product} per {period}, discounted, over up to {limit:,.0f} {unit})"


def discounted_periods(
    curves: Curves, active: Observations, lifetime: Lifetime, manifest: Manifest
) -> Floats:
    """The expected discounted lifetime of customers who are kept through the horizon.

    Args:
        curves: One survival curve per customer.
        active: Those customers.
        lifetime: The config's margin period, discount rate and limit.
        manifest: The model's manifest, with the decision's horizon as its first.

    Returns:
        The lifetime from the horizon on, in margin periods, shape (customers,). Multiply it by the
        margin to get the value.
    """
    period, unit = period_of(lifetime, manifest.table), days_in(manifest.table.columns.unit)
    rate = np.log1p(lifetime.discount_rate) / (365.25 / unit if unit else period)
    ahead = look_ahead(curves, active.duration, manifest, -active.since_training)
    kept = ahead.kept_through(manifest.horizons[0])
    return kept.lifetime(lifetime.limit or manifest.intervals[-1], float(rate)) / period
