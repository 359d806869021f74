"""From a folder of records to a model folder."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import tensorflow as tf

from churncore import storage
from churncore.config import Learning
from churncore.console import progress
from churncore.drafts import withdraw
from churncore.manifest import Folders, Manifest, Summary
from trainer.checkpoints import FIRST_FIT, REFIT, Checkpoint, discard_checkpoints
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
    team = Team.from_environment()
    if "refit" in summary.splits:
        fit = _train_on_log(records, summary, team, folders, learning)
    else:
        splits = read_splits(records, summary, team)
        fit, _ = train_on(summary.manifest(), *splits, folders, learning)
        if team.is_chief:
            withdraw(folders.backtest)  # An earlier log's would pass for this model's.
    if team.is_chief:
        discard_checkpoints(folders.checkpoint)
    team.total(0)  # A worker that left before the chief had finished would count as lost.
    return fit


def _train_on_log(
    records: str, summary: Summary, team: Team, folders: Folders, learning: Learning
) -> Fit:
    """The first fit keeps its checkpoint through the refit, so a restart repeats no epoch of it."""
    manifest, splits = summary.manifest(), read_splits(records, summary, team)
    assert summary.table.log is not None
    then = summary.table.model_copy(
        update={"log": summary.table.log.with_outcome(as_of=summary.tested_from)}
    )
    backtest = manifest.model_copy(update={"table": then}), *splits
    fit, backtested = train_on(*backtest, folders._replace(model=folders.backtest), learning)
    manifest = manifest.model_copy(update={"recalibration": backtested.recalibration})
    whole = from_records(records, summary, "refit", team)
    train_on(manifest, whole, from_observations([], manifest), folders, learning, REFIT)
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
    manifest: Manifest,
    train: Dataset,
    validation: Dataset,
    folders: Folders,
    learning: Learning,
    checkpoint_name: str = FIRST_FIT,
) -> tuple[Fit, Manifest]:
    """Fit a model on splits that have been read. The chief writes it, and leaves a checkpoint."""
    fit = Fit(manifest, train, validation, learning)
    checkpoint = Checkpoint(storage.join(folders.checkpoint, checkpoint_name), fit)
    checkpoint.resume()
    if fit.team.is_chief:
        with tensorboard(folders.logs) as log:
            for epoch in fit.history:
                log(epoch)
            run_to_end(fit, log, lambda _: checkpoint.save_if_due())
        checkpoint.save()
        manifest = finished(manifest, fit, learning)
        export(build_scorer(fit.network, manifest), manifest, folders.model)
    else:
        run_to_end(fit)
    fit.team.total(0)  # Every worker has read the checkpoint before the chief deletes it.
    return fit, manifest


def run_to_end(fit: Fit, *listeners: Callable[[Epoch], None]) -> None:
    """Train with a progress bar, telling the listeners of each epoch."""
    with progress("Training", fit.recipe.epochs, "epochs at most") as advance:
        advance(len(fit.history), "")
        for epoch in fit.epochs():
            for listener in listeners:
                listener(epoch)
            advance(1, f"(loss {epoch.loss:.4f})")
