"""The `[survival | failure]` label arrays of the discrete-time survival likelihood."""

from collections.abc import Sequence

import numpy as np

from churncore.arrays import Bools, Floats


def build_labels(
    entry: Floats,
    duration: Floats,
    event: Bools,
    intervals: Sequence[float],
    left_at: Floats | None = None,
) -> Floats:
    """Encode survival outcomes as labels on a grid of intervals (lower, upper].

    A duration of 0 belongs to the first interval. Times are compared as float32, which is how
    records store them.

    Args:
        entry: The time from which each customer was observed, shape (customers,).
        duration: The time of each customer's event or censoring, shape (customers,).
        event: Whether the event was observed, shape (customers,).
        intervals: The upper edges of the n intervals.
        left_at: Where a spell takes several rows: the time of its event, or NaN. None of its rows
            then survives any of that interval, just as a single row would not.

    Returns:
        A float32 matrix, shape (customers, 2 * n). The first n columns hold the share of each
        interval that the customer was seen to survive, which is 0 for the interval of their event.
        The last n are 1 for the interval of the event, and 0 elsewhere.
    """
    upper = np.asarray(intervals, np.float32)
    until, count = duration.astype(np.float32), len(upper)
    labels = _survived_until(until, upper)
    if entry.any():
        labels -= _survived_until(np.minimum(entry.astype(np.float32), until), upper)
    leavers = np.flatnonzero(event & (until <= upper[-1]))
    last = np.searchsorted(upper, until[leavers])
    labels[leavers, last] = 0
    labels[leavers, count + last] = 1
    if left_at is not None:
        leavers = np.flatnonzero(left_at.astype(np.float32) <= upper[-1])
        labels[leavers, np.searchsorted(upper, left_at[leavers].astype(np.float32))] = 0
    return labels


def _survived_until(times: Floats, upper: Floats) -> Floats:
    """Return the labels of customers who were followed from 0 to `times`, and did not leave."""
    count, edges = len(upper), np.append(np.float32(0), upper)
    last = np.searchsorted(upper[:-1], times)
    # Copying whole rows is several times as quick as computing each cell.
    labels: Floats = np.tri(count, 2 * count, -1, np.float32).take(last, axis=0)
    share = (times - edges[last]) / np.diff(edges)[last]
    labels.put(np.arange(len(times)) * 2 * count + last, share.clip(0, 1))
    return labels
