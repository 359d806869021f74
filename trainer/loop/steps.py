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
from churncore.execution.parallel import ordered_map
from churncore.survival.recalibration import OutOfFold
from trainer.data.dataset import Dataset, unpacked
from trainer.data.shuffle import LONGEST_RUN, Chunk, Tensors
from trainer.defaults import Hyperparameters
from trainer.layers.hazard_head import logit_of_rate
from trainer.layers.layout import batch_first, batch_last
from trainer.loop.forward import ForwardPass
from trainer.models.curves import cause_shares, log_survival, rates
from trainer.models.hazard import HazardModel
from trainer.models.loss import cause_loss, hazard_loss
from trainer.tracing import traced

_ROWS_IN_A_CALL = 131_072
_FEWEST_RUNS_IN_A_BATCH = 64
_FEWEST_FOLDS = 8
_MASKS = 8
_MOST_UNSEEN_ROWS = 32_768


# Keras's own `fit` takes over twice as long for an epoch of the same network, even with XLA and
# many steps to a call (`benchmarks/keras_fit.py`). That is why this loop exists.
class Steps:
    """Runs a network's gradient steps on a dataset, and computes its loss on other data.

    One small network's step is too short to share between cores. So given two replicas of it, each
    takes half of the steps on a core of its own, and they average their weights after every call.

    Args:
        networks: One or two replicas of the network. The first receives the trained weights.
        hyperparameters: Give the batch size, learning rate, dropout and L2 penalty.
        data: The training split.
        seed: Fixes the order of the rows and the dropout masks.
        folded: Whether each member holds out one fold of the customers, for early stopping.

    Attributes:
        held_rows: The number of rows that each member holds out, shape (members,).
        forward: Predicts with the first network.
    """

    def __init__(
        self,
        networks: list[HazardModel],
        hyperparameters: Hyperparameters,
        data: Dataset,
        seed: int,
        folded: bool,
    ) -> None:
        self._networks, self._data, self._seed = networks, data, seed
        self._batch = min(hyperparameters.batch_size, data.total_rows)
        # Rows are stored in a random order, so it is enough to shuffle short runs of them, which
        # are far quicker to fetch.
        self._run = math.gcd(LONGEST_RUN, self._batch)
        while self._run > 1 and self._batch < self._run * _FEWEST_RUNS_IN_A_BATCH:
            self._run //= 2

        self._folds = max(hyperparameters.members, _FEWEST_FOLDS)
        self._held_out = np.arange(hyperparameters.members, dtype=np.int32) % self._folds
        if not folded:
            self._held_out[:] = self._folds
        customers = (chunk.tensors().customers.numpy()[: chunk.rows] for chunk in data.chunks)
        sizes = np.sum(
            [np.bincount(hashes % self._folds, minlength=self._folds + 1) for hashes in customers],
            axis=0,
        )
        self.held_rows = data.cluster.total(sizes[self._held_out])
        self._l2, self._interval_weights = hyperparameters.l2, hyperparameters.interval_weights

        # Drawing dropout masks costs more than the rest of a step. Rows come in a new order each
        # epoch, so a few masks that are drawn once, and taken in turn, serve as well.
        random = np.random.default_rng(seed)
        widths = hyperparameters.hidden if hyperparameters.dropout else []
        draws = (
            random.random((_MASKS, hyperparameters.members, w, self._batch), np.float32)
            for w in widths
        )
        self._masks = [
            (draw >= hyperparameters.dropout) / np.float32(1 - hyperparameters.dropout)
            for draw in draws
        ]

        self._optimizers = [keras.optimizers.Adam(hyperparameters.learning_rate) for _ in networks]
        self._replicas = list(map(self._replica, networks, self._optimizers, strict=True))
        self.forward = ForwardPass(networks[0])
        self._score = traced(self._loop(self._loss, ()), compiled=True)

    @property
    def optimizer(self) -> keras.optimizers.Optimizer:
        """The first replica's optimizer. The other copies its learning rate at each epoch."""
        return self._optimizers[0]

    @property
    def optimizer_variables(self) -> list[keras.Variable]:
        """The variables of every replica's optimizer, for checkpoints."""
        return [variable for optimizer in self._optimizers for variable in optimizer.variables]

    def epoch(self, number: int) -> Iterator[tuple[float, Floats, list[np.ndarray]]]:
        """Train for one pass over the data, in rounds of one compiled call per replica.

        Args:
            number: The epoch's index, which seeds the order of the rows.

        Yields:
            For each round: its share of the epoch, its summed losses, and the weights after it. The
            losses have the shape (2, members): the rows trained on, then the rows held out.
            Held-out rows go through the network anyway, so scoring them costs nothing.
        """
        data, replicas = self._data, len(self._replicas)
        for other in self._optimizers[1:]:
            other.learning_rate = self.optimizer.learning_rate
        random = np.random.default_rng([self._seed, number])
        order = random.permutation(len(data.chunks)) if len(data.chunks) > 1 else [0]
        weights = self._networks[0].get_weights()

        def run(replica: Any, call: tuple[Any, ...]) -> Any:
            losses, trained = replica(weights, *call)
            return losses.numpy(), *(weight.numpy() for weight in trained)

        with ThreadPoolExecutor(replicas) as pool:
            for chunk, tensors in _loaded(data.chunks[index] for index in order):
                calls = [
                    (*call, tensors)
                    for call in self._calls(data, chunk, random.permutation, replicas)
                ]
                for first in range(0, len(calls), replicas):
                    results = pool.map(run, self._replicas, calls[first : first + replicas])
                    losses, *weights = (
                        np.mean(per_replica, axis=0) for per_replica in zip(*results, strict=True)
                    )
                    weights = data.cluster.mean(weights)
                    yield (
                        replicas / len(calls) / len(order),
                        data.cluster.total(replicas * losses),
                        weights,
                    )
        self._networks[0].set_weights(weights)

    def score(self, data: Dataset) -> float:
        """Compute the mean loss per row of the ensemble's mean survival curve on `data`."""
        calls = (
            (*call, tensors)
            for chunk, tensors in _loaded(data.chunks)
            for call in self._calls(data, chunk, np.arange)
        )
        sums = list(ordered_map(lambda call: self._score(*call), calls, len(self._replicas)))
        return float(data.cluster.total(np.sum(sums, dtype=float)) / data.total_rows)

    def unseen(self, data: Dataset) -> OutOfFold:
        """Predict on a sample of rows, each with a member that was not trained on it.

        `data` is the training split if members hold out folds, or another split for a single
        network.
        """
        network, chunk = self._networks[0], data.chunks[0]
        size = min(chunk.rows, _MOST_UNSEEN_ROWS)  # They are in a random order.
        numbers, codes, labels, customers, _ = (tensor.numpy()[:size] for tensor in chunk.tensors())
        members = customers % self._folds if data is self._data else np.zeros(size, int)
        rows = np.flatnonzero(members < network.members)
        logits, hazards = np.zeros((2, len(rows), network.intervals))
        for block in self.forward.blocks(numbers[rows], codes[rows]):
            own = members[rows[block.rows]]
            logits[block.rows] = block.logits[np.arange(len(own)), own]
            hazards[block.rows] = block.mean_hazards
        labels = labels[rows].astype(float)
        return OutOfFold(logits, hazards, at_risk=np.abs(labels), stayed=(labels >= 0).all(axis=1))

    def _calls(
        self, data: Dataset, chunk: Chunk, order: Callable[[int], Ints], replicas: int = 1
    ) -> list[tuple[np.int32, Ints]]:
        """Divide a chunk's rows among compiled calls. `order` gives the order of the runs of rows.

        Every worker makes the same number of calls, and the calls of every chunk have one shape.

        Returns:
            For each call: its number of steps, and the indices of the runs in each step's batch,
            shape (most steps, runs in a batch). Runs of padding fill the last batch.
        """
        in_a_batch = self._batch // self._run
        runs = math.ceil(chunk.rows / self._run)
        most_runs = math.ceil(max(other.rows for other in data.chunks) / self._run)
        rows_per_round = data.cluster.size * len(data.chunks) * replicas * _ROWS_IN_A_CALL
        calls = replicas * math.ceil(data.total_rows / rows_per_round)
        most = max(math.ceil(most_runs / (in_a_batch * calls)), 1)
        picks = np.full((calls, most, in_a_batch), runs, np.int32)
        picks.reshape(-1)[:runs] = order(runs)
        steps = math.ceil(runs / in_a_batch)
        counts = np.clip(steps - most * np.arange(calls), 0, most).astype(np.int32)
        return list(zip(counts, picks, strict=True))

    def _replica(self, network: HazardModel, optimizer: keras.optimizers.Optimizer) -> Any:
        """Compile one replica's call, from weights and batches to losses and new weights."""
        trained = [weight for weight in network.trainable_weights if 0 not in weight.shape]
        optimizer.build(trained)
        # Calls that share a variable wait for each other, so each replica has masks of its own.
        step = partial(self._step, network, optimizer, trained, list(map(tf.Variable, self._masks)))
        loop = self._loop(step, (2, network.members))

        def call(weights: list[tf.Tensor], *batches: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
            for variable, value in zip(network.weights, weights, strict=True):
                variable.assign(value)
            return loop(*batches), [tf.identity(weight.value) for weight in network.weights]

        return traced(call, compiled=True)

    def _loop(self, function: Callable[[Tensors], tf.Tensor], shape: tuple[int, ...]) -> Any:
        """Build a loop that sums `function`, whose result has `shape`, over a call's batches."""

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
        network: HazardModel,
        optimizer: keras.optimizers.Optimizer,
        weights: list[keras.Variable],
        all_masks: list[tf.Variable],
        batch: Tensors,
    ) -> tf.Tensor:
        """Take one gradient step, and return the summed training and held-out losses per member."""
        held = batch.customers % self._folds == self._held_out[:, None]
        turn = tf.cast(optimizer.iterations, tf.int32) % _MASKS
        masks = [tf.where(held[:, None], 1.0, tf.gather(mask, turn)) for mask in all_masks]
        sides = tf.cast(tf.stack([~held, held]), tf.float32)
        with tf.GradientTape() as tape:
            survived, failed = self._labels(batch)
            leaving = batch_first(tf.sign(failed))
            logits, of_causes = network.all_logits(batch.numbers, batch.codes, masks, leaving)
            losses = hazard_loss(survived, failed, batch_last(logits))
            if of_causes is not None:
                failed = tf.reduce_sum(failed, axis=0, keepdims=True)
                losses += cause_loss(failed, batch.causes, batch_last(of_causes))
        values, penalties = [weight.value for weight in weights], network.penalties(self._l2)
        gradients = tape.gradient(losses, values, output_gradients=sides[0] / self._batch)
        for index, weight in enumerate(weights):
            if penalty := penalties.get(id(weight)):
                pull = penalty / self._data.total_rows * weight.value
                gradients[index] = tf.convert_to_tensor(gradients[index]) + pull
        optimizer.apply(gradients, weights)
        return tf.reduce_sum(sides * losses, axis=-1)

    def _labels(self, batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Return a batch's (survived, failed) labels, times any weights of the intervals."""
        survived, failed = unpacked(batch.labels)
        if self._interval_weights is None:
            return survived, failed
        weights = np.array(self._interval_weights, np.float32)[:, None]
        return weights * survived, weights * failed

    def _loss(self, batch: Tensors) -> tf.Tensor:
        """Compute the summed loss of the ensemble's mean survival curve on one batch."""
        logits, of_causes = self._networks[0].all_logits(batch.numbers, batch.codes)
        survived, failed = self._labels(batch)
        losses = hazard_loss(survived, failed, logit_of_rate(rates(log_survival(logits))))
        if of_causes is not None:
            losses += cause_loss(failed, batch.causes, tf.math.log(cause_shares(of_causes) + 1e-30))
        return tf.reduce_sum(losses)


def _loaded(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Tensors]]:
    """Yield each chunk with its tensors, reading the next while this one is in use."""
    return ordered_map(lambda chunk: (chunk, chunk.tensors()), chunks, threads=1)
