"""The speed benchmarks' outcomes as pycox's labels."""

import numpy as np
import pandas as pd

from benchmarks import table

CUTS = np.array([0, *table.INTERVALS])


def targets(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each row's last interval, and whether it left in it. A part counts if it is over half."""
    duration, left = frame["duration"].to_numpy(), frame["event"].to_numpy() == 1
    last = np.searchsorted(CUTS[1:], np.where(left, duration, duration - 15))
    left &= last < len(table.INTERVALS)
    last = np.where(left, last, np.round(duration / 30) - 1).clip(0, len(table.INTERVALS) - 1)
    return last.astype("int64"), left.astype("float32")
