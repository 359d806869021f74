"""`predict` and a small `run` as whole commands, beside lean pycox scripts.

FOLDER holds telco.csv.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import yaml

from benchmarks import commands, pycox_script, table, timing
from churncast.jobs.predict import predict
from churncast.jobs.preprocess import preprocess
from churncast.jobs.train import train
from churncore.config.request import Request

SAME_NETWORK = {"members": 1, "hidden": [64, 64], "waves": 0, "ramps": 0}
peer = partial(commands.python, "-m", "benchmarks.pycox_script")


def trained(source: Path, output: Path, **model: object) -> str:
    """The folder of a model with default settings. Two epochs give the same shape as more would."""
    config = table.config(source, output, model=model, training={"epochs": 2})
    preprocess(config)
    return train(config)


def scoring(folder: Path, large: int) -> list[bool]:
    """Each table is scored by the default model that training on it gives."""
    met, output = [], str(folder / "scores.parquet")
    for rows, target in ((5000, 3), (large, 2)):
        source = str(table.write(table.customers(rows), folder / f"{rows}.parquet"))
        ours = partial(
            commands.churncast, "predict", trained(source, folder / "out"), source, output
        )
        times = timing.medians(3, ours, partial(peer, "predict", source, output))
        met.append(timing.verdict(f"predict, {rows:,} rows", rows, *times, target))
        met.append(commands.check("GB", ours().gigabytes, 0.4 if rows < large else 2))
    single = trained(folder / "5000.parquet", folder / "single", **SAME_NETWORK)
    ours = partial(predict, single, source, output, Request())
    times = timing.medians(3, ours, partial(pycox_script.predict, source, output))
    return [*met, timing.verdict("one 64-64 network, beyond start-up", large, *times, 2)]


def small_run(telco: Path, folder: Path) -> bool:
    """`run` with its report, beside a script that only fits and predicts."""
    data = {"source": str(telco.resolve()), "id": "customerID"}
    data["durations"] = {"duration": "tenure", "event": "Churn", "unit": "months"}
    (config := folder / "telco.yaml").write_text(yaml.safe_dump({"data": data}))
    script = partial(peer, "fit", telco, folder / "curves.csv")
    ours, theirs = timing.medians(3, partial(commands.churncast, "run", config), script)
    print(f"Telco: churncast {ours:.1f} s, pycox {theirs:.1f} s")
    return commands.check("times as long", ours / theirs, 1.5)


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    arguments = parser.parse_args()
    print(timing.machine())
    with tempfile.TemporaryDirectory() as name:
        met = [
            *scoring(Path(name), arguments.rows),
            small_run(arguments.folder / "telco.csv", Path(name)),
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
