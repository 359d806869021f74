"""From a network's curves to those that look ahead. Every risk "from now" is read off these."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest
from churncore.survival.curves import Curves, Remaining


def look_ahead(
    curves: Curves,
    tenure: Floats,
    manifest: Manifest,
    ago: Floats | float = 0,
    scheduled_end: Floats | None = None,
    known_ahead: Sequence[float] = (),
) -> Remaining:
    """Condition each curve on its customer's tenure, at the calendar level forecast from then on.

    Any cycle of renewals is carried past the tenures that the training data showed.

    Args:
        curves: The network's curve for each customer, from `Curves.on_grid`.
        tenure: How far along the curve each customer is, shape (customers,).
        manifest: The model's manifest.
        ago: The moment from which to look, as in `CalendarLevel.known_at`. The default is today.
        scheduled_end: As in `Remaining.after`.
        known_ahead: As in `Remaining.after`.
    """
    calendar, level, causes = manifest.calendar, None, curves.causes
    if calendar and calendar.has_moved:
        steps = np.diff(curves.logs[:-1], axis=0)
        steps *= np.array(calendar.interval_factors, steps.dtype)[:, None]
        curves = Curves.on_grid(manifest.intervals, np.cumsum(steps, axis=0))
        level = calendar.known_at(ago)
    if manifest.renewals:
        curves = manifest.renewals.continued(curves)
    return Remaining.after(
        replace(curves, causes=causes), tenure, scheduled_end, known_ahead, level
    )
