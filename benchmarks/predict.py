"""Batch prediction from Parquet to Parquet, beside pycox doing the same work with pandas."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import limits, pycox_job, table, timing
from churncast.jobs.predict import predict as predict_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncast.jobs.train import train as train_job
from churncore.config.request import Request
from churncore.survival.curves import bucket_names

TARGET = 3
SAME_NETWORK = {"members": 1, "hidden": [64, 64], "waves": 0, "ramps": 0}


def with_pycox(model: object, source: Path, output: Path) -> None:
    """The same columns as ours, from curves that are linear in log S between the cuts."""
    frame = pd.read_parquet(source)
    survival = model.predict_surv(pycox_job.features(frame))
    logs = np.log(np.hstack([np.ones((len(frame), 1), "float32"), survival]))
    rows, tenure = np.arange(len(frame)), frame["duration"].to_numpy()
    active = frame["event"].to_numpy() == 0

    def log_survival(times: np.ndarray, rows: np.ndarray) -> np.ndarray:
        cut = np.minimum(times // 30, len(table.INTERVALS) - 1).astype(int)
        before = logs[rows, cut]
        return before + (logs[rows, cut + 1] - before) * (times / 30 - cut)

    now = log_survival(tenure[active], rows[active])
    steps = np.arange(0, table.BUCKETS[-1] + 1, 30)
    onward = {h: np.exp(log_survival(tenure[active] + h, rows[active]) - now) for h in steps}
    names = bucket_names(table.BUCKETS)
    result = pd.DataFrame({"customer": frame["customer"], "tenure": tenure})
    for horizon in table.HORIZONS:
        result[f"survival_{horizon:g}"] = survival[:, table.INTERVALS.index(horizon)]
    for horizon in table.HORIZONS:
        result[f"churn_{horizon:g}"] = pd.Series(1 - onward[horizon], rows[active])
    area = np.trapezoid(list(onward.values()), steps, axis=0)
    result["expected_remaining"] = pd.Series(area, rows[active])
    codes = np.full(len(frame), -1)
    codes[active] = sum(onward[edge] > 0.5 for edge in table.BUCKETS)
    result["bucket_from_now"] = pd.Categorical.from_codes(codes, names)
    codes = sum(survival[:, table.INTERVALS.index(edge)] > 0.5 for edge in table.BUCKETS)
    result["bucket"] = pd.Categorical.from_codes(codes, names)
    result.to_parquet(output, index=False)


def main() -> None:
    """Run the benchmark, and fail if the target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    print(timing.machine())
    start_up = timing.import_seconds("churncast.jobs.predict, serving.batch.pipeline")
    print(f"start-up: {start_up:.1f} s, ", end="")
    print(f"peer {timing.import_seconds('pandas, pycox.models'):.1f} s")
    met = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = table.write(table.customers(rows), folder / "customers.parquet")
        sample = table.write(table.customers(20_000, seed=1), folder / "sample.parquet")
        peer = partial(with_pycox, pycox_job.network(), source, folder / "peer.parquet")
        single, ensemble = (
            limits.products(rows, [48, 64, 64, 24]),
            limits.products(rows, [176, 96, 48, 24], 8),
        )
        print(
            f"reading alone: {limits.reading(source):.2f} s; the products alone: {single:.2f} s, "
            f"ensemble {ensemble:.2f} s"
        )
        for title, trained_on, model, target in (
            ("64-64", sample, SAME_NETWORK, TARGET),
            ("default for this table", source, {}, 1),
            ("default for 20,000 rows", sample, {}, 1),
        ):
            config = table.config(trained_on, folder / title, model=model, training={"epochs": 2})
            preprocess_job(config)
            output = str(folder / "ours.parquet")
            ours = partial(predict_job, train_job(config), str(source), output, Request())
            met.append(timing.verdict(title, rows, *timing.medians(3, ours, peer), target))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
