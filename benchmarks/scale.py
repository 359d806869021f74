"""Each stage under defaults, from CSV, at 1M and at 10M rows; and large logs."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from lifelines.utils import concordance_index

from benchmarks import log_peers, timing
from benchmarks.commands import Usage, check, churncast, python
from benchmarks.features import DECISION
from churncast import metrics
from churncore.config import Columns, Settings
from churncore.execution.flow import Flow
from churncore.io import frames
from churncore.io.tables.writing import write_table
from preprocessor.profiling.scan import PreprocessingJob
from preprocessor.transaction_log import snapshot_table

GIGABYTES = {"preprocess": 2, "train": 4, "predict": 2, "decide": 2, "monitor": 2, "compare": 2}
LOG = """\
data:
  source: log.csv
  id: customer
  transactions: {time: date, amount: amount, window: 240, step: 30}
"""


def stages(name: str) -> dict[str, Usage]:
    """The stages on one shape. The test split is a tenth, so that 10M rows give it 1M."""
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        python("-m", "benchmarks.shapes", name, folder)
        config = folder / "config.yaml", "--set", "split.test=0.1"
        found = {stage: churncast(stage, *config) for stage in ("preprocess", "train", "evaluate")}
        found["predict"] = churncast("predict", folder / "out", folder / "source", folder / "p.csv")
        model, source = folder / "out", folder / "source"
        found["decide"] = churncast("decide", *config, "--set", DECISION)
        found["monitor"] = churncast("monitor", model, source)
        found["compare"] = churncast("compare", model, model, source)
        print(f"{name}: report.html has {(folder / 'out/report.html').stat().st_size / 1e6:.2f} MB")
    for stage, usage in found.items():
        print(f"{name}, {stage}: {usage}, {usage.cores:.1f} cores busy", flush=True)
    return found


def tables() -> list[bool]:
    """The targets for tables."""
    small, large = stages("1M"), stages("10M")
    random = np.random.default_rng(0)
    outcomes = random.integers(1000, size=1_000_000), random.random(1_000_000) < 0.5
    risk = random.normal(size=1_000_000)
    ours = timing.seconds(lambda: metrics.concordance(*outcomes, risk))
    peer = timing.seconds(lambda: concordance_index(outcomes[0], -risk, outcomes[1]))
    return [
        *(check(f"{s}, 10M over 1M", large[s].seconds / small[s].seconds, 11) for s in large),
        *(check(f"{s}, GB at 10M", large[s].gigabytes, most) for s, most in GIGABYTES.items()),
        check("seconds to evaluate and report on 1M test rows", large["evaluate"].seconds, 20),
        timing.verdict("concordance", len(risk), ours, peer, 10),
    ]


def merchants(first: int, count: int = 14_000, rows: int = 1_500_000) -> pa.RecordBatch:
    """Two years of transactions, most of them by a few merchants."""
    random = np.random.default_rng(first)
    start = random.integers(700, size=count)
    life = np.minimum(random.exponential(400, count) + 1, 730 - start)
    weights = life * random.lognormal(0, 1.5, count)
    who = random.choice(count, rows, p=weights / weights.sum())
    days = (19_000 + start[who] + life[who] * random.random(rows)).astype(np.int32)
    amount = random.lognormal(4, 1, rows).round(2)
    return pa.record_batch(
        {"customer": first + who, "date": pa.array(days, pa.date32()), "amount": amount}
    )


def logs() -> list[bool]:
    """The targets for logs."""
    runs = []
    for copies in (1, 20):
        with tempfile.TemporaryDirectory() as folder:
            batches = (merchants(14_000 * copy) for copy in range(copies))
            write_table(f"{folder}/log.csv", merchants(0, 2, 1).schema, batches)
            Path(folder, "log.yaml").write_text(LOG)
            runs.append(churncast("run", Path(folder, "log.yaml")))
            print(f"run on {1.5 * copies:g}M transactions: {runs[-1]}", flush=True)

    log = pa.table(merchants(0))
    columns = Columns(
        id="customer", transactions={"time": "date", "amount": "amount", "window": 240, "step": 30}
    )
    job, taken = PreprocessingJob.of([frames.as_part(log)], columns, Settings()), []
    ours = timing.seconds(
        lambda: taken.append(snapshot_table(Flow(), job.parts, job, columns, None))
    )
    rows = sum(len(piece) for part in taken[0].parts for piece in part.pieces)
    frame = log.append_column("day", log["date"].cast(pa.int32())).drop(["date"]).to_pandas()
    some, dates = frame[frame["customer"] < 2000], list(range(19_240, 19_490, 30))
    peer = timing.seconds(lambda: taken.append(log_peers.by_groupby_apply(some, dates, 240, 240)))
    return [
        check("seconds from file to report, 1.5M transactions", runs[0].seconds, 60),
        check("GB for 30M transactions", runs[1].gigabytes, 4),
        timing.verdict("snapshots", rows, ours, peer * rows / len(taken[1]), 100),
    ]


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parts = {"tables": tables, "logs": logs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    print(timing.machine())
    sys.exit(not all([met for name in parser.parse_args().parts for met in parts[name]()]))  # noqa: C419


if __name__ == "__main__":
    main()
