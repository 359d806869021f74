"""Training on a folder of TFRecords, with checkpoints and logs, and writing the model folder."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise

import keras
import tensorflow as tf

from churncore.artifacts.manifest import Folders, model_at
from churncore.artifacts.summary import SplitName, Summary
from churncore.config import Learning
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.atomic import delete_published
from trainer.data.dataset import Dataset, from_records
from trainer.defaults import default_hyperparameters
from trainer.export import export
from trainer.loop.callbacks import run_to_end
from trainer.loop.checkpoints import FIRST_FIT, REFIT, Checkpoint, discard_checkpoints
from trainer.loop.distributed import Cluster
from trainer.loop.fit import Fit
from trainer.loop.tensorboard import tensorboard
from trainer.models.files import read_model
from trainer.stages import Stage, train_in_stages

Splits = Mapping[SplitName, Dataset]
_SMALL_STEP = 16_000_000  # multiplications in a forward pass


def train(
    records: str,
    summary: Summary,
    folders: Folders,
    learning: Learning,
    warm_start: str | None = None,
    splits: Splits | None = None,
) -> Fit:
    """Train on a folder of TFRecords, with the cluster in `TF_CONFIG` if there is one.

    Args:
        records: The folder of the records.
        summary: The summary that preprocessing wrote with them.
        folders: Where the chief worker writes the model, checkpoints and logs.
        learning: The model, training and calibration settings.
        warm_start: The folder of a model to go on training from.
        splits: Any splits that have been read already.

    Returns:
        The fit of the model that is tested. Unlike a refit, it has the validation split.
    """
    storage.check_reachable(folders.model)
    choose_threads(summary, learning)
    cluster = Cluster.from_environment()
    earlier = read_model(model_at(warm_start)[0]) if warm_start else None

    def read_split(name: SplitName) -> Dataset:
        return (splits or {}).get(name) or from_records(records, summary, name, cluster)

    fits = train_in_stages(
        summary,
        read_split,
        learning,
        partial(_run, folders),
        earlier,
        side_by_side=cluster.size == 1,
    )
    if cluster.is_chief:
        for done in fits:
            folder = folders.backtest if done.stage == "backtest" else folders.model
            export(done.fit.network, done.manifest, folder)
        if not summary.has_refit:
            delete_published(folders.backtest)  # An old backtest would pass for this model's.
        discard_checkpoints(folders.checkpoint)
    cluster.total(0)  # A worker that left before the chief had finished would count as lost.
    return fits[0].fit


def require_gpu() -> None:
    """Raise `ChurncastError` if TensorFlow sees no GPU, so that none is paid for and left idle."""
    if not tf.config.list_physical_devices("GPU"):
        raise ChurncastError(
            "The job asks for a GPU, and TensorFlow sees none. Build the image with "
            '--build-arg TENSORFLOW="tensorflow[and-cuda]", or remove cloud.accelerator_type.'
        )


def _run(folders: Folders, stage: Stage, fit: Fit) -> None:
    """Take a fit through its epochs. Its checkpoint stays until every model has been written."""
    name = REFIT if stage == "refit" else FIRST_FIT
    checkpoint = Checkpoint(storage.join(folders.checkpoint, name), fit)
    checkpoint.resume()
    if not fit.cluster.is_chief:
        run_to_end(fit)
        return
    with tensorboard(folders.logs, "-backtest" if stage == "backtest" else "") as log:

        def after_epoch(*_: object) -> None:
            log(fit.history[-1])
            if fit.is_finished():
                checkpoint.save()
            else:
                checkpoint.save_if_due()

        for epoch in fit.history:
            log(epoch)
        run_to_end(
            fit, [keras.callbacks.LambdaCallback(on_epoch_end=after_epoch)], stage == "refit"
        )


def choose_threads(summary: Summary, learning: Learning) -> None:
    """Limit TensorFlow to one thread per replica if the gradient steps are small.

    A small step's operations take about as long as handing half of one to another core. On virtual
    machines, sharing them out ranges from no gain to a third slower. This has no effect once
    TensorFlow has started, or if the number of threads is already set.
    """
    size = summary.splits["train"]
    hyperparameters = default_hyperparameters(summary.manifest(), size.rows, size.events, learning)
    widths = [
        len(summary.features) * (1 + hyperparameters.ramps),
        *hyperparameters.hidden,
        len(summary.intervals),
    ]
    multiplications = (
        hyperparameters.members
        * hyperparameters.batch_size
        * sum(a * b for a, b in pairwise(widths))
    )
    if multiplications < _SMALL_STEP and not tf.config.threading.get_intra_op_parallelism_threads():
        with suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(hyperparameters.replicas)


def read_splits(records: str, summary: Summary, cluster: Cluster) -> tuple[Dataset, Dataset]:
    """Read the training and validation splits. Nothing in this package reads the test split."""
    train = from_records(records, summary, "train", cluster)
    return train, from_records(records, summary, "validation", cluster)
