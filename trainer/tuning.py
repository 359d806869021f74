"""A search over the model's settings with Optuna, scored on the validation split."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from churncore.artifacts.manifest import Manifest
from churncore.config import Learning, Range, Tuning
from churncore.console import note
from churncore.errors import ChurncastError
from trainer.data.dataset import Dataset
from trainer.loop.fit import Fit

_DONE = (TrialState.COMPLETE, TrialState.PRUNED)
_TRIALS_AT_RANDOM = 5
_EPOCHS_BEFORE_PRUNING = 5


@dataclass(frozen=True)
class Trial:
    """One set of hyperparameters that was tried, and its result."""

    number: int
    state: Literal["complete", "pruned"]
    """`pruned` if the trial was stopped early as unpromising, or diverged."""
    validation_loss: float | None
    epochs: int
    seconds: float
    settings: dict[str, Any]
    """The values tried, by dotted config key such as `model.l2`."""


def search(
    manifest: Manifest,
    splits: tuple[Dataset, Dataset],
    base: Learning,
    tuning: Tuning,
    folder: str,
    keep: Callable[[], None],
) -> list[Trial]:
    """Run a hyperparameter search, or resume the one in `folder` if its data and settings match.

    Args:
        manifest: Gives the features and the time grid.
        splits: The training and validation splits.
        base: The config's own settings, which are the first trial.
        tuning: The search space and the number of trials.
        folder: A local folder for Optuna's journal.
        keep: Called after each trial, so that the caller can upload the folder.

    Returns:
        Every finished trial in order, including those of an earlier run.
    """
    identity = json.dumps([manifest.trained_on, base.model_dump(), tuning.model_dump()["space"]])
    study = _study(folder, hashlib.sha256(identity.encode()).hexdigest()[:16])
    if done := len(_done(study)):
        note(f"Resuming the study after {done} trials.")
    while (done := len(_done(study))) < tuning.trials:
        # A sampler seeded by the count goes on after a kill as it would have without one.
        seed = (base.seed + done) % 2**32
        study.sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=_TRIALS_AT_RANDOM, multivariate=False
        )
        trial = study.ask()
        space = tuning.space if done else {}
        chosen = {key: _suggest(trial, key, choice) for key, choice in space.items()}
        fit = Fit(manifest, *splits, base.changed(chosen))
        hyperparameters = asdict(fit.hyperparameters)
        trial.set_user_attr(
            "settings", {k: hyperparameters[k.partition(".")[2]] for k in tuning.space}
        )
        loss = _try(trial, fit, splits[1])
        study.tell(trial, loss, TrialState.PRUNED if loss is None else TrialState.COMPLETE)
        keep()
        outcome = "pruned" if loss is None else f"validation loss {loss:.4f}"
        note(f"Trial {done + 1} of {tuning.trials}: {outcome}")
    return [_summary(number, trial) for number, trial in enumerate(_done(study), 1)]


def _study(folder: str, name: str) -> optuna.Study:
    """Open or create the named study, and mark as failed any trial that a killed run left open."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(Path(folder, "study.log")))),
        study_name=name,
        pruner=optuna.pruners.MedianPruner(_TRIALS_AT_RANDOM, _EPOCHS_BEFORE_PRUNING),
        load_if_exists=True,
    )
    for killed in study.get_trials(states=(TrialState.RUNNING,)):
        study.tell(killed.number, state=TrialState.FAIL)
    return study


def _done(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=_DONE)


def _suggest(trial: optuna.Trial, key: str, choice: Range | list[Any]) -> Any:
    """Draw one setting's value from its list of choices or its range."""
    if isinstance(choice, list):
        return choice[trial.suggest_categorical(key, range(len(choice)))]
    if Tuning.is_whole(key):
        return trial.suggest_int(key, int(choice.low), int(choice.high), log=choice.log)
    return trial.suggest_float(key, choice.low, choice.high, log=choice.log)


def _try(trial: optuna.Trial, fit: Fit, validation: Dataset) -> float | None:
    """Train one trial. Returns its validation loss, or None if it was pruned or diverged."""
    try:
        for epoch in fit.epochs():
            trial.report(fit.loss_so_far(validation), epoch.number)
            if trial.should_prune():
                return None
    except ChurncastError:  # It diverged.
        return None
    return fit.loss_so_far(validation)


def _summary(number: int, trial: FrozenTrial) -> Trial:
    assert trial.duration is not None
    return Trial(
        number,
        "complete" if trial.state == TrialState.COMPLETE else "pruned",
        trial.value,
        len(trial.intermediate_values),
        round(trial.duration.total_seconds(), 1),
        trial.user_attrs["settings"],
    )
