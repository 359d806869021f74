"""Fitting a network: epochs, weight averaging and early stopping."""

from collections.abc import Callable, Iterator
from churncore.config import Learning
from churncore.manifest import Manifest
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.console import progress
from churncore.errors import ChurncastError
from trainer.dataset import Dataset
from trainer.network import HazardNetwork, X
from trainer.recipe import recipe_for
from churncore.kaplan_meier import grid_hazards
from trainer.steps import Steps


@dataclass(frozen=True)
class Epoch:
    """The mean loss for each row in one pass over the training split."""

    number: int
    loss: float
    held_out_loss: float | None
    """On the validation split for a single network, and on their own folds for members."""


class Fit:
    """A training in progress. Its whole state is `state`, so it can stop and go on elsewhere."""

    def __init__(
        self, manifest: Manifest, train: Dataset, validation: Dataset, learning: Learning
    ) -> None:
        seed = learning.seed
        recipe = recipe_for(train.rows, learning.model, learning.training)
        self.network = network = HazardNetwork(manifest, recipe, seed)
        network.start_at(grid_hazards(train.label_sums, manifest.intervals))
        self._network, self._recipe, self._train = network, recipe, train
        self._validation = validation if recipe.members == 1 and validation.rows else None
        self._folded = recipe.early_stopping and self._validation is None
        self._steps = Steps(network, recipe, train, seed, self._folded)
        self._average, self._best = network.get_weights(), network.get_weights()
        self._held_out = np.zeros((0, recipe.members))
        self._losses = np.zeros(0)

    @property
    def history(self) -> list[Epoch]:
        """The epochs so far."""
        scored = self._folded or self._validation is not None
        return [
            Epoch(number, float(loss), float(held.mean()) if scored else None)
            for number, (loss, held) in enumerate(zip(self._losses, self._held_out, strict=True), 1)
        ]

    def epochs(self) -> Iterator[Epoch]:
        """Train to the end, and leave the network with its best weights."""
        while not self._finished():
            self._epoch()
            yield self.history[-1]
        self._network.set_weights(self._best)

    def _finished(self) -> bool:
        if len(self._losses) >= self._recipe.epochs:
            return True
        if not self._recipe.early_stopping or not len(self._losses):
            return False
        waited = len(self._losses) - 1 - self._watched().argmin(axis=0)
        return bool(waited.min() >= X.get("patience", 10))

    def _watched(self):
        if X.get("shared"):
            return np.broadcast_to(self._held_out.mean(1, keepdims=True), self._held_out.shape)
        return self._held_out

    def _epoch(self) -> None:
        network, steps = self._network, self._steps
        sums = np.zeros((2, network.members))
        for taken, some in steps.epoch(len(self._losses)):
            sums += some
            done = int(steps.optimizer.iterations.numpy())
            share = min(1, taken / (X.get("ema", 0.2) * done))
            for average, weight in zip(self._average, network.get_weights(), strict=True):
                average += share * (weight - average)
        if not np.isfinite(sums).all():
            raise ChurncastError("Training diverged. Lower training.learning_rate.")
        held_out = sums[1] / np.maximum(steps.held_rows, 1)
        if self._validation is not None:
            current = network.get_weights()
            network.set_weights(self._average)
            held_out = steps.score(self._validation)
            network.set_weights(current)
        self._losses = np.append(
            self._losses, sums[0].sum() / (self._train.rows - steps.held_rows).sum()
        )
        self._held_out = np.vstack([self._held_out, held_out])
        watched = self._watched()
        better = (watched[-1] <= watched.min(axis=0)) | (not self._recipe.early_stopping)
        for best, average in zip(self._best, self._average, strict=True):
            best[better] = average[better]
