"""From durations, some of them cut short, to a yes or no at one horizon."""

import numpy as np
from numpy.typing import ArrayLike

from churncore.arrays import Bools, Floats, ratio
from churncore.errors import ChurncastError
from churncore.kaplan_meier import StepCurve, censoring_curve
from churncore.metrics import as_numbers, as_outcomes


def within_horizon(
    duration: ArrayLike, event: ArrayLike, horizon: float, censor_time: ArrayLike | None = None
) -> tuple[Bools, Floats]:
    """The `outcome` and `weight` that the other functions take, for leaving within a horizon.

    Where every `censor_time` is known, those whose horizon has passed weigh 1 and the others 0.
    Otherwise those who were lost sight of weigh 0, and the rest stand in for them.
    """
    durations, events, _ = as_outcomes(duration, event, None)
    seen = durations if censor_time is None else as_numbers(censor_time, "censor_time", len(events))
    if not 0 < horizon <= (longest := seen.max(initial=0)):
        raise ChurncastError(
            f"horizon is {horizon:g}. It must be above 0 and at most {longest:g}, where the data "
            "ends."
        )
    if censor_time is None:
        return followed(
            durations, events, np.zeros(len(events)), horizon, censoring_curve(durations, events)
        )
    return events & (durations <= horizon), (seen >= horizon).astype(float)


def followed(
    duration: Floats, event: Bools, since: Floats, horizon: float, observed: StepCurve
) -> tuple[Bools, Floats]:
    """The same from a later time on, for those still there, given the censoring curve."""
    left = event & (duration <= since + horizon)
    known = left | (duration >= since + horizon)
    still = observed.before(np.minimum(duration, since + horizon))
    return left, np.nan_to_num(ratio(known * np.where(since > 0, observed(since), 1), still))
