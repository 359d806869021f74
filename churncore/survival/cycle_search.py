"""Finding a yearly or monthly cycle of renewals in the training outcomes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from churncore.outcomes.observations import Observations
from churncore.parsing.units import DAYS_IN, days_in
from churncore.survival.kaplan_meier import at_risk, kaplan_meier
from churncore.survival.renewal_cycle import RenewalCycle

_SLACK_DAYS = 5  # Leap years, short months and grace periods move a renewal by a few days.
_FEWEST_IN_A_SPIKE, _FEWEST_EXPECTED = 10, 20
_MOST_OVERRULED = 0.25
_TIMES_THE_USUAL, _MIN_Z_SCORE = 2, 4


class _Kind(NamedTuple):
    """A cycle to look for. Times are in days."""

    length: float
    compared_with: tuple[float, ...]
    """How long before a renewal the ordinary days lie that it must stand out from."""
    fewest_spikes: int
    cycles_ahead: int


_MONTH = DAYS_IN["month"]
# A yearly renewal must stand out from the monthly ones before it. One spike after a year is
# evidence enough, whereas one after a month may be the end of a trial.
_KINDS = (
    _Kind(DAYS_IN["year"], (2 * _MONTH, 3 * _MONTH, 4 * _MONTH), fewest_spikes=1, cycles_ahead=4),
    _Kind(_MONTH, (_MONTH / 2,), fewest_spikes=3, cycles_ahead=13),
)


def find_cycle(rows: Observations, intervals: Sequence[float], unit: str) -> RenewalCycle | None:
    """Find a cycle of spikes that lasts for as long as enough customers were observed.

    Args:
        rows: A sample of the training outcomes.
        intervals: The upper edges of the model's grid.
        unit: The unit of the durations, such as "days".

    Returns:
        The yearly cycle, or else the monthly one, or None if there is neither.
    """
    if not (days := days_in(unit)):
        return None
    # A renewal cannot stand out from the days around it if one unit of time covers them all.
    kinds = (kind for kind in _KINDS if min(kind.compared_with) >= days)
    return next(filter(None, (_cycle(kind, rows, intervals, days) for kind in kinds)), None)


def _cycle(
    kind: _Kind, rows: Observations, intervals: Sequence[float], days: float
) -> RenewalCycle | None:
    """Follow one kind of cycle from renewal to renewal, until too few customers reach the next."""
    length, slack = kind.length / days, max(_SLACK_DAYS / days, 1)
    staying, stays = kaplan_meier(rows.duration, rows.event, rows.entry), rows.duration[rows.event]
    renewals = length * np.arange(1, intervals[-1] / length + 2)
    reaching = at_risk(renewals, rows.duration, rows.entry)

    def hazard(middle: float) -> float:
        """Return the share of the customers who leave within `slack` of a tenure."""
        before, after = staying(np.array([middle - slack, middle + slack]))
        return float(1 - after / before) if before else 0.0

    def leaving(lower: float, upper: float) -> int:
        return int(np.count_nonzero((stays > lower) & (stays <= upper)))

    def spike_at(renewal: float) -> tuple[float, float] | None:
        """Return the edges of the grid's intervals in which a renewal stands out, if it does."""
        first, last = renewal - slack, renewal + slack
        leavers, share = leaving(first, last), hazard(renewal)
        if leavers < _FEWEST_IN_A_SPIKE or not share:
            return None
        usual = leavers / share * np.mean([hazard(renewal - d / days) for d in kind.compared_with])
        if leavers < max(_TIMES_THE_USUAL * usual, usual + _MIN_Z_SCORE * np.sqrt(usual)):
            return None
        least_rate = _TIMES_THE_USUAL * usual / (last - first)
        inside = [(a, b) for a, b in pairwise(intervals) if first <= a and b <= last]
        raised = [(a, b) for a, b in inside if leaving(a, b) > least_rate * (b - a)]
        return (raised[0][0], raised[-1][1]) if raised else None

    spikes: list[tuple[float, float]] = []
    for renewal, customers in zip(renewals, reaching, strict=True):
        spike = spike_at(renewal)
        if spike is None and len(spikes) >= kind.fewest_spikes:
            end = max(edge for edge in intervals if edge <= renewal - slack)
            is_thin = customers * hazard(renewal - length) < _FEWEST_EXPECTED
            # A small table may be thin at every renewal, and yet say much about later tenures.
            is_thin &= leaving(end, np.inf) <= _MOST_OVERRULED * leaving(end / 2, end)
            if is_thin or renewal - slack >= intervals[-1]:
                return RenewalCycle(
                    length=length, spikes=spikes, known_until=end, cycles_ahead=kind.cycles_ahead
                )
        spikes = [*spikes, spike] if spike else []
    return None
