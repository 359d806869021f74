"""The leanest pycox scripts that a capable user would write. They import nothing of churncast's.

`python -m benchmarks.pycox_script predict INPUT OUTPUT` scores the benchmarks' table with a 64-64
network, and `fit TELCO OUTPUT` trains one on Telco and scores it.
"""

import sys

import numpy as np
import pandas as pd
import torchtuples
from pycox.models import LogisticHazard

NUMBERS = [f"number_{index}" for index in range(16)]
CATEGORIES = {"plan": 3, "channel": 5, "device": 8, "region": 16}
STEP, INTERVALS = 30, 24


def features(frame: pd.DataFrame) -> np.ndarray:
    """Numbers, which are already standard, and one-hot categories."""
    blocks = [frame[NUMBERS].to_numpy("float32")]
    for name, count in CATEGORIES.items():
        codes = pd.Categorical(frame[name], [f"{name}_{code}" for code in range(count)]).codes
        blocks.append(np.eye(count, dtype="float32")[codes])
    return np.hstack(blocks)


def network(
    inputs: int = 48, intervals: int = INTERVALS, learning_rate: float = 1e-3
) -> LogisticHazard:
    """A plain 64-64 network. Batch normalisation and dropout would only slow it down."""
    layers = torchtuples.practical.MLPVanilla(inputs, [64, 64], intervals, False, None)
    return LogisticHazard(layers, torchtuples.optim.Adam(learning_rate))


def predict(source: str, output: str) -> None:
    """Write five columns: the id, and survival and churn at 30 and 90 days."""
    frame = pd.read_parquet(source)
    survival = network().predict_surv(features(frame))
    rows, now = np.arange(len(frame)), (frame["duration"].to_numpy() // STEP).clip(0, INTERVALS - 4)
    result = frame[["customer"]].copy()
    for steps in (1, 3):
        result[f"survival_{STEP * steps}"] = survival[:, steps - 1]
        result[f"churn_{STEP * steps}"] = 1 - survival[rows, now + steps] / survival[rows, now]
    result.to_parquet(output, index=False)


def fit(source: str, output: str) -> None:
    """Train with early stopping on a fifth of the rows, and write everyone's curve."""
    frame = pd.read_csv(source, index_col="customerID").drop(columns="TotalCharges")
    grid = LogisticHazard.label_transform(INTERVALS)
    y = grid.fit_transform(
        frame.pop("tenure").to_numpy(float), (frame.pop("Churn") == "Yes").to_numpy()
    )
    x = pd.get_dummies(frame).to_numpy("float32")
    x, held = (x - x.mean(axis=0)) / x.std(axis=0), np.arange(len(x)) % 5 == 0
    model = network(x.shape[1], learning_rate=0.01)
    stop, validation = torchtuples.callbacks.EarlyStopping(), (x[held], tuple(a[held] for a in y))
    model.fit(x[~held], tuple(a[~held] for a in y), 256, 200, [stop], False, val_data=validation)
    pd.DataFrame(model.predict_surv(x), frame.index).to_csv(output)


if __name__ == "__main__":
    {"predict": predict, "fit": fit}[sys.argv[1]](*sys.argv[2:])
