"""Gradient steps, many to a compiled call, so that Python stays out of the inner loop."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from churncore.arrays import Floats, Ints
from churncore.parallel import ordered_map
from trainer.chunks import LONGEST_RUN, Chunk, Tensors
from trainer.dataset import Dataset, unpacked
from trainer.loss import hazard_loss
from trainer.network import HazardNetwork, log_survival, logit_of_rate, rates
from trainer.recipe import Recipe
from trainer.tracing import traced

_ROWS_IN_A_CALL = 131_072
_FEWEST_RUNS_IN_A_BATCH = 64
_FEWEST_FOLDS = 8
_MASKS = 8


class Steps:
    """Trains a network on a dataset. With `folded`, each member is kept from a fold of it.

    One small network's step is too short to share between cores. So given two copies of it, each
    takes half of the steps on a core of its own, and they average their weights after every call.
    """

    def __init__(
        self, networks: list[HazardNetwork], recipe: Recipe, data: Dataset, seed: int, folded: bool
    ) -> None:
        self._networks, self._data, self._seed = networks, data, seed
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
        customers = (chunk.tensors().customers.numpy()[: chunk.rows] for chunk in data.chunks)
        sizes = np.sum(
            [np.bincount(some % self._folds, minlength=self._folds + 1) for some in customers],
            axis=0,
        )
        self.held_rows = data.team.total(sizes[self._held_out])
        self._l2 = recipe.l2

        # Drawing dropout masks costs more than the rest of a step. Rows come in a new order each
        # epoch, so a few masks that are drawn once, and taken in turn, serve as well.
        random = np.random.default_rng(seed)
        widths = recipe.hidden if recipe.dropout else []
        draws = (
            random.random((_MASKS, recipe.members, w, self._batch), np.float32) for w in widths
        )
        self._masks = [(draw >= recipe.dropout) / np.float32(1 - recipe.dropout) for draw in draws]

        self._optimizers = [keras.optimizers.Adam(recipe.learning_rate) for _ in networks]
        self._lanes = list(map(self._lane, networks, self._optimizers))
        self._score = traced(self._loop(self._loss, ()), compiled=True)

    @property
    def optimizer_variables(self) -> list[keras.Variable]:
        """The optimizers' state."""
        return [variable for optimizer in self._optimizers for variable in optimizer.variables]

    def epoch(self, number: int) -> Iterator[tuple[float, Floats, list[np.ndarray]]]:
        """Pass over the data, giving each round's share of the epoch, summed losses and weights.

        The losses have a column for each member, a row for the customers trained on, and a row for
        those held out. These go through the network anyway, so scoring them costs nothing.
        """
        data, lanes = self._data, len(self._lanes)
        random = np.random.default_rng([self._seed, number])
        order = random.permutation(len(data.chunks)) if len(data.chunks) > 1 else [0]
        weights = self._networks[0].get_weights()

        def run(lane: Any, call: tuple[Any, ...]) -> Any:
            losses, trained = lane(weights, *call)
            return losses.numpy(), *(weight.numpy() for weight in trained)

        with ThreadPoolExecutor(lanes) as pool:
            for chunk, tensors in _loaded(data.chunks[index] for index in order):
                calls = [
                    (*call, tensors) for call in self._calls(data, chunk, random.permutation, lanes)
                ]
                for first in range(0, len(calls), lanes):
                    results = pool.map(run, self._lanes, calls[first : first + lanes])
                    losses, *weights = (
                        np.mean(some, axis=0) for some in zip(*results, strict=True)
                    )
                    weights = data.team.mean(weights)
                    yield lanes / len(calls) / len(order), data.team.total(lanes * losses), weights
        self._networks[0].set_weights(weights)

    def score(self, data: Dataset) -> float:
        """The mean loss, on other data, of the members' mean curve."""
        calls = (
            (*call, tensors)
            for chunk, tensors in _loaded(data.chunks)
            for call in self._calls(data, chunk, np.arange)
        )
        sums = list(ordered_map(lambda call: self._score(*call), calls, len(self._lanes)))
        return float(data.team.total(np.sum(sums, dtype=float)) / data.total_rows)

    def _calls(
        self, data: Dataset, chunk: Chunk, order: Callable[[int], Ints], lanes: int = 1
    ) -> list[tuple[np.int32, Ints]]:
        """Each call's number of steps, and the runs of each step. Padding fills the last.

        Every worker makes the same number of calls, and every chunk's have one shape.
        """
        in_a_batch = self._batch // self._run
        runs, most_runs = (
            -(-rows // self._run) for rows in (chunk.rows, max(one.rows for one in data.chunks))
        )
        calls = lanes * -(
            -data.total_rows // (data.team.size * len(data.chunks) * lanes * _ROWS_IN_A_CALL)
        )
        most = max(-(-most_runs // (in_a_batch * calls)), 1)
        picks = np.full((calls, most, in_a_batch), runs, np.int32)
        picks.reshape(-1)[:runs] = order(runs)
        counts = np.clip(-(-runs // in_a_batch) - most * np.arange(calls), 0, most).astype(np.int32)
        return list(zip(counts, picks, strict=True))

    def _lane(self, network: HazardNetwork, optimizer: keras.optimizers.Optimizer) -> Any:
        """A compiled call that takes weights, makes steps, and gives the losses and weights."""
        trained = [weight for weight in network.trainable_weights if 0 not in weight.shape]
        optimizer.build(trained)
        # Calls that share a variable wait for each other, so each lane has masks of its own.
        step = partial(self._step, network, optimizer, trained, list(map(tf.Variable, self._masks)))
        loop = self._loop(step, (2, network.members))

        def call(weights: list[tf.Tensor], *batches: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
            for variable, value in zip(network.weights, weights, strict=True):
                variable.assign(value)
            return loop(*batches), [tf.identity(weight.value) for weight in network.weights]

        return traced(call, compiled=True)

    def _loop(self, function: Callable[[Tensors], tf.Tensor], shape: tuple[int, ...]) -> Any:
        """A loop that sums a function over the batches that `picks` make."""

        def batch(tensor: tf.Tensor, runs: tf.Tensor) -> tf.Tensor:
            rows, *rest = tensor.shape
            in_runs = tf.reshape(tensor, [rows // self._run, self._run, *rest])
            return tf.reshape(tf.gather(in_runs, runs), [self._batch, *rest])

        def loop(steps: tf.Tensor, picks: tf.Tensor, data: Tensors) -> tf.Tensor:
            def body(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                return index + 1, total + function(Tensors(*(batch(t, picks[index]) for t in data)))

            return tf.while_loop(lambda index, _: index < steps, body, (0, tf.zeros(shape)))[1]

        return loop

    def _step(
        self,
        network: HazardNetwork,
        optimizer: keras.optimizers.Optimizer,
        weights: list[keras.Variable],
        all_masks: list[tf.Variable],
        batch: Tensors,
    ) -> tf.Tensor:
        held = batch.customers % self._folds == self._held_out[:, None]
        turn = tf.cast(optimizer.iterations, tf.int32) % _MASKS
        masks = [tf.where(held[:, None], 1.0, tf.gather(mask, turn)) for mask in all_masks]
        sides = tf.cast(tf.stack([~held, held]), tf.float32)
        with tf.GradientTape() as tape:
            logits = network.logits(batch.numbers, batch.codes, masks)
            losses = hazard_loss(*unpacked(batch.labels), logits)
        values, penalties = [weight.value for weight in weights], network.penalties(self._l2)
        gradients = tape.gradient(losses, values, output_gradients=sides[0] / self._batch)
        for index, weight in enumerate(weights):
            if penalty := penalties.get(id(weight)):
                pull = penalty / self._data.total_rows * weight.value
                gradients[index] = tf.convert_to_tensor(gradients[index]) + pull
        optimizer.apply(gradients, weights)
        return tf.reduce_sum(sides * losses, axis=-1)

    def _loss(self, batch: Tensors) -> tf.Tensor:
        logs = log_survival(self._networks[0].logits(batch.numbers, batch.codes))
        return tf.reduce_sum(hazard_loss(*unpacked(batch.labels), logit_of_rate(rates(logs))))


def _loaded(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Tensors]]:
    """The chunks with their tensors. The next is read while this one is in use."""
    return ordered_map(lambda chunk: (chunk, chunk.tensors()), chunks, threads=1)
