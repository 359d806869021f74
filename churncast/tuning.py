"""A tuning job: the search, its table of trials, the best config, and that config's model."""

import json
import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import yaml

from churncast import jobs
from churncore import storage
from churncore.config import Config, Learning
from churncore.config_file import with_paths
from churncore.drafts import locked, write_whole
from churncore.errors import ChurncastError
from churncore.manifest import SUMMARY, read_summary
from churncore.tables.writing import publish_table

if TYPE_CHECKING:
    from trainer.tuning import Trial


@dataclass(frozen=True)
class Tuned:
    """What a tuning job made."""

    trials: "list[Trial]"
    best: "Trial"
    table: str
    config: str
    model: str


def tune(config: Config) -> Tuned:
    """Search the config's `tuning` space, and train the best. Missing records are made."""
    with locked(config.output):
        return _tuned(config)


def _tuned(config: Config) -> Tuned:
    records, folder = (storage.join(config.output, name) for name in ("data", "tuning"))
    if not storage.is_file(storage.join(records, SUMMARY)):
        jobs.preprocess(config)
    summary = read_summary(records, config)
    summary.require_validation()

    from trainer.team import Team
    from trainer.training import read_splits
    from trainer.tuning import search

    manifest, splits = summary.manifest(), read_splits(records, summary, Team())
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
    write_whole(best_config, _config_text(chosen, folder))
    del splits
    return Tuned(trials, best, table, best_config, jobs.train(chosen))


def _write_trials(trials: "list[Trial]", path: str) -> None:
    def row(trial: "Trial") -> dict[str, Any]:
        values = asdict(trial)
        settings = values.pop("settings").items()
        return values | {k: json.dumps(v) if isinstance(v, list) else v for k, v in settings}

    table = pa.Table.from_pylist([row(trial) for trial in trials])
    publish_table(path, table.schema, table.to_batches())


def _config_text(config: Config, folder: str) -> str:
    """The config as a file in `folder`, to which its paths are relative."""
    moved = with_paths(
        config, os.path.abspath if "://" in folder else lambda path: os.path.relpath(path, folder)
    )
    values = moved.model_dump(mode="json", exclude_defaults=True, exclude={"tuning"})
    values = {"data": values.pop("data")} | values | {"output": moved.output}
    return "# The best trial of `churncast tune`.\n" + yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
