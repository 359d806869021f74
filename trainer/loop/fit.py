"""Fitting a network: epochs, weight averaging and early stopping."""

from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.config import Learning
from churncore.errors import ChurncastError
from churncore.events.tenure_features import renewal_cycles
from churncore.survival.incidence import starting_shares
from churncore.survival.kaplan_meier import grid_hazards, smoothed_hazards
from churncore.survival.recalibration import level_shift, stayers_shift
from trainer.data.dataset import Dataset
from trainer.defaults import SCARCE_EVENTS, Hyperparameters, default_hyperparameters
from trainer.loop.steps import Steps
from trainer.models.hazard import ARCHITECTURE, HazardModel

# Weights are averaged over about this last share of the steps, which does what a decaying learning
# rate would without knowing when training will stop.
_AVERAGED = 0.2
# Averaging members cancels some of their overfitting, so each is kept a little past its own best.
_PAST_THE_BEST = 1.3


@dataclass(frozen=True)
class Epoch:
    """The mean losses per row in one pass over the training split. `number` starts at 1."""

    number: int
    loss: float
    held_out_loss: float | None
    """The loss on rows that were not trained on, or None if there are none.

    A single network uses the validation split, if any. Otherwise each member uses its own fold.
    """


class Fit:
    """One training of a hazard model, which the caller takes forward an epoch at a time.

    Iterate over `epochs()`, or call `run_epoch` until `is_finished` and then call `finish`. The
    trained model is then `network`. Besides the network's current weights, a fit holds their
    running average, and for each member the average that early stopping has chosen to keep.

    Args:
        manifest: Gives the features and the time grid.
        train: The training split.
        validation: The validation split, which may be empty. A single network stops early on it. An
            ensemble's members each hold out a fold of `train` instead.
        learning: The config's settings. Those left unset follow the data's size.
        earlier: A model to warm-start from, whose architecture is kept.
    """

    def __init__(
        self,
        manifest: Manifest,
        train: Dataset,
        validation: Dataset,
        learning: Learning,
        earlier: HazardModel | None = None,
    ) -> None:
        self.data, self.cluster, self.seed = (train, validation), train.cluster, learning.seed
        hyperparameters = default_hyperparameters(
            manifest, train.total_rows, train.events, learning
        )
        if earlier is None:
            config: dict[str, Any] = {name: getattr(hyperparameters, name) for name in ARCHITECTURE}
            start = smoothed_hazards if hyperparameters.smoothed_start else grid_hazards
            config["hazards"] = start(train.label_sums, manifest.intervals).tolist()
            config |= {"features": manifest.fitted_features.model_dump_json(), "seed": self.seed}
            config |= {"renewals": renewal_cycles(manifest.table), "edges": manifest.intervals}
            config["shares"] = starting_shares(
                train.cause_sums, hyperparameters.smoothed_start
            ).tolist()
        else:
            hyperparameters, config = _warm_start_settings(
                earlier, hyperparameters, manifest, learning
            )
        self.hyperparameters, config["name"] = hyperparameters, "hazard_model"
        networks = [HazardModel(**config) for _ in range(hyperparameters.replicas)]
        if earlier is not None:
            networks[0].set_weights(earlier.get_weights())
        self.network = networks[0]
        self._scores_its_own_rows = manifest.table.feature_source.row_for_row
        self._validated = hyperparameters.members == 1 and validation.total_rows > 0
        self._folded = hyperparameters.early_stopping and not self._validated
        self._steps = Steps(networks, hyperparameters, train, self.seed, self._folded)
        self._average, self._kept = self.network.get_weights(), self.network.get_weights()
        self.is_cancelled = False
        """Another thread sets this to end the training at its next round of steps."""
        self._losses = np.zeros(0)
        self._held_out = np.zeros((0, hyperparameters.members))

    @property
    def history(self) -> list[Epoch]:
        """The losses of each epoch so far."""
        scored = self._folded or self._validated
        return [
            Epoch(number, float(loss), float(held.mean()) if scored else None)
            for number, (loss, held) in enumerate(zip(self._losses, self._held_out, strict=True), 1)
        ]

    def epochs(self) -> Iterator[Epoch]:
        """Yield each epoch as it is run. After the last, `network` has its final weights."""
        while not self.is_finished():
            yield self.run_epoch()
        self.finish()

    def finish(self) -> None:
        """Give the network the weights that early stopping kept, and correct its overall risk."""
        self.network.set_weights(self._kept)
        self._set_level()

    @contextmanager
    def with_its_optimizer(self) -> Iterator[None]:
        """Set `network.optimizer` in a `with` block, since Keras callbacks look for it there."""
        self.network.optimizer = self._steps.optimizer
        try:
            yield
        finally:
            del self.network.optimizer

    def loss_so_far(self, data: Dataset) -> float:
        """Compute the mean loss per row on `data`, with the weights that stopping now keeps."""
        with self._using_weights(self._kept):
            return self._steps.score(data)

    def log_survival(self, numbers: Floats, codes: Ints) -> Floats:
        """Predict log S before any recalibration, shape (intervals, rows)."""
        blocks = self._steps.forward.blocks(numbers, codes)
        return np.hstack([block.log_survival for block in blocks])

    def state(self) -> dict[str, np.ndarray]:
        """Return the weights, optimizer state and losses that `restore` needs, as named arrays."""
        optimizer = [variable.numpy() for variable in self._steps.optimizer_variables]
        lists = self.network.get_weights(), self._average, self._kept, optimizer
        arrays: dict[str, np.ndarray] = {}
        for i, group in enumerate(lists):
            arrays |= {f"{i}_{j}": array for j, array in enumerate(group)}
        return arrays | {"losses": self._losses, "held_out": self._held_out}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Resume from arrays that `state` returned for the same data and settings."""
        count, variables = len(self._kept), self._steps.optimizer_variables
        weights, self._average, self._kept = (
            [state[f"{i}_{j}"] for j in range(count)] for i in range(3)
        )
        self.network.set_weights(weights)
        for index, variable in enumerate(variables):
            variable.assign(state[f"3_{index}"])
        self._losses, self._held_out = state["losses"], state["held_out"]

    def run_epoch(self) -> Epoch:
        """Train for one pass over the training split, and return its losses.

        Raises:
            ChurncastError: The loss is not finite, so training has diverged.
        """
        sums = np.zeros((2, self.hyperparameters.members))
        done = float(len(self._losses))
        for part, losses, weights in self._steps.epoch(len(self._losses)):
            if self.is_cancelled:
                raise CancelledError
            sums, done = sums + losses, done + part
            share = min(1, part / (_AVERAGED * done))
            for average, weight in zip(self._average, weights, strict=True):
                average += share * (weight - average)
        if not np.isfinite(sums).all():
            raise ChurncastError("Training diverged. Lower training.learning_rate.")

        train, validation = self.data
        held_rows = self._steps.held_rows
        held_out: Floats = sums[1] / np.maximum(held_rows, 1)
        if self._validated:
            with self._using_weights(self._average):
                held_out[:] = self._steps.score(validation)
        self._held_out = np.vstack([self._held_out, held_out])
        trained_rows = max((train.total_rows - held_rows).sum(), 1)
        self._losses = np.append(self._losses, sums[0].sum() / trained_rows)
        members = self._still_kept()
        for kept, average in zip(self._kept, self._average, strict=True):
            kept[members] = average[members]
        return self.history[-1]

    def _set_level(self) -> None:
        """Shift the baseline hazard so that held-out rows expect as many events as were observed.

        Training matches the events only on its own rows, where much of the risk goes to the very
        customers who left, and only with dropout on. Both leave too little risk for everyone else.
        """
        train, validation = self.data
        # Snapshots show each departure many times, so their count says nothing of scarcity.
        weights = self.hyperparameters.interval_weights
        if not (self._folded or self._validated) or (train.events >= SCARCE_EVENTS and not weights):
            return
        unseen = self._steps.unseen(train if self._folded else validation)
        unseen = replace(unseen, at_risk=unseen.at_risk * (weights or 1))
        events = (np.split(train.label_sums, 2)[1] * (weights or 1)).sum()
        shift = level_shift(unseen, events, train.total_rows, self.cluster.total)
        if self._scores_its_own_rows:
            shift += stayers_shift(unseen, self.cluster.total)
        self.network.head.baseline.assign_add(np.full(self.network.head.baseline.shape, shift))
        self._kept = self.network.get_weights()

    def _stopping_losses(self) -> Floats:
        """Blend each member's held-out loss with that of all folds, shape (epochs, members).

        Early stopping uses this blend, since a fold may hold only an event or two. Judged by its
        own fold alone, a member with none would seem to gain for as long as its hazards sank.
        """
        sizes = np.maximum(self._steps.held_rows, 1)
        pooled = np.average(self._held_out, axis=1, weights=sizes, keepdims=True)
        return np.asarray(self._held_out + self.hyperparameters.pooling * (pooled - self._held_out))

    def _best_epochs(self) -> Ints:
        """Return each member's epoch of lowest held-out loss, counted from 1."""
        return np.asarray(self._stopping_losses().argmin(axis=0) + 1)

    def _still_kept(self) -> Bools:
        """Return a mask of the members whose kept weights are replaced by this epoch's average."""
        if not self.hyperparameters.early_stopping:
            return np.ones(self.hyperparameters.members, bool)
        past = _PAST_THE_BEST if self.hyperparameters.members > 1 else 1
        return len(self._losses) <= np.round(past * self._best_epochs())

    def is_finished(self) -> bool:
        """Whether the last epoch has been run, or the held-out loss has stopped falling."""
        done, patience = len(self._losses), self.hyperparameters.patience
        if done >= self.hyperparameters.epochs:
            return True
        if not self.hyperparameters.early_stopping or done <= patience:
            return False
        losses = self._stopping_losses()
        best_then = losses[:-patience].min(axis=0)
        gains = best_then - losses.min(axis=0)
        return bool((gains <= self.hyperparameters.least_gain * best_then).all())

    @contextmanager
    def _using_weights(self, weights: list[np.ndarray]) -> Iterator[None]:
        """Give the network these weights for the length of a `with` block."""
        current = self.network.get_weights()
        self.network.set_weights(weights)
        yield
        self.network.set_weights(current)


def _warm_start_settings(
    earlier: HazardModel, hyperparameters: Hyperparameters, manifest: Manifest, learning: Learning
) -> tuple[Hyperparameters, dict[str, Any]]:
    """Return the hyperparameters and the Keras config for a warm start from `earlier`.

    Raises:
        ChurncastError: The records or the `model` settings do not match the earlier model.
    """
    if earlier.features.statistics != manifest.statistics or earlier.intervals != len(
        manifest.intervals
    ):
        raise ChurncastError(
            "The records were made for another warm_start model. Run `churncast preprocess` again."
        )
    fixed = {name: getattr(earlier, name) for name in ARCHITECTURE}
    fixed["hidden"] = list(earlier.hidden)
    for name, value in learning.model.model_dump(exclude_defaults=True).items():
        if fixed.get(name, value) != value:
            raise ChurncastError(
                f"model.{name} is {value}, but the warm_start model has {fixed[name]}. "
                "Leave it out."
            )
    replicas = hyperparameters.replicas if earlier.members == 1 else 1
    config = earlier.get_config() | {"recalibration": None}
    return replace(hyperparameters, **fixed, replicas=replicas), config
