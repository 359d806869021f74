"""A yearly or monthly cycle of renewals, and how it continues a curve past the data."""

from functools import lru_cache
from itertools import chain

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.outcomes.schema import Stored
from churncore.survival.curves import Curves


class RenewalCycle(Stored):
    """Spikes of departures that recur at a fixed distance in tenure."""

    length: float
    """The time from one renewal to the next, in the model's unit."""
    spikes: list[tuple[float, float]]
    """The (lower, upper] edges of each renewal that the grid shows, in increasing order."""
    known_until: float
    """The grid's last edge before the first renewal that too few customers have reached."""
    cycles_ahead: int
    """How many further renewals get a spike of their own."""

    def continued(self, curves: Curves) -> Curves:
        """Return curves that repeat each customer's own renewals after `known_until`.

        A renewal's risk and the rate between renewals are the customer's means over the second half
        of the known range. After `cycles_ahead` more cycles, the renewals are spread evenly.
        """
        end, late = self.known_until, self._late_spikes
        start = min(end / 2, late[0][0])
        logs = curves.log_survival_at([start, end, *chain(*late)])
        at_start, at_end, before_spikes, after_spikes = logs[0], logs[1], logs[2::2], logs[3::2]
        in_spikes = (after_spikes - before_spikes).sum(axis=0)
        width = sum(last - first for first, last in late)
        slope = np.minimum((at_end - at_start - in_spikes) / (end - start - width), 0)
        renewal = np.minimum((in_spikes - slope * width) / len(late), 0)

        times, renewals = _knots_after(end, self.spikes[-1], self.length, self.cycles_ahead)
        known = curves.knots.searchsorted(end, "right")
        continued = np.empty((known + len(times), len(curves)), curves.logs.dtype)
        continued[:known] = curves.logs[:known]
        # Writing in place saves a large batch from several temporary matrices.
        ahead = np.multiply.outer(times - end, slope, out=continued[known:])
        ahead += np.multiply.outer(renewals, renewal, dtype=ahead.dtype)
        ahead += at_end
        return Curves(np.concatenate([curves.knots[:known], times]), continued)

    @property
    def _late_spikes(self) -> list[tuple[float, float]]:
        """The renewals in the second half of the known range, or else the last one."""
        start = min(self.known_until / 2, self.spikes[-1][0])
        return [(first, last) for first, last in self.spikes if last > start]


@lru_cache(maxsize=8)
def _knots_after(
    end: float, spike: tuple[float, float], length: float, cycles: int
) -> tuple[Floats, Ints]:
    """Repeat a spike for some cycles after `end`. Return the knots, and the renewals up to each."""
    lower, upper = spike
    shifts = np.round(np.arange(1, end / length + cycles) * length)
    shifts = shifts[upper + shifts > end][:cycles]
    # The knots are both edges of each coming renewal, and the end of one more whole cycle.
    times = np.append(np.add.outer(shifts, [lower, upper]), upper + shifts[-1] + length)
    renewals = np.append(np.arange(1, len(times)) // 2, len(shifts) + 1)
    return times[times > end], renewals[times > end]
