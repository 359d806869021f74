"""How soon the default model reaches pycox's best validation likelihood on simulated data."""

import argparse
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
import torchtuples
from pycox.models import LogisticHazard

from benchmarks import peers, timing
from churncast import simulation
from churncore.config import Columns, Settings
from churncore.io.frames import as_part
from churncore.survival.labels import build_labels
from churncore.survival.metrics import negative_log_likelihoods
from preprocessor.in_memory import prepare
from trainer.data.dataset import from_observations
from trainer.loop.fit import Fit

TARGET = 2
PATIENCE = 3
COLUMNS = Columns(
    id="customer_id", durations={"duration": "duration", "event": "event", "unit": "days"}
)


def customers(rows: int) -> tuple[pd.DataFrame, list[float]]:
    """Subscribers and their default grid.

    pycox cannot count part of an interval, so the active are cut back to the last edge that they
    passed. Both models then have the same labels and the same likelihood.
    """
    table = pa.Table.from_batches(
        map(simulation.as_durations, simulation.subscribers(rows, seed=1))
    )
    frame = table.to_pandas().rename(columns={"tenure": "duration", "churned": "event"})
    grid = prepare(as_part(frame), COLUMNS, Settings())[0].intervals
    passed = np.append(0, grid)[np.searchsorted(grid, frame["duration"], "right")]
    frame["event"] &= frame["duration"] <= grid[-1]
    frame["duration"] = np.where(frame["event"], frame["duration"], passed)
    return frame[frame["duration"] > 0], grid


def pycox_losses(train: pd.DataFrame, validation: pd.DataFrame, grid: list[float]) -> list:
    """Seconds of training and the validation loss after each epoch, until it stops falling."""
    torch.manual_seed(0)
    encode = peers.encoder(train.drop(columns="customer_id"))
    x, held = encode(train), encode(validation)
    y = np.searchsorted(grid, train["duration"]), train["event"].to_numpy("float32")
    outcome = validation["duration"].to_numpy(), validation["event"].to_numpy()
    labels = build_labels(np.zeros(len(validation)), *outcome, grid)
    layers = torchtuples.practical.MLPVanilla(x.shape[1], [64, 64], len(grid), False, None)
    model = LogisticHazard(layers, torchtuples.optim.Adam(3e-3))
    results, spent = [], 0.0
    while len(results) <= np.argmin([loss for _, loss in results] or [0]) + PATIENCE:
        spent += timing.seconds(lambda: model.fit(x, y, batch_size=1024, verbose=False))
        logs = np.log(model.predict_surv(held).clip(1e-30))
        results.append((spent, negative_log_likelihoods(labels, logs).mean()))
    return results


def main() -> None:
    """Run the benchmark, and fail if the target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    frame, grid = customers(parser.parse_args().rows)
    print(timing.machine())

    settings = Settings(intervals=grid, split={"test": 0})
    summary, splits = prepare(as_part(frame), COLUMNS, settings)
    manifest = summary.manifest()
    data = [from_observations(splits[name], manifest) for name in ("train", "validation")]
    started = time.perf_counter()
    epochs = Fit(manifest, *data, settings).epochs()
    ours = [(time.perf_counter() - started, epoch.held_out_loss) for epoch in epochs]

    held_ids = pa.chunked_array(some.batch["id"] for some in splits["validation"]).to_pylist()
    held = frame["customer_id"].isin(held_ids)
    peer = pycox_losses(frame[~held], frame[held], grid)
    peer_seconds, peer_best = min(peer, key=lambda result: result[1])
    reached = next((seconds for seconds, loss in ours if loss <= peer_best), np.inf)
    print(f"pycox: best {peer_best:.4f} after {peer_seconds:.1f} s")
    print(f"churncast: that after {reached:.1f} s, with compiling and validation; ", end="")
    print(f"best {min(loss for _, loss in ours):.4f}, and stopped after {ours[-1][0]:.1f} s")
    print(f"{peer_seconds / reached:.1f}x sooner (target {TARGET}x)")
    sys.exit(bool(peer_seconds / reached < TARGET))


if __name__ == "__main__":
    main()
