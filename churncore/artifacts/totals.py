"""Forecast totals over all active customers: the expected leavers, and the value lost with them."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest
from churncore.config.section import unless_unset
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import from_now
from churncore.outcomes.schema import Stored
from churncore.parsing.units import DAYS_IN, days_in
from churncore.survival.curves import Curves, bucket_index, bucket_names
from churncore.survival.incidence import churn_by_cause

TOTALS_FILE = "outlook.json"
_MONTHS = 12
# No feature's key starts with an underscore, so these names cannot clash with a feature's.
_CHURN, _MONTH_COLUMN, _BUCKET = "_churn {:g}", "_month ", "_bucket"
_CUSTOMERS, _CAUSE = "_customers", "_churn {:g} {}"


class Totals(Stored):
    """Forecast sums over active customers. Adding the totals of all parts gives the table's."""

    model: str
    """The `Manifest.identity` of the model that made the forecast."""
    active: int
    """The number of active customers."""
    leavers: dict[str, float]
    """The expected number of leavers within each horizon."""
    buckets: dict[str, int]
    """The number of customers in each predicted bucket, by the bucket's name."""
    month: float
    """A month in the model's unit of time, or 1/12 of the last bucket edge if that is unknown."""
    leavers_by_month: list[float]
    """The expected number of leavers in each of the next 12 months."""
    value_by_month: list[float]
    """The expected value of each month's leavers. Empty if no customer value is given."""
    leavers_by_cause: dict[str, float] = unless_unset({})
    """As `leavers`, under keys such as `90_voluntary`, if the model has causes."""

    def __add__(self, other: Totals) -> Totals:
        sums: dict[str, object] = {"active": self.active + other.active}
        for name in ("leavers", "leavers_by_cause", "buckets"):
            mine, theirs = getattr(self, name), getattr(other, name)
            sums[name] = {key: mine[key] + theirs[key] for key in mine}
        for name in ("leavers_by_month", "value_by_month"):
            sums[name] = np.add(getattr(self, name), getattr(other, name)).tolist()
        return self.model_copy(update=sums)


def customer_risks(curves: Curves, active: Observations, manifest: Manifest) -> pa.RecordBatch:
    """Compute the per-customer figures that `totals_of` sums.

    Args:
        curves: One survival curve for each active customer.
        active: Those customers, in the same order.
        manifest: The model's manifest, for its horizons, buckets and threshold.

    Returns:
        A row for each customer, counted from now: the probability of churning within each horizon,
        the probability of churning in each of the next 12 months, and the predicted bucket's index.
    """
    churn, remaining = manifest.table.churn, from_now(curves, active, manifest)
    columns = {_CHURN.format(h): churn.churn_within(remaining, h) for h in manifest.horizons}
    if causes := manifest.table.causes:
        by_cause = churn_by_cause(remaining, manifest.horizons)
        for horizon, risks in zip(manifest.horizons, by_cause, strict=True):
            columns |= {_CAUSE.format(horizon, c): r for c, r in zip(causes, risks, strict=True)}
    ends = _month(manifest) * np.arange(_MONTHS + 1)
    steps = pairwise(churn.churn_by_step(remaining, active, ends))
    for month, (before, after) in enumerate(steps, 1):
        columns[f"{_MONTH_COLUMN}{month}"] = (after - before).astype(np.float32)
    logs = remaining.log_survival_at(manifest.buckets)
    columns[_CUSTOMERS] = active.weight
    return pa.record_batch(
        columns | {_BUCKET: bucket_index(logs, manifest.threshold).astype(np.int16)}
    )


def risk_columns(horizon: float, causes: list[str]) -> list[str]:
    """Name the columns of `customer_risks` that `risk_at` and `cause_risks_at` read."""
    return [_CHURN.format(horizon), *(_CAUSE.format(horizon, cause) for cause in causes)]


def risk_at(risks: pa.RecordBatch, horizon: float) -> Floats:
    """Return each customer's probability of churning within `horizon`, from `customer_risks`."""
    return np.asarray(risks[_CHURN.format(horizon)])


def cause_risks_at(risks: pa.RecordBatch, horizon: float, causes: list[str]) -> dict[str, Floats]:
    """Return the parts of `risk_at` that are due to each of the model's causes."""
    return {cause: np.asarray(risks[_CAUSE.format(horizon, cause)]) for cause in causes}


def totals_of(risks: pa.RecordBatch, manifest: Manifest, value: Floats | None = None) -> Totals:
    """Sum per-customer risks into `Totals`.

    Args:
        risks: The result of `customer_risks`.
        manifest: The model's manifest.
        value: What each customer is worth, shape (customers,). None leaves `value_by_month` empty.
    """
    months = [np.asarray(risks[n]) for n in risks.schema.names if n.startswith(_MONTH_COLUMN)]
    names = bucket_names(manifest.buckets)
    weight = np.asarray(risks[_CUSTOMERS], float)
    counts = np.bincount(np.asarray(risks[_BUCKET]), weight, len(names)).round().astype(int)
    return Totals(
        model=manifest.identity,
        active=round(weight.sum()),
        leavers={f"{h:g}": float(risk_at(risks, h) @ weight) for h in manifest.horizons},
        leavers_by_cause={
            f"{horizon:g}_{cause}": float(risk @ weight)
            for horizon in manifest.horizons
            for cause, risk in cause_risks_at(risks, horizon, manifest.table.causes).items()
        },
        buckets=dict(zip(names, counts.tolist(), strict=True)),
        month=_month(manifest),
        leavers_by_month=[float(month @ weight) for month in months],
        value_by_month=[] if value is None else [float(month @ value) for month in months],
    )


def _month(manifest: Manifest) -> float:
    days = days_in(manifest.table.columns.unit)
    return (
        DAYS_IN["month"] / days
        if days
        else min(manifest.buckets[-1], manifest.intervals[-1]) / _MONTHS
    )
