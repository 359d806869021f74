"""Proposing a longer `grace` where renewals come a few days late."""

import numpy as np

from churncast.scaffold.guesses import Proposal
from churncore.arrays import Floats

_CHOICES = np.array([2, 3, 5, 7, 10, 14, 21, 31])
_LATER_DAYS = 90
_FEWEST_LATE, _TIMES_THE_USUAL_RATE, _MOST_OF_THE_CLUSTER = 20, 4, 0.99
_MANY_OF_THE_ENDS, _SOME_OF_THE_ENDS, _A_FEW_DAYS = 0.2, 0.05, 7


def propose_grace(gaps: Floats, customers: int) -> list[Proposal]:
    """Propose a grace period that covers a cluster of short gaps, if there is one.

    People who really left come back at a rate that changes slowly. Short gaps far in excess of that
    rate are late renewals. The proposal is applied if they are a large share of all ends, since the
    departures would otherwise be far too many.

    Args:
        gaps: The days from the end of a customer's service to the start of their next row.
        customers: The number of customers, each of whose last rows is an end with no gap.
    """
    gaps, longest = gaps[gaps > 1], _CHOICES[-1]
    usual_rate = ((gaps > longest) & (gaps <= longest + _LATER_DAYS)).sum() / _LATER_DAYS
    within = np.searchsorted(np.sort(gaps), _CHOICES, "right")
    excess = within - _TIMES_THE_USUAL_RATE * usual_rate * (_CHOICES - 1)
    if excess.max() < _FEWEST_LATE:
        return []
    choice = int(np.argmax(excess >= _MOST_OF_THE_CLUSTER * excess.max()))
    days, late = int(_CHOICES[choice]), float(within[choice])
    applied = late >= (_SOME_OF_THE_ENDS if days <= _A_FEW_DAYS else _MANY_OF_THE_ENDS) * (
        len(gaps) + customers
    )
    reason = (
        f"{late / len(gaps):.0%} of the gaps between a customer's rows last at most {days} days, "
        "and look like late renewals. With this setting, a gap that short is no departure."
    )
    return [Proposal("grace", days, reason, in_kind=True, applied=applied)]


def propose_missed_period(steps: Floats) -> list[Proposal]:
    """Propose a grace of one period if single periods are missed far more often than several.

    Args:
        steps: The days from each period in which a customer pays to the next such period.
    """
    missed = np.round(steps / np.median(steps)) - 1 if len(steps) else steps
    single, usual = (missed == 1).sum(), np.isin(missed, (2, 3, 4)).sum() / 3
    if single - _TIMES_THE_USUAL_RATE * usual < _FEWEST_LATE:
        return []
    reason = (
        f"{single / (missed > 0).sum():.0%} of the gaps last a single period, and look like late "
        "or missing payments. With this setting, such a gap is no departure."
    )
    return [Proposal("grace", 1, reason, in_kind=True)]
