"""Every feature through each interface, on inputs of several shapes, as a Markdown table."""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import shapes, timing
from benchmarks.commands import check, churncast, python

SHAPES = ["small", "large", "wide", "category", "files", "gzip"]
DECISION = "decision={value: 400, cost: 10, save_rate: 0.3, capacity: 10000}"
IN_PYTHON = """
import glob, sys, time
import pyarrow as pa, pyarrow.csv, churncast.api.model
table = pa.concat_tables(map(pa.csv.read_csv, sorted(glob.glob(sys.argv[1] + "/*"))))
started = time.perf_counter()
model = churncast.fit(table, id="id", start="start", end="end")
fitted = time.perf_counter()
model.predict(table)
print(f"\\n{fitted - started:.1f} + {time.perf_counter() - fitted:.1f} s")
"""


def of_table(name: str, folder: Path) -> Iterator[tuple[str, object]]:
    """The features that take a table of customers."""
    python("-m", "benchmarks.shapes", name, folder)
    config, source, model = folder / "config.yaml", folder / "source", folder / "out/model"
    yield "init", churncast("init", source)
    for stage in ("preprocess", "train", "evaluate"):
        yield stage, churncast(stage, config)
    yield "predict", churncast("predict", model, source, folder / "scores.csv")
    if name in ("files", "gzip"):  # Past the reading, the rest is as for one large file.
        return
    yield "decide", churncast("decide", config, "--set", DECISION)
    yield "monitor", churncast("monitor", model, source)
    yield "compare", churncast("compare", model, model, source)
    usage = python("-c", IN_PYTHON, source)
    yield "Python: fit + predict", f"{usage.output.splitlines()[-1]}, {usage.gigabytes:.1f} GB"
    yield from over_http(model, shapes.batch(shapes.SHAPES[name], 0, 1000).to_pylist())
    if name == "small":
        yield "tune, 5 trials", churncast("tune", config, "--set", "tuning.trials=5")


def over_http(model: Path, rows: list[dict]) -> Iterator[tuple[str, object]]:
    """The server's start, and its answers."""
    started, command = time.perf_counter(), [sys.executable, "-m", "churncast", "serve", model]
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().split("127.0.0.1:")[1].split(".")[0])
            yield "HTTP: start", f"{time.perf_counter() - started:.1f} s"
            connection = http.client.HTTPConnection("127.0.0.1", port)

            def ask(body: str) -> None:
                connection.request("POST", "/predict", body)
                reply = connection.getresponse()
                assert reply.status == 200, reply.read()
                reply.read()

            one, all_ = (json.dumps({"instances": some}, default=str) for some in (rows[:1], rows))
            times = timing.medians(15, lambda: ask(one), lambda: ask(all_))
            yield "HTTP: 1 and 1,000 rows", " and ".join(f"{1000 * t:.0f}" for t in times) + " ms"
        finally:
            server.terminate()


def of_others(name: str, folder: Path) -> Iterator[tuple[str, object]]:
    """A log and an experiment with about as many rows as the table."""
    rows, config = shapes.SHAPES[name].rows, folder / "other.yaml"
    churncast("simulate", folder / "log.csv", "--transactions", "--rows", rows // 14, "--seed", 9)
    churncast("simulate", folder / "offers.csv", "--promotions", "--rows", rows // 8, "--seed", 9)
    config.write_text(
        "data: {source: log.csv, id: customer_id, transactions: {time: date, amount: amount}}\n"
        "promotions: {source: offers.csv, id: customer_id, outcome: spend, discount: discount}"
    )
    yield "log: windows", churncast("windows", config)
    yield "log: run", churncast("run", config)
    yield "promotions by features", churncast("promotions", config)


def main() -> None:
    """Print the table, and fail if a command that needs no model is slow to start."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    options, cells, met = parser.parse_args(), {}, []
    print(timing.machine())
    for name in options.shapes:
        with tempfile.TemporaryDirectory() as folder:
            others = of_others(name, Path(folder)) if name in ("small", "large") else ()
            for measured in (of_table(name, Path(folder)), others):
                for feature, usage in measured:
                    cells.setdefault(feature, {})[name] = usage
                    print(f"{name}, {feature}: {usage}", file=sys.stderr, flush=True)
    print("| |", " | ".join(options.shapes), "|\n|---" + "|---" * len(options.shapes) + "|")
    for feature, row in cells.items():
        print(f"| {feature} |", " | ".join(str(row.get(name, "")) for name in options.shapes), "|")

    tensorflow = min(python("-c", "import tensorflow").seconds for _ in range(2))
    print(f"Start-up: TensorFlow takes {tensorflow:.1f} s to import")
    for module in ("scaffold.config", "jobs.demo", "jobs.windows", "jobs.run", "promotions.job"):
        seconds = min(
            python("-c", f"import churncast.cli.app, churncast.{module}").seconds for _ in range(3)
        )
        met.append(check(f"seconds to start, {module}", seconds, 1))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
