"""From a folder of records to a model folder."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import tensorflow as tf

from churncore import storage
from churncore.config import Learning
from churncore.console import progress
from churncore.manifest import Folders, Manifest, Summary
from trainer.checkpoints import Checkpoint
from trainer.dataset import Dataset, from_observations, from_records
from trainer.export import build_scorer, export
from trainer.finishing import finished
from trainer.fit import Epoch, Fit
from trainer.logs import tensorboard
from trainer.recipe import recipe_for
from trainer.team import Team

_SMALL_STEP = 16_000_000  # multiplications in a forward pass


def train(records: str, summary: Summary, folders: Folders, learning: Learning) -> Fit:
    """Train on a folder of records, with the cluster in `TF_CONFIG` if there is one.

    A log is trained on twice: up to its test date, and then to its end. The first fit is given.
    """
    storage.check_reachable(folders.model)
    choose_threads(summary, learning)
    manifest, team = summary.manifest(), Team.from_environment()
    splits = read_splits(records, summary, team)
    if "refit" not in summary.splits:
        return train_on(manifest, *splits, folders, learning)[0]
    assert summary.table.log is not None
    then = summary.table.model_copy(
        update={"log": summary.table.log.with_outcome(as_of=summary.tested_from)}
    )
    backtest = manifest.model_copy(update={"table": then}), *splits
    fit, backtested = train_on(*backtest, folders._replace(model=folders.backtest), learning)
    manifest = manifest.model_copy(update={"recalibration": backtested.recalibration})
    whole = from_records(records, summary, "refit", team)
    train_on(manifest, whole, from_observations([], manifest), folders, learning)
    return fit


def choose_threads(summary: Summary, learning: Learning) -> None:
    """Take one thread for each lane if the steps are small. Only a new process can still choose.

    A small step's operations take about as long as handing half of one to another core. On virtual
    machines, sharing them out ranges from no gain to a third slower.
    """
    size = summary.splits["train"]
    recipe = recipe_for(summary.manifest(), size.rows, size.events, learning)
    widths = [len(summary.features) * (1 + recipe.ramps), *recipe.hidden, len(summary.intervals)]
    products = recipe.members * recipe.batch_size * sum(a * b for a, b in pairwise(widths))
    if products < _SMALL_STEP and not tf.config.threading.get_intra_op_parallelism_threads():
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(recipe.lanes)


def read_splits(records: str, summary: Summary, team: Team) -> tuple[Dataset, Dataset]:
    """The training and validation splits. Nothing in this package reads the test split."""
    train = from_records(records, summary, "train", team)
    return train, from_records(records, summary, "validation", team)


def train_on(
    manifest: Manifest, train: Dataset, validation: Dataset, folders: Folders, learning: Learning
) -> tuple[Fit, Manifest]:
    """As `train`, on splits that have been read. Only the chief writes."""
    fit = Fit(manifest, train, validation, learning)
    checkpoint = Checkpoint(folders.checkpoint, fit)
    checkpoint.resume()
    if fit.team.is_chief:
        with tensorboard(folders.logs) as log:
            for epoch in fit.history:
                log(epoch)
            run_to_end(fit, log, lambda _: checkpoint.save())
        manifest = finished(manifest, fit, learning)
        export(build_scorer(fit.network, manifest), manifest, folders.model)
        checkpoint.discard()
    else:
        run_to_end(fit)
    fit.team.total(0)  # A worker that left before the chief had finished would count as lost.
    return fit, manifest


def run_to_end(fit: Fit, *listeners: Callable[[Epoch], None]) -> None:
    """Train with a progress bar, telling the listeners of each epoch."""
    with progress("Training", fit.recipe.epochs, "epochs at most") as advance:
        advance(len(fit.history), "")
        for epoch in fit.epochs():
            for listener in listeners:
                listener(epoch)
            advance(1, f"(loss {epoch.loss:.4f})")
