"""From a folder of records to a model folder."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import tensorflow as tf

from churncore import storage
from churncore.config import Learning
from churncore.console import progress
from churncore.manifest import Manifest, Summary
from trainer.checkpoints import Checkpoint
from trainer.dataset import Dataset, from_records
from trainer.export import build_scorer, export
from trainer.fit import Epoch, Fit
from trainer.logs import tensorboard
from trainer.recipe import recipe_for

_SMALL_STEP = 16_000_000  # multiplications in a forward pass


def train(records: str, summary: Summary, output: str, learning: Learning) -> str:
    """Train on a folder of records, write `model` and `logs`, and give the model's folder."""
    choose_threads(summary, learning)
    return train_on(summary.manifest(), *read_splits(records, summary), output, learning)


def choose_threads(summary: Summary, learning: Learning) -> None:
    """Give each operation one thread if the steps are small. Only a new process can still choose.

    A small step's operations take about as long as handing half of one to another core. On virtual
    machines, sharing them out ranges from no gain to a third slower.
    """
    size = summary.splits["train"]
    recipe = recipe_for(summary.manifest(), size.rows, size.events, learning)
    widths = [len(summary.features) * (1 + recipe.ramps), *recipe.hidden, len(summary.intervals)]
    products = recipe.members * recipe.batch_size * sum(a * b for a, b in pairwise(widths))
    if products < _SMALL_STEP and not tf.config.threading.get_intra_op_parallelism_threads():
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(1)


def read_splits(records: str, summary: Summary) -> tuple[Dataset, Dataset]:
    """The training and validation splits. Nothing in this package reads the test split."""
    return from_records(records, summary, "train"), from_records(records, summary, "validation")


def train_on(
    manifest: Manifest, train: Dataset, validation: Dataset, output: str, learning: Learning
) -> str:
    """As `train`, on splits that have been read."""
    fit = Fit(manifest, train, validation, learning)
    checkpoint = Checkpoint(output, fit)
    checkpoint.resume()
    with tensorboard(storage.join(output, "logs")) as log:
        for epoch in fit.history:
            log(epoch)
        run_to_end(fit, log, lambda _: checkpoint.save())
    folder = storage.join(output, "model")
    export(build_scorer(fit.network, manifest), manifest, folder)
    checkpoint.discard()
    return folder


def run_to_end(fit: Fit, *listeners: Callable[[Epoch], None]) -> None:
    """Train with a progress bar, telling the listeners of each epoch."""
    with progress("Training", fit.recipe.epochs, "epochs at most,") as advance:
        advance(len(fit.history), "")
        for epoch in fit.epochs():
            for listener in listeners:
                listener(epoch)
            advance(1, f"loss {epoch.loss:.4f}")
