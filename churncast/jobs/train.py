"""`churncast train` and `churncast rollback`: the two ways in which a job gets another model."""

from functools import partial
from typing import TYPE_CHECKING

from churncast.evaluation.segments import choose_segments
from churncast.jobs.model_results import add_drift_reference
from churncast.jobs.stale_results import replacing_the_model
from churncast.opening import checked_horizon
from churncast.tracking.challenge import ModelKeptError, objection
from churncast.tracking.history import History, copy_models, delete_models
from churncast.tracking.optional_mlflow import check_tracking, track
from churncore.artifacts.manifest import Folders
from churncore.artifacts.summary import Summary, read_summary
from churncore.config import Config
from churncore.io import storage
from churncore.io.atomic import locked
from churncore.io.databases.snapshots import one_snapshot

if TYPE_CHECKING:
    from trainer.train import Splits

_CANDIDATE = "candidate"


@one_snapshot()
def train(config: Config, splits: Splits | None = None) -> str:
    """Train on the TFRecords in the config's output folder, and return the model folder's path.

    `splits` are any that have been read from those records already.
    """
    check_tracking(config)
    model = replace_model(config, splits)
    track(config, None, [])
    return model


def replace_model(config: Config, splits: Splits | None = None) -> str:
    """Do the work of `train`, but log nothing to MLflow. The old model goes to the history.

    Raises:
        ModelKeptError: With `tracking.only_if_not_worse`, the new model did not pass.
    """
    output, history = config.output, History(config.output)
    records, folders = storage.join(output, "data"), Folders.within(output)
    with locked(output):
        summary = read_summary(records, config)
        choose_segments(summary.manifest(), {}, config.segments)
        if config.decision and config.decision.horizon:
            checked_horizon(config.decision.horizon, summary.manifest(), "decision.horizon")

        from trainer import train as training

        train_into = partial(training.train, records, summary, learning=config, splits=splits)
        with replacing_the_model(config):
            if history.add(as_newest=True) and config.tracking.only_if_not_worse:
                candidate = storage.join(output, _CANDIDATE)
                apart = folders._replace(model=Folders.within(candidate).model)
                train_into(apart, warm_start=config.warm_start)
                _promote(config, summary, candidate)
            else:
                train_into(folders, warm_start=config.warm_start)
        history.prune(config.tracking.keep)
        add_drift_reference(config, summary)
    return folders.model


def _promote(config: Config, summary: Summary, candidate: str) -> None:
    """Make the model in the folder `candidate` the current one, unless there is an objection."""
    if reason := objection(config, summary, candidate):
        raise ModelKeptError(
            f"The current model stays, and the new one is not used: {reason}\nThe new one is in "
            f"{candidate}. To use it all the same, train with tracking.only_if_not_worse=false."
        )
    copy_models(candidate, config.output)
    delete_models(candidate)


def rollback(config: Config, to: str | None = None) -> str:
    """Go back to the model before the current one, or to the entry `to`, and return its folder."""
    history = History(config.output)
    with locked(config.output), replacing_the_model(config):
        return history.path(history.restore(to))
