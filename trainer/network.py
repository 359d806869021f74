"""The hazard network: several members packed into the same matrix products."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import keras
import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.manifest import Manifest
from churncore.recalibration import Recalibration
from trainer.encoding import CategoryEncoding, Coding, NumberEncoding
from trainer.recipe import Recipe

_COSINES = 4
_FREE_SCALE = 0.1
_EMBEDDING_WIDTH = 4
# A value with few rows must be pulled towards the average, like a random effect.
_EMBEDDING_L2 = 10
_BASELINE_L2 = 0.3
# The spread of a first-layer unit's input at the start, for a ReLU and for a wave (in radians).
_RELU_SPREAD, _WAVE_SPREAD = 0.5, 2.0


class HazardNetwork(keras.Model):
    """Raw features to each member's logits of the hazard in each interval.

    A logit is a free baseline plus an effect of the features. The effect is a few cosines over the
    intervals, which keeps it smooth, and a small free term for what is not, such as a renewal. A
    linear path may run around the hidden layers.

    Some units of the first layer are periodic. They act as random Fourier features, which let a
    customer borrow from those who are much like them, as trees do and ReLUs are slow to.

    Every weight has the members as its first axis. Every activation has the rows as its last, so
    that each operation runs along contiguous memory.
    """

    def __init__(self, manifest: Manifest, recipe: Recipe, hazards: Floats, seed: int) -> None:
        super().__init__()
        schema, statistics = manifest.table, manifest.statistics
        vocabularies = [statistics.categories[key] for key in schema.keys("category")]
        numbers = [statistics.numbers[key] for key in schema.keys("number")]
        self.coding = Coding(manifest)
        self.number_encoding = NumberEncoding(numbers, recipe.ramps)
        self.category_encoding = CategoryEncoding(vocabularies)

        self.members, self.intervals = recipe.members, len(manifest.intervals)
        self._proportional = recipe.kind == "proportional"
        self._random = np.random.default_rng(seed)
        basis = _cosines(self.intervals, 1 if self._proportional else _COSINES)
        self._basis = np.broadcast_to(basis, (self.members, *basis.shape))
        widths, terms = recipe.hidden, basis.shape[1]
        first, last = (widths[0], widths[-1]) if widths else (0, 0)

        linear = terms if recipe.linear_path or not widths else 0

        self._is_wave = np.arange(first)[:, None] < round(first * recipe.waves)
        self._phases = self._random.random((self.members, first, 1), np.float32)
        encodings = self.number_encoding, self.category_encoding
        spreads = np.where(self._is_wave, _WAVE_SPREAD, _RELU_SPREAD) / np.sqrt(
            max(sum(encoding.variance for encoding in encodings), 1)
        )
        self.first_kernel = self._weight(
            (first + linear, sum(encoding.width for encoding in encodings)),
            np.vstack([spreads, np.zeros((linear, 1))]),
        )
        sizes = [len(values) for values in vocabularies]
        self._embedded = [i for i, size in enumerate(sizes) if size > CategoryEncoding.MOST_VALUES]
        self.embeddings = [self._weight((sizes[i] + 1, _EMBEDDING_WIDTH)) for i in self._embedded]
        self.embedding_kernels = [
            self._weight((first + linear, _EMBEDDING_WIDTH), 0.3) for _ in self._embedded
        ]
        self.kernels = [self._weight((new, old), np.sqrt(2 / old)) for old, new in pairwise(widths)]
        self.biases = [self._weight((width, 1)) for width in widths]
        self.smooth_kernel = self._weight((terms, last))
        self.free_kernel = self._weight((0 if self._proportional else self.intervals, last))
        # Training sets out from these hazards for everyone, and returns to them where data is thin.
        odds = -np.log1p(-hazards) if self._proportional else hazards / (1 - hazards)
        self._start = np.log(odds).astype(np.float32)[:, None]
        self.baseline = self._weight((self.intervals, 1))
        self.built = True

    def penalties(self, l2: float) -> dict[int, float]:
        """The weight of half the squares of each penalised variable, by the variable's `id`."""
        kernels = [self.first_kernel, *self.kernels, self.smooth_kernel, self.free_kernel]
        return (
            dict.fromkeys(map(id, [*kernels, *self.embedding_kernels]), l2)
            | dict.fromkeys(map(id, self.embeddings), l2 + _EMBEDDING_L2)
            | {id(self.baseline): _BASELINE_L2}
        )

    def call(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """From raw features by key to logits of shape (members, intervals, rows)."""
        return self.logits(*self.coding.call(features))

    def logits(
        self, numbers: tf.Tensor, codes: tf.Tensor, masks: Sequence[tf.Tensor] = ()
    ) -> tf.Tensor:
        """From what `Coding` gives to logits. `masks` drop units of each hidden layer."""
        first = self._first_layer(tf.transpose(numbers), tf.transpose(codes))
        hidden, linear = first[:, : len(self._is_wave)], first[:, len(self._is_wave) :]
        for layer, bias in enumerate(self.biases):
            inputs = (self.kernels[layer - 1].value @ hidden if layer else hidden) + bias.value
            hidden = tf.nn.relu(inputs)
            if layer == 0 and self._is_wave.any():
                hidden = tf.where(self._is_wave, _wave(inputs / (2 * np.pi) + self._phases), hidden)
            if masks:
                hidden *= masks[layer]

        kernel = tf.matmul(self._basis, self.smooth_kernel.value)
        if not self._proportional:
            kernel += _FREE_SCALE * self.free_kernel.value
        scores = (self.baseline.value + self._start) + kernel @ hidden
        if linear.shape[1]:
            scores += tf.matmul(self._basis, linear)
        if self._proportional:
            # The score is the log of a rate, so that it multiplies the rate in every interval.
            return logit_of_rate(tf.exp(tf.clip_by_value(scores, -30.0, 10.0)))
        return scores

    def _first_layer(self, numbers: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        blocks = [self.number_encoding.call(numbers), *self.category_encoding.call(codes)]
        # The members share their inputs, so their first layers are one tall product.
        members, height, width = self.first_kernel.shape
        tall = tf.reshape(self.first_kernel.value, [members * height, width])
        first = tf.reshape(tall @ tf.concat(blocks, 0), [members, height, tf.shape(numbers)[1]])
        embedded = zip(self._embedded, self.embeddings, self.embedding_kernels, strict=True)
        for index, table, kernel in embedded:
            vectors = tf.gather(table.value, codes[index], axis=1)
            first += tf.matmul(kernel.value, vectors, transpose_b=True)
        return first

    def _weight(self, shape: tuple[int, int], deviation: float | Floats = 0) -> keras.Variable:
        values = (self._random.normal(size=(self.members, *shape)) * deviation).astype(np.float32)
        return self.add_weight(shape=values.shape, initializer=lambda shape, dtype: values)


def member_log_survival(logits: tf.Tensor) -> tf.Tensor:
    """The log of the cumulative product of (1 - hazard), in the shape of the logits."""
    return _cumulative(tf.nn.softplus(logits))


def recalibrated(logs: tf.Tensor, recalibration: Recalibration | None) -> tf.Tensor:
    """Log S with its rates corrected. The intervals are the last axis but one."""
    if recalibration is None:
        return logs
    shifts = np.array(recalibration.shifts, np.float32)[:, None]
    return _cumulative(tf.exp(recalibration.slope * tf.math.log(rates(logs)) + shifts))


def _cumulative(rates: tf.Tensor) -> tf.Tensor:
    # A product with a triangle of ones is a cumulative sum, and compiles to far quicker code.
    *members, intervals, _ = rates.shape
    return tf.matmul(-np.tril(np.ones((*members, intervals, intervals), np.float32)), rates)


def log_survival(logits: tf.Tensor) -> tf.Tensor:
    """The log of the members' mean curve, (intervals, rows). It survives an underflow of S."""
    logs = member_log_survival(logits)
    if logs.shape[0] == 1:
        return logs[0]
    highest = tf.reduce_max(logs, axis=0)
    return highest + tf.math.log(tf.reduce_mean(tf.exp(logs - highest), axis=0))


def rates(logs: tf.Tensor) -> tf.Tensor:
    """-log(1 - hazard) in each interval, from `log_survival`."""
    before = tf.concat([tf.zeros_like(logs[..., :1, :]), logs[..., :-1, :]], axis=-2)
    return tf.maximum(before - logs, 1e-12)


def logit_of_rate(rate: tf.Tensor) -> tf.Tensor:
    """The logit of the hazard 1 - exp(-rate)."""
    return rate + tf.math.log(-tf.math.expm1(-rate))


def _wave(turns: tf.Tensor) -> tf.Tensor:
    """Close to sin(2 pi turns), from two parabolas, which are several times quicker."""
    turn = turns - tf.stop_gradient(tf.floor(turns + 0.5))
    return 8 * turn * (1 - 2 * tf.abs(turn))


def _cosines(intervals: int, count: int) -> Floats:
    """Columns of a constant and slow cosines over the intervals, each weaker than the last."""
    orders = np.arange(min(count, intervals))
    waves = np.cos(np.pi * orders * (np.arange(intervals)[:, None] + 0.5) / intervals)
    return np.asarray(waves / (1 + orders / 2), np.float32)
