"""`churncast tune`: searching for hyperparameters, and training a model with the best."""

import json
import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import yaml

from churncast.jobs.preprocess import preprocess
from churncast.jobs.train import train
from churncore.artifacts.summary import SUMMARY, read_summary
from churncore.config import Config, Learning
from churncore.config.loading import with_paths
from churncore.errors import ChurncastError, without_passwords
from churncore.io import storage
from churncore.io.atomic import locked, write_atomically
from churncore.io.tables.writing import publish_table

if TYPE_CHECKING:
    from trainer.tuning import Trial


@dataclass(frozen=True)
class TuningResult:
    """The result of `tune`: the trials, and the paths of the files written."""

    trials: list[Trial]
    """Every trial, in order. The first has the config's own settings."""
    best: Trial
    """The completed trial with the lowest validation loss."""
    table: str
    """The path of `trials.csv`."""
    config: str
    """The path of `best.yaml`, the config with the best trial's settings."""
    model: str
    """The folder of the model that was trained with those settings."""


def tune(config: Config) -> TuningResult:
    """Search the config's `tuning` space, and train the best. Preprocesses first if needed."""
    with locked(config.output):
        return _tuned(config)


def _tuned(config: Config) -> TuningResult:
    records, folder = (storage.join(config.output, name) for name in ("data", "tuning"))
    if not storage.is_file(storage.join(records, SUMMARY)):
        preprocess(config)
    summary = read_summary(records, config)
    summary.require_validation()

    from trainer.loop.distributed import Cluster
    from trainer.train import read_splits
    from trainer.tuning import search

    manifest, splits = summary.manifest(), read_splits(records, summary, Cluster())
    base = Learning(model=config.model, training=config.training, seed=config.seed)
    with storage.mirrored(folder) as (local, upload):
        trials = search(manifest, splits, base, config.tuning, local, upload)
    complete = [trial for trial in trials if trial.state == "complete"]
    if not complete:
        raise ChurncastError("Every trial diverged. Lower training.learning_rate.")
    best = min(complete, key=lambda trial: trial.validation_loss or 0)

    table, best_config = storage.join(folder, "trials.csv"), storage.join(folder, "best.yaml")
    _write_trials(trials, table)
    chosen = config.changed(best.settings)
    write_atomically(best_config, without_passwords(_config_text(chosen, folder)))
    model = train(chosen, {"train": splits[0], "validation": splits[1]})
    return TuningResult(trials, best, table, best_config, model)


def _write_trials(trials: list[Trial], path: str) -> None:
    """Write a table with a row for each trial and a column for each tuned setting."""

    def row(trial: Trial) -> dict[str, Any]:
        values = asdict(trial)
        settings = values.pop("settings").items()
        return values | {k: json.dumps(v) if isinstance(v, list) else v for k, v in settings}

    table = pa.Table.from_pylist([row(trial) for trial in trials])
    publish_table(path, table.schema, table.to_batches())


def _config_text(config: Config, folder: str) -> str:
    """Return the config as YAML for a file in `folder`, with its paths adjusted to work there."""
    moved = with_paths(
        config, os.path.abspath if "://" in folder else lambda path: os.path.relpath(path, folder)
    )
    values = moved.model_dump(mode="json", exclude_defaults=True, exclude={"tuning"})
    values = {"data": values.pop("data")} | values | {"output": moved.output}
    return "# The best trial of `churncast tune`.\n" + yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
