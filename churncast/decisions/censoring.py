"""Turning right-censored durations into binary outcomes and weights at one horizon."""

from numpy.typing import ArrayLike

from churncore.arrays import Bools, Floats
from churncore.errors import ChurncastError
from churncore.survival.censoring import CensoringWeights
from churncore.survival.metrics import as_numbers, as_outcomes


def within_horizon(
    duration: ArrayLike, event: ArrayLike, horizon: float, censor_time: ArrayLike | None = None
) -> tuple[Bools, Floats]:
    """Label who left within a horizon, and weight the labels to correct for censoring.

    With `censor_time`, customers who could be followed for the whole horizon weigh 1 and the others
    0. Without it, customers censored before the horizon weigh 0, and the rest stand in for them
    through inverse-probability-of-censoring weights.

    Args:
        duration: Time from each customer's start to churn or censoring, shape (customers,).
        event: 1 or true where the duration ended in churn, shape (customers,).
        horizon: The time from the start within which churn counts, in the unit of `duration`.
        censor_time: How long each customer could have been followed, whether or not they left.

    Returns:
        The `outcome` and `weight` that the other functions take, each of shape (customers,).

    Raises:
        ChurncastError: The horizon is not above 0, or lies beyond the longest follow-up.

    Examples:
        The first customer is censored early, so the other two weigh 3 / 2 each.

        >>> outcome, weight = within_horizon([10, 20, 50], [0, 1, 0], horizon=30)
        >>> outcome.tolist(), weight.round(2).tolist()
        ([False, True, False], [0.0, 1.5, 1.5])
    """
    durations, events, _ = as_outcomes(duration, event, None)
    seen = durations if censor_time is None else as_numbers(censor_time, "censor_time", len(events))
    if not 0 < horizon <= (longest := seen.max(initial=0)):
        raise ChurncastError(
            f"horizon is {horizon:g}. It must be above 0 and at most {longest:g}, where the data "
            "ends."
        )
    if censor_time is None:
        return CensoringWeights(durations, events).between(0, horizon)
    return events & (durations <= horizon), (seen >= horizon).astype(float)
