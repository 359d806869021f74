"""The stand-alone trainer, local or on Vertex AI: `python -m trainer.task --input-dir DIR`."""

import argparse
import os
from collections.abc import Sequence

from churncore.artifacts.json_files import result_folder
from churncore.artifacts.manifest import TUNING_METRIC, Folders
from churncore.artifacts.summary import SUMMARY, read_summary
from churncore.config import Learning, Tuning
from churncore.config.loading import apply_overrides, validated
from churncore.config.section import Threshold, Times
from churncore.console import command
from churncore.errors import requires_extra


class _TaskSettings(Learning):
    """The settings that may change without preprocessing again."""

    horizons: Times | None
    threshold: Threshold


def main(arguments: Sequence[str] | None = None) -> None:
    """Train on a folder of records, and print where the model is."""
    parser = _parser()
    options = parser.parse_args(arguments)
    folders = Folders.within(options.job_dir) if options.job_dir else _vertex_folders()
    if folders is None:
        parser.error("give --job-dir")
    tuned = [f"{key}={value}" for key in Tuning.tunable() if (value := vars(options)[key])]
    with command():
        records = result_folder(options.input_dir, "data", SUMMARY)
        summary = read_summary(records)
        readout = {"horizons", "threshold"}
        stored = summary.model_dump(include=readout) | {"seed": summary.settings.get("seed", 0)}
        settings = validated(
            _TaskSettings, apply_overrides(stored, [*options.set, *tuned]), "--set"
        )
        summary = summary.model_copy(update=settings.model_dump(include=readout))

        from trainer.train import require_gpu, train

        if options.require_gpu:
            require_gpu()
        fit = train(records, summary, folders, settings, summary.warm_start(records))
        loss = fit.loss_so_far(fit.data[1]) if options.report_metric else None
        if fit.cluster.is_chief:
            if loss is not None:
                _report(loss, len(fit.history))
            print(folders.model)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m trainer.task", description="Train a hazard model.")
    parser.add_argument("--input-dir", required=True, help="the records' folder, or the one above")
    parser.add_argument("--job-dir", help="where `model` and `logs` go; Vertex AI sets its own")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting under `model` or `training`, or `seed`, `horizons` or `threshold`",
    )
    parser.add_argument("--require-gpu", action="store_true", help="fail if there is no GPU")
    parser.add_argument("--report-metric", action="store_true", help="for a Vertex AI tuning trial")
    for key in Tuning.tunable():  # A tuning trial gets each parameter as a flag.
        parser.add_argument(f"--{key}", help=argparse.SUPPRESS)
    return parser


def _vertex_folders() -> Folders | None:
    """Return the output folders that Vertex AI sets in the environment, or None without them."""
    names = "AIP_MODEL_DIR", "AIP_CHECKPOINT_DIR", "AIP_TENSORBOARD_LOG_DIR"
    paths = [os.environ.get(name, "").rstrip("/") for name in names]
    return Folders(*paths) if all(paths) else None


def _report(loss: float, epochs: int) -> None:
    """Report a trial's validation loss to Vertex AI's hyperparameter tuning."""
    with requires_extra("gcp"):
        import hypertune

    hypertune.HyperTune().report_hyperparameter_tuning_metric(TUNING_METRIC, loss, epochs)


if __name__ == "__main__":
    main()
