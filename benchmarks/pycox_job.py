"""The speed benchmarks' job as a pycox user writes it, with pandas around a 64-64 network."""

import numpy as np
import pandas as pd
import torchtuples
from pycox.models import LogisticHazard

from benchmarks import table

CUTS = np.array([0, *table.INTERVALS])


def features(frame: pd.DataFrame) -> np.ndarray:
    """Numbers, which are already standard, and one-hot categories."""
    blocks = [frame[table.NUMBERS].to_numpy("float32")]
    for name, count in table.CATEGORIES.items():
        codes = pd.Categorical(frame[name], [f"{name}_{code}" for code in range(count)]).codes
        blocks.append(np.eye(count, dtype="float32")[codes])
    return np.hstack(blocks)


def targets(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each row's last interval, and whether it left in it. A part counts if it is over half."""
    duration, left = frame["duration"].to_numpy(), frame["event"].to_numpy() == 1
    last = np.searchsorted(CUTS[1:], np.where(left, duration, duration - 15))
    left &= last < len(table.INTERVALS)
    last = np.where(left, last, np.round(duration / 30) - 1).clip(0, len(table.INTERVALS) - 1)
    return last.astype("int64"), left.astype("float32")


def network(learning_rate: float = 1e-3) -> LogisticHazard:
    """A plain 64-64 network. Batch normalisation and dropout would only slow it down."""
    inputs = len(table.NUMBERS) + sum(table.CATEGORIES.values())
    layers = torchtuples.practical.MLPVanilla(inputs, [64, 64], len(table.INTERVALS), False, None)
    return LogisticHazard(layers, torchtuples.optim.Adam(learning_rate))
