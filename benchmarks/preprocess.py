"""Preprocessing, beside a Beam pipeline that builds one Example for each Python row."""

import argparse
import bisect
import shutil
import statistics
import sys
import tempfile
import zlib
from functools import partial
from pathlib import Path

import apache_beam as beam
import tensorflow as tf

from benchmarks import limits, table, timing
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncore.execution.beam_options import Runner

REPEATS = 5
TARGETS = {"parquet": 30, "csv": 10}
COLUMNS = ["customer", "duration", "event", *table.NUMBERS, *table.CATEGORIES]


def example(row: dict) -> tuple[int, bytes]:
    """A row's split and its serialized Example. It gathers no statistics and checks nothing."""
    duration, event, edges = float(row["duration"]), int(row["event"]), table.INTERVALS
    survival, failure = [0.0] * len(edges), [0.0] * len(edges)
    last = bisect.bisect_left(edges, duration)
    survival[:last] = [1.0] * last
    if last < len(edges) and event:
        failure[last] = 1.0
    elif last < len(edges):
        lower = edges[last - 1] if last else 0
        survival[last] = (duration - lower) / (edges[last] - lower)

    record = tf.train.Example()
    feature = record.features.feature
    for name in table.NUMBERS:
        feature[name].float_list.value.append(float(row[name]))
    for name in table.CATEGORIES:
        feature[name].bytes_list.value.append(row[name].encode())
    feature["id"].bytes_list.value.append(row["customer"].encode())
    feature["entry"].float_list.value.append(0.0)
    feature["duration"].float_list.value.append(duration)
    feature["event"].int64_list.value.append(event)
    feature["labels"].float_list.value.extend(survival + failure)
    draw = zlib.crc32(row["customer"].encode()) % 100
    return (draw >= 70) + (draw >= 85), record.SerializeToString()


def row_by_row(source: Path, output: Path) -> None:
    """The usual Beam pipeline, on the same runner as ours."""
    with Runner().arguments() as arguments, beam.Pipeline(argv=arguments) as pipeline:
        if source.suffix == ".csv":
            lines = pipeline | beam.io.ReadFromText(str(source), skip_header_lines=1)
            rows = lines | beam.Map(lambda line: dict(zip(COLUMNS, line.split(","), strict=True)))
        else:
            rows = pipeline | beam.io.ReadFromParquet(str(source))
        splits = rows | beam.Map(example) | beam.Partition(lambda pair, _: pair[0], 3)
        for number, split in enumerate(splits):
            records = split | f"Values {number}" >> beam.Values()
            _ = records | f"Write {number}" >> beam.io.WriteToTFRecord(str(output / str(number)))


def main() -> None:
    """Run the benchmark, and fail if a target is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    print(timing.machine())
    print(f"start-up: {timing.import_seconds('churncast.jobs, preprocessor.pipeline'):.1f} s")
    met = []
    for suffix, target in TARGETS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            source = table.write(table.customers(rows), folder / f"customers.{suffix}")
            times = []
            for _ in range(REPEATS):
                config = table.config(source, folder / "out")
                times.append(timing.seconds(partial(preprocess_job, config)))
                size = sum(file.stat().st_size for file in folder.glob("out/data/*/*"))
                shutil.rmtree(config.output)
            print(f"each run, writing {size / 1e9:.2f} GB:", *(f"{time:.2f}" for time in times))
            print(
                f"reading alone: {limits.reading(source):.2f} s, writing: "
                f"{limits.writing(size):.2f} s"
            )
            ours = statistics.median(times)
            peer = timing.seconds(partial(row_by_row, source, folder / "b"))
            met.append(timing.verdict(f"from {suffix}", rows, ours, peer, target))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
