"""What is known ahead at a snapshot: the customer's tenure, and when their plan may renew."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from churncore.arrays import Floats
from churncore.parsing.units import months_after

if TYPE_CHECKING:
    from churncore.outcomes.schema import Schema

TENURE_FEATURE, ON_THE_ROW = "tenure at the snapshot", "time on the current row"
RENEWAL = "time to {} renewal"
CYCLES_IN_MONTHS = {"monthly": 1, "yearly": 12}
# A pause or a plan change may or may not move the renewal date, so both are offered.
_OF_THE_ROW = " of the current row"
TENURE_FEATURES = (
    TENURE_FEATURE,
    ON_THE_ROW,
    *(RENEWAL.format(name) + suffix for suffix in ("", _OF_THE_ROW) for name in CYCLES_IN_MONTHS),
)


def renewal_cycles(schema: Schema) -> dict[str, float]:
    """Map the key of each feature that counts down to a renewal to the length of its cycle."""
    cycles = schema.snapshots.cycles if schema.snapshots else {}
    lengths = {
        RENEWAL.format(n) + suffix: cycles[n] for suffix in ("", _OF_THE_ROW) for n in cycles
    }
    return {f.key: lengths[f.name] for f in schema.features if f.name in lengths}


def tenure_feature_names(cycles: Mapping[str, float]) -> list[str]:
    """List the names that `tenure_features` gives."""
    return list(tenure_features(np.zeros(0), np.zeros(0), np.zeros(0), cycles, are_dates=False))


def tenure_features(
    time: Floats, start: Floats, row_start: Floats, cycles: Mapping[str, float], are_dates: bool
) -> dict[str, Floats]:
    """Compute the features of snapshots that need no events.

    Args:
        time: Each snapshot's time.
        start: When its customer's spell started.
        row_start: When the row that is in force started.
        cycles: The lengths of the billing cycles, by name.
        are_dates: Whether times are days since 1970, so that renewals follow the calendar.
    """
    features: dict[str, Floats] = {TENURE_FEATURE: time - start, ON_THE_ROW: time - row_start}
    for suffix, anchor in (("", start), (_OF_THE_ROW, row_start)):
        for name, length in cycles.items():
            if are_dates:
                wait = _next_anniversary(time, anchor, CYCLES_IN_MONTHS[name]) - time
            else:
                wait = length - (time - anchor) % length
            features[RENEWAL.format(name) + suffix] = wait
    return features


def _next_anniversary(day: Floats, anchor: Floats, months: int) -> Floats:
    """Return the first day after `day` that is a multiple of so many months after `anchor`."""
    today, first = (days.astype(int).astype("datetime64[D]") for days in (day, anchor))
    passed = (today.astype("datetime64[M]") - first.astype("datetime64[M]")).astype(int) // months

    def anniversary(number: np.ndarray) -> Floats:
        return months_after(first, number * months).astype(int).astype(float)

    earlier = anniversary(passed)
    return np.where(earlier > day, earlier, anniversary(passed + 1))
