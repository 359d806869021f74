"""A yearly or monthly cycle of renewals, and how it continues a curve past the data."""

import numpy as np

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
        end, (lower, upper) = self.known_until, self.spikes[-1]
        start = min(end / 2, lower)
        late = [(first, last) for first, last in self.spikes if last > start]
        start = min(start, late[0][0])
        in_spikes = sum(curves.log_survival(b) - curves.log_survival(a) for a, b in late)
        width = sum(last - first for first, last in late)
        between = curves.log_survival(end) - curves.log_survival(start) - in_spikes
        slope = np.minimum(between / (end - start - width), 0)
        renewal = (in_spikes - slope * width) / len(late)

        shifts = np.round(np.arange(1, end / self.length + self.cycles_ahead) * self.length)
        shifts = shifts[upper + shifts > end][: self.cycles_ahead]
        # The knots are both edges of each coming renewal, and the end of one more whole cycle.
        times = np.append(np.add.outer(shifts, [lower, upper]), upper + shifts[-1] + self.length)
        renewals = np.append(np.arange(1, len(times)) // 2, len(shifts) + 1)
        times, renewals = times[times > end], renewals[times > end]

        known = curves.knots <= end
        logs = np.outer(times - end, slope) + np.outer(renewals, np.minimum(renewal, 0))
        logs = (logs + curves.log_survival(end)).astype(curves.logs.dtype)
        return Curves(np.append(curves.knots[known], times), np.vstack([curves.logs[known], logs]))
