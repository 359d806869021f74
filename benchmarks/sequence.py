"""Whether a small sequence layer over the recent weeks adds to the features of events.

Both networks have the product's layers and loss, and are trained alike on a simulated business.
One also sees each table's weekly counts through a convolution or a GRU. They are scored on today's
customers, against the simulation's future.
"""

import keras
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.timing import seconds
from churncast.simulated_business import business
from churncast.simulation import AS_OF
from churncore.config import Columns, Settings
from churncore.io.frames import as_part
from churncore.outcomes.observations import Observations, concatenate
from preprocessor.in_memory import prepare
from trainer.layers import HazardHead, NumberEncoding
from trainer.models.loss import HazardLoss

TIMES = {"usage": "date", "tickets": "opened_at", "invoices": "invoice_date"}
CUSTOMERS, WEEKS, EDGES, SEEDS = 10_000, 16, [14, 30, 60, 90], 3
LAYERS = {
    "none": lambda: None,
    "convolution": lambda: keras.Sequential(
        [keras.layers.Conv1D(8, 3, 2, activation="relu"), keras.layers.Flatten()]
    ),
    "GRU": lambda: keras.layers.GRU(12, unroll=True),
}


def weekly_counts(snapshots: Observations, tables: dict[str, pd.DataFrame]) -> np.ndarray:
    """The root of each table's count in each recent week, shape (snapshots, weeks, tables)."""
    ids = pd.Index(tables["customers"].customer_id.astype(str))
    now = ids.get_indexer(
        snapshots.batch["id"].to_pandas()
    ) * 10_000 - snapshots.censor_time.astype(int)
    edges, series = now[:, None] - 7 * np.arange(WEEKS, -1, -1), []
    for name, time in TIMES.items():
        days = (tables[name][time].dt.normalize() - pd.Timestamp(AS_OF)).dt.days
        keys = np.sort(ids.get_indexer(tables[name].customer_id.astype(str)) * 10_000 + days)
        series.append(np.sqrt(np.diff(np.searchsorted(keys, edges, "right"))))
    return np.stack(series, axis=-1).astype("float32")


def network(numbers: np.ndarray, sequence: keras.layers.Layer | None) -> keras.Model:
    """A 64-64 network on the numbers, and on the sequence layer's output if there is one."""
    inputs = keras.Input(numbers.shape[1:]), keras.Input((WEEKS, len(TIMES)))
    hidden = NumberEncoding.from_data(numbers, pieces=1)(inputs[0])
    hidden = keras.layers.Concatenate()([hidden, sequence(inputs[1])]) if sequence else hidden
    for _ in range(2):
        dense = keras.layers.Dense(64, "relu", kernel_regularizer=keras.regularizers.L2(2e-4))
        hidden = keras.layers.Dropout(0.15)(dense(hidden))
    model = keras.Model(inputs, HazardHead([0.02] * len(EDGES))(hidden))
    model.compile(keras.optimizers.Adam(2e-3, use_ema=True), HazardLoss(), steps_per_execution=32)
    return model


def main() -> None:
    """Print each network's ROC-AUC at 30 and 90 days, as the mean over some seeds."""
    tables = next(business(CUSTOMERS, 1))
    frames = {name: table.to_pandas(date_as_object=False) for name, table in tables.items()}
    columns = Columns(
        id="customer_id",
        subscriptions={"start": "start_date", "end": "end_date"},
        events={name: {"time": time} for name, time in TIMES.items()},
    )
    everyone, events = (
        Settings(split={"validation": 0, "test": 0}),
        {n: [as_part(tables[n])] for n in TIMES},
    )
    summary, splits = prepare(as_part(tables["customers"]), columns, everyone, events=events)
    rows = concatenate(splits["train"])
    plain = pd.get_dummies(rows.batch.select(summary.table.keys("category")).to_pandas())
    numbers = np.hstack([rows.numbers(summary.table.keys("number")), plain], dtype="float32")
    weeks, today = weekly_counts(rows, frames), (rows.censor_time == 0) & ~rows.event
    ends = frames["future"].end_date.set_axis(frames["customers"].customer_id.astype(str))
    days = (ends[rows.where(today).batch["id"].to_pylist()] - pd.Timestamp(AS_OF)).dt.days
    for name, layer in LAYERS.items():
        scores = []
        for seed in range(SEEDS):
            keras.utils.set_random_seed(seed)
            model = network(numbers, layer())
            took = seconds(
                lambda m=model: m.fit((numbers, weeks), rows.labels(EDGES), 512, 8, verbose=0)
            )
            risk = np.logaddexp(0, model((numbers[today], weeks[today]))).cumsum(axis=1)
            scores.append(
                [*(roc_auc_score(days <= h, risk[:, EDGES.index(h)]) for h in (30, 90)), took]
            )
        soon, later, took = np.mean(scores, axis=0)
        print(f"{name}: ROC-AUC {soon:.4f} at 30 days and {later:.4f} at 90, in {took:.0f} s")


if __name__ == "__main__":
    main()
