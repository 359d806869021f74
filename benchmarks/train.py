"""Training speed, beside pycox's LogisticHazard with the same 64-64 network and batch of 1024."""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import limits, pycox_job, pycox_script, table, timing
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncore.config import Learning
from trainer.loop.distributed import Cluster
from trainer.loop.fit import Fit
from trainer.train import choose_threads, read_splits

TARGET = 5
EPOCHS = 5
NETWORK = {"members": 1, "hidden": [64, 64], "waves": 0, "dropout": 0}
TRAINING = {"batch_size": 1024, "epochs": EPOCHS + 1, "early_stopping": False}


def main() -> None:
    """Run the benchmark, and fail if the target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    print(timing.machine())
    print(f"start-up: {timing.import_seconds('trainer.train'):.1f} s, ", end="")
    print(f"peer {timing.import_seconds('pandas, pycox.models'):.1f} s")

    customers = table.customers(rows)
    with tempfile.TemporaryDirectory() as name:
        source = table.write(customers, Path(name, "customers.parquet"))
        summary = preprocess_job(
            table.config(source, Path(name), split={"validation": 0, "test": 0})
        )
        choose_threads(summary, Learning(model=NETWORK, training=TRAINING))
        started = time.perf_counter()
        splits = read_splits(f"{name}/data", summary, Cluster())
        print(f"reading the records, once: {time.perf_counter() - started:.1f} s")

    print(f"the products alone: {limits.products(rows, [48, 64, 64, 24], training=True):.2f} s")
    frame = customers.to_pandas()
    data = pycox_script.features(frame), pycox_job.targets(frame)
    peer = partial(pycox_script.network().fit, *data, batch_size=1024, epochs=1, verbose=False)
    peer()
    met = []
    for title, ramps, target in (("same inputs", 0, TARGET), ("with default ramps", None, None)):
        learning = Learning(model=NETWORK | {"ramps": ramps}, training=TRAINING)
        ours = partial(next, Fit(summary.manifest(), *splits, learning).epochs())
        print(f"first epoch, with compiling: {timing.seconds(ours):.1f} s")
        met.append(
            timing.verdict(f"an epoch, {title}", rows, *timing.medians(EPOCHS, ours, peer), target)
        )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
