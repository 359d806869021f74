"""Gradient steps, many to a compiled call, so that Python stays out of the inner loop."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from churncore.arrays import Floats, Ints
from trainer.dataset import LONGEST_RUN, Dataset, Tensors, unpacked
from trainer.loss import hazard_loss
from trainer.network import HazardNetwork, log_survival, logit_of_rate, rates
from trainer.recipe import Recipe
from trainer.tracing import traced

_ROWS_IN_A_CALL = 131_072
_FEWEST_RUNS_IN_A_BATCH = 64
_FEWEST_FOLDS = 8
_MASKS = 8


class Steps:
    """Trains a network on a dataset. With `folded`, each member is kept from a fold of it."""

    def __init__(
        self, network: HazardNetwork, recipe: Recipe, data: Dataset, seed: int, folded: bool
    ) -> None:
        self._network, self._data, self._seed = network, data, seed
        self._batch = min(recipe.batch_size, data.total_rows)
        # Rows are stored in a random order, so it is enough to shuffle short runs of them, which
        # are far quicker to fetch.
        self._run = math.gcd(LONGEST_RUN, self._batch)
        while self._run > 1 and self._batch < self._run * _FEWEST_RUNS_IN_A_BATCH:
            self._run //= 2

        self._folds = max(recipe.members, _FEWEST_FOLDS)
        self._held_out = np.arange(recipe.members, dtype=np.int32) % self._folds
        if not folded:
            self._held_out[:] = self._folds
        customers = data.tensors.customers.numpy()[: data.rows]
        sizes = np.bincount(customers % self._folds, minlength=self._folds + 1)
        self.held_rows = data.team.total(sizes[self._held_out])
        self._penalties = network.penalties(recipe.l2)

        # Drawing dropout masks costs more than the rest of a step. Rows come in a new order each
        # epoch, so a few masks that are drawn once, and taken in turn, serve as well.
        random = np.random.default_rng(seed)
        widths = recipe.hidden if recipe.dropout else []
        draws = (
            random.random((_MASKS, recipe.members, w, self._batch), np.float32) for w in widths
        )
        self._masks = [
            tf.Variable((draw >= recipe.dropout) / np.float32(1 - recipe.dropout)) for draw in draws
        ]

        self._weights = [weight for weight in network.trainable_weights if 0 not in weight.shape]
        self.optimizer = keras.optimizers.Adam(recipe.learning_rate)
        self.optimizer.build(self._weights)
        self._train = self._over_batches(self._step, (2, recipe.members))
        self._score = self._over_batches(self._loss, ())

    def epoch(self, number: int) -> Iterator[tuple[float, Floats]]:
        """Pass over the data, giving each call's share of the epoch and its summed losses.

        The losses have a column for each member, a row for the customers trained on, and a row for
        those held out. These go through the network anyway, so scoring them costs nothing.
        """
        team = self._data.team
        random = np.random.default_rng([self._seed, number])
        calls = self._calls(self._data, random.permutation)
        for steps, picks in calls:
            losses = team.total(self._train(steps, picks, self._data.tensors))
            if team.size > 1:
                self._network.set_weights(team.mean(self._network.get_weights()))
            yield 1 / len(calls), losses

    def score(self, data: Dataset) -> float:
        """The mean loss, on other data, of the members' mean curve."""
        sums = [self._score(*call, data.tensors) for call in self._calls(data, np.arange)]
        return float(data.team.total(np.sum(sums, dtype=float)) / data.total_rows)

    def _calls(self, data: Dataset, order: Callable[[int], Ints]) -> list[tuple[np.int32, Ints]]:
        """Each call's number of steps, and the runs of each step. Padding fills the last.

        Every worker makes the same number of calls.
        """
        runs, in_a_batch = -(-data.rows // self._run), self._batch // self._run
        steps = -(-runs // in_a_batch)
        calls = -(-data.total_rows // (data.team.size * _ROWS_IN_A_CALL))
        most = max(-(-steps // calls), 1)
        picks = np.full((calls, most, in_a_batch), runs, np.int32)
        picks.reshape(-1)[:runs] = order(runs)
        counts = np.clip(steps - most * np.arange(calls), 0, most).astype(np.int32)
        return list(zip(counts, picks, strict=True))

    def _over_batches(
        self, function: Callable[[Tensors], tf.Tensor], shape: tuple[int, ...]
    ) -> Any:
        """A compiled loop that sums a function over the batches that `picks` make."""

        def batch(tensor: tf.Tensor, runs: tf.Tensor) -> tf.Tensor:
            rows, *rest = tensor.shape
            in_runs = tf.reshape(tensor, [rows // self._run, self._run, *rest])
            return tf.reshape(tf.gather(in_runs, runs), [self._batch, *rest])

        def loop(steps: tf.Tensor, picks: tf.Tensor, data: Tensors) -> tf.Tensor:
            def body(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                return index + 1, total + function(Tensors(*(batch(t, picks[index]) for t in data)))

            return tf.while_loop(lambda index, _: index < steps, body, (0, tf.zeros(shape)))[1]

        return traced(loop, compiled=True)

    def _step(self, batch: Tensors) -> tf.Tensor:
        held = batch.customers % self._folds == self._held_out[:, None]
        turn = tf.cast(self.optimizer.iterations, tf.int32) % _MASKS
        masks = [tf.where(held[:, None], 1.0, tf.gather(mask, turn)) for mask in self._masks]
        sides = tf.cast(tf.stack([~held, held]), tf.float32)
        with tf.GradientTape() as tape:
            logits = self._network.logits(batch.numbers, batch.codes, masks)
            losses = hazard_loss(*unpacked(batch.labels), logits)
        values = [weight.value for weight in self._weights]
        gradients = tape.gradient(losses, values, output_gradients=sides[0] / self._batch)
        for index, weight in enumerate(self._weights):
            if penalty := self._penalties.get(id(weight)):
                pull = penalty / self._data.total_rows * weight.value
                gradients[index] = tf.convert_to_tensor(gradients[index]) + pull
        self.optimizer.apply(gradients, self._weights)
        return tf.reduce_sum(sides * losses, axis=-1)

    def _loss(self, batch: Tensors) -> tf.Tensor:
        logs = log_survival(self._network.logits(batch.numbers, batch.codes))
        return tf.reduce_sum(hazard_loss(*unpacked(batch.labels), logit_of_rate(rates(logs))))
