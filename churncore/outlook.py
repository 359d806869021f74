"""What is expected of all active customers together."""

import numpy as np

from churncore.arrays import Floats
from churncore.curves import Curves, bucket_index, bucket_names
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.outcomes import days_in
from churncore.readout import churn_within, from_now
from churncore.schema import Stored
from churncore.transactions.snapshots import RECENCY

OUTLOOK = "outlook.json"
_MONTHS, _MONTH = 12, 30.4375


class Outlook(Stored):
    """Sums over active customers. Those of an input's parts add up."""

    model: str
    """The identity of the model."""
    active: int
    leavers: dict[str, float]
    """By horizon."""
    buckets: dict[str, int]
    month: float
    """The length of a month, or of a twelfth of the last bucket edge where the unit is unknown."""
    leavers_by_month: list[float]
    value_by_month: list[float]
    """The worth of those leavers. It is empty where no worth is given."""

    def __add__(self, other: "Outlook") -> "Outlook":
        sums: dict[str, object] = {"active": self.active + other.active}
        for name in ("leavers", "buckets"):
            mine, theirs = getattr(self, name), getattr(other, name)
            sums[name] = {key: mine[key] + theirs[key] for key in mine}
        for name in ("leavers_by_month", "value_by_month"):
            sums[name] = np.add(getattr(self, name), getattr(other, name)).tolist()
        return self.model_copy(update=sums)


def outlook_of(
    curves: Curves, active: Observations, manifest: Manifest, value: Floats | None = None
) -> Outlook:
    """The outlook of active customers, given their curves."""
    schema, remaining = manifest.table, from_now(curves, active)
    days = days_in(schema.columns.outcome.unit)
    month = _MONTH / days if days else manifest.buckets[-1] / _MONTHS
    ends = month * np.arange(_MONTHS + 1)
    if schema.log:
        # A customer counts in the month in which their present silence reaches the window. Those
        # who buy again first, and then stop, would need a model of more than the next transaction.
        wait = schema.windows[0] - active.column(RECENCY)
        lost = np.where(wait > 0, np.exp(remaining.log_survival(wait.clip(0).astype(float))), 0)
        gone = (lost * (wait <= end) for end in ends[ends < schema.windows[0] + month])
    else:
        gone = (remaining.churn(end) for end in ends)
    worth = np.zeros(len(active)) if value is None else value
    leavers, values = np.diff([(some.sum(), (some * worth).sum()) for some in gone], axis=0).T
    names = bucket_names(manifest.buckets)
    indices = bucket_index(
        [remaining.log_survival(e) for e in manifest.buckets], manifest.threshold
    )
    return Outlook(
        model=manifest.identity,
        active=len(active),
        leavers={f"{h:g}": churn_within(remaining, h, schema).sum() for h in manifest.horizons},
        buckets=dict(zip(names, np.bincount(indices, minlength=len(names)).tolist(), strict=True)),
        month=month,
        leavers_by_month=leavers.tolist(),
        value_by_month=[] if value is None else values.tolist(),
    )
