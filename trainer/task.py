"""Train by itself: `python -m trainer.task --input-dir DIR --job-dir DIR`."""

import argparse
from collections.abc import Sequence

from churncore.config import Learning
from churncore.config_file import overridden, validated
from churncore.console import command
from churncore.manifest import SUMMARY, read_summary, result_folder


def main(arguments: Sequence[str] | None = None) -> None:
    """Train on a folder of records, and print where the model is."""
    parser = argparse.ArgumentParser("python -m trainer.task", description="Train a hazard model.")
    parser.add_argument(
        "--input-dir", required=True, help="the records' folder, or the one above it"
    )
    parser.add_argument("--job-dir", required=True, help="where `model` and `logs` are written")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting under `model` or `training`, or `seed`",
    )
    options = parser.parse_args(arguments)
    with command():
        records = result_folder(options.input_dir, "data", SUMMARY)
        summary = read_summary(records)
        values = overridden({"seed": summary.settings.get("seed", 0)}, options.set)
        learning = validated(Learning, values, "--set")

        from trainer.training import train

        print(train(records, summary, options.job_dir, learning))


if __name__ == "__main__":
    main()
