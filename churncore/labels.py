"""The `[survival | failure]` arrays of the discrete-time likelihood."""

from collections.abc import Sequence

import numpy as np

from churncore.arrays import Bools, Floats


def build_labels(
    entry: Floats, duration: Floats, event: Bools, intervals: Sequence[float]
) -> Floats:
    """For n intervals (lower, upper], n shares survived and then n flags for the one left in.

    A duration of 0 belongs to the first interval. An interval that was observed only in part counts
    by its share. Times are compared as float32, which is how records hold them.
    """
    upper = np.asarray(intervals, np.float32)
    lower = np.concatenate([np.zeros(1, np.float32), upper[:-1]])
    until = duration.astype(np.float32)
    count = len(upper)

    survival = np.minimum(until[:, None], upper)
    survival -= np.maximum(entry.astype(np.float32)[:, None], lower) if entry.any() else lower
    survival /= upper - lower
    labels = np.zeros((len(until), 2 * count), np.float32)
    np.maximum(survival, 0, out=labels[:, :count])

    leavers = np.flatnonzero(event & (until <= upper[-1]))
    last = np.searchsorted(upper, until[leavers])
    labels[leavers, last] = 0
    labels[leavers, count + last] = 1
    return labels
