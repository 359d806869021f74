"""Fitting a network: epochs, weight averaging and early stopping."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.config import Learning
from churncore.errors import ChurncastError
from churncore.kaplan_meier import grid_hazards
from churncore.manifest import Manifest
from trainer.dataset import Dataset
from trainer.network import HazardNetwork
from trainer.recipe import recipe_for
from trainer.steps import Steps

# Weights are averaged over about this last share of the steps, which does what a decaying learning
# rate would without knowing when training will stop.
_AVERAGED = 0.2
# Averaging members cancels some of their overfitting, so each is kept a little past its own best.
_PAST_THE_BEST = 1.3


@dataclass(frozen=True)
class Epoch:
    """The mean loss of a row in one pass over the training split."""

    number: int
    loss: float
    held_out_loss: float | None
    """On the validation split for a single network, and on their own folds for members."""


class Fit:
    """A training in progress."""

    def __init__(
        self, manifest: Manifest, train: Dataset, validation: Dataset, learning: Learning
    ) -> None:
        self.data, self.team, self.seed = (train, validation), train.team, learning.seed
        self.recipe = recipe = recipe_for(manifest, train.total_rows, train.events, learning)
        hazards = grid_hazards(train.label_sums, manifest.intervals)
        networks = [
            HazardNetwork(manifest, recipe, hazards, self.seed) for _ in range(recipe.lanes)
        ]
        self.network = networks[0]
        self._validated = recipe.members == 1 and validation.total_rows > 0
        self._folded = recipe.early_stopping and not self._validated
        self._steps = Steps(networks, recipe, train, self.seed, self._folded)
        self._average, self._kept = self.network.get_weights(), self.network.get_weights()
        self._losses = np.zeros(0)
        self._held_out = np.zeros((0, recipe.members))

    @property
    def history(self) -> list[Epoch]:
        """The epochs so far."""
        scored = self._folded or self._validated
        return [
            Epoch(number, float(loss), float(held.mean()) if scored else None)
            for number, (loss, held) in enumerate(zip(self._losses, self._held_out, strict=True), 1)
        ]

    def epochs(self) -> Iterator[Epoch]:
        """Train to the end, and leave the network with the weights to keep."""
        while not self._finished():
            self._epoch()
            yield self.history[-1]
        self.network.set_weights(self._kept)

    def loss_so_far(self, data: Dataset) -> float:
        """The mean loss of the model that stopping now would give."""
        with self._wearing(self._kept):
            return self._steps.score(data)

    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on from the end of this epoch."""
        optimizer = [variable.numpy() for variable in self._steps.optimizer_variables]
        lists = self.network.get_weights(), self._average, self._kept, optimizer
        arrays = {f"{i}_{j}": array for i, some in enumerate(lists) for j, array in enumerate(some)}
        return arrays | {"losses": self._losses, "held_out": self._held_out}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a state of the same training."""
        count, variables = len(self._kept), self._steps.optimizer_variables
        weights, self._average, self._kept = (
            [state[f"{i}_{j}"] for j in range(count)] for i in range(3)
        )
        self.network.set_weights(weights)
        for index, variable in enumerate(variables):
            variable.assign(state[f"3_{index}"])
        self._losses, self._held_out = state["losses"], state["held_out"]

    def _epoch(self) -> None:
        sums = np.zeros((2, self.recipe.members))
        done = float(len(self._losses))
        for part, losses, weights in self._steps.epoch(len(self._losses)):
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
            with self._wearing(self._average):
                held_out[:] = self._steps.score(validation)
        self._held_out = np.vstack([self._held_out, held_out])
        trained_rows = max((train.total_rows - held_rows).sum(), 1)
        self._losses = np.append(self._losses, sums[0].sum() / trained_rows)
        members = self._still_kept()
        for kept, average in zip(self._kept, self._average, strict=True):
            kept[members] = average[members]

    def _best_epochs(self) -> Ints:
        return np.asarray(self._held_out.argmin(axis=0) + 1)

    def _still_kept(self) -> Bools:
        """The members for which this epoch's weights replace those kept so far."""
        if not self.recipe.early_stopping:
            return np.ones(self.recipe.members, bool)
        past = _PAST_THE_BEST if self.recipe.members > 1 else 1
        return len(self._losses) <= np.round(past * self._best_epochs())

    def _finished(self) -> bool:
        done, patience = len(self._losses), self.recipe.patience
        if done >= self.recipe.epochs:
            return True
        if not self.recipe.early_stopping or done <= patience:
            return False
        best_then = self._held_out[:-patience].min(axis=0)
        gains = best_then - self._held_out.min(axis=0)
        return bool((gains <= self.recipe.least_gain * best_then).all())

    @contextmanager
    def _wearing(self, weights: list[np.ndarray]) -> Iterator[None]:
        own = self.network.get_weights()
        self.network.set_weights(weights)
        yield
        self.network.set_weights(own)
