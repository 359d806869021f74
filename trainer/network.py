"""The hazard network: several members packed into the same matrix products."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.manifest import Manifest
from trainer.encoding import CategoryEncoding, Coding, NumberEncoding
from trainer.recipe import Recipe
import os, json

X = json.loads(os.environ.get("X", "{}"))

_COSINES = 4
_FREE_SCALE = 0.1
_EMBEDDING_WIDTH = 4


class HazardNetwork(keras.Model):
    """Raw features to each member's logits of the hazard in each interval.

    A logit is a free baseline plus an effect of the features. The effect is a few cosines over the
    intervals, which keeps it smooth, and a small free term for what is not, such as a renewal. A
    linear path runs around the hidden layers. Every weight has the members as its first axis.
    """

    def __init__(self, manifest: Manifest, recipe: Recipe, seed: int) -> None:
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
        self._basis = _cosines(self.intervals, 1 if self._proportional else X.get("cos", _COSINES))
        terms = self._basis.shape[1]

        self._embedded = [
            index
            for index, values in enumerate(vocabularies)
            if len(values) > CategoryEncoding.MOST_VALUES
        ]
        self.embeddings = [
            self._weight((len(vocabularies[index]) + 1, _EMBEDDING_WIDTH), 0)
            for index in self._embedded
        ]
        inputs = self.number_encoding.width + self.category_encoding.width
        widths = recipe.hidden
        first, last = (widths[0], widths[-1]) if widths else (0, 0)
        spread = np.append(np.full(first, X.get("init", 1) / np.sqrt(inputs + 1)), np.zeros(terms))
        self.first_kernel = self._weight((first + terms, inputs), spread[:, None])
        self.embedding_kernels = [
            self._weight((first + terms, _EMBEDDING_WIDTH), 0.3) for _ in self._embedded
        ]
        self.kernels = [
            self._weight((after, before), np.sqrt(2 / before)) for before, after in pairwise(widths)
        ]
        self.biases = [self._weight((width, 1), 0) for width in widths]
        self.smooth_kernel = self._weight((terms, last), 0)
        self.free_kernel = self._weight((0 if self._proportional else self.intervals, last), 0)
        self.baseline = self._weight((self.intervals, 1), 0)
        self.built = True

    def start_at(self, hazards: Floats) -> None:
        """Make these every customer's hazards, as the point from which training sets out."""
        logits = (
            np.log(-np.log1p(-hazards)) if self._proportional else np.log(hazards / (1 - hazards))
        )
        self.baseline.assign(
            np.broadcast_to(logits[:, None], self.baseline.shape).astype(np.float32)
        )

    @property
    def penalised(self) -> list[keras.Variable]:
        """The weights that L2 pulls towards 0."""
        outer = [self.first_kernel, self.smooth_kernel, self.free_kernel]
        return [*outer, *self.kernels, *self.embeddings, *self.embedding_kernels]

    def call(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """From raw features by key to logits of shape (members, intervals, rows)."""
        return self.logits(*self.coding.call(features))

    def logits(self, numbers: tf.Tensor, codes: tf.Tensor, masks: Any = None) -> tf.Tensor:
        """From what `Coding` gives to logits. `masks` drop units of each hidden layer."""
        # With the rows as the last axis, every operation runs along contiguous memory.
        numbers, codes = tf.transpose(numbers), tf.transpose(codes)
        encoded = tf.concat(
            [self.number_encoding.call(numbers), *self.category_encoding.call(codes)], axis=0
        )
        # The members share their inputs, so their first layers are one tall product.
        members, height, width = self.first_kernel.shape
        tall = tf.reshape(self.first_kernel.value, [members * height, width])
        first = tf.reshape(tall @ encoded, [members, height, tf.shape(numbers)[1]])
        for index, table, kernel in zip(
            self._embedded, self.embeddings, self.embedding_kernels, strict=True
        ):
            embedded = tf.gather(table.value, codes[index], axis=1)
            first += tf.matmul(kernel.value, embedded, transpose_b=True)

        terms = self._basis.shape[1]
        hidden, linear = first[:, :-terms], first[:, -terms:]
        for layer, bias in enumerate(self.biases):
            hidden = self.kernels[layer - 1].value @ hidden if layer else hidden
            hidden = tf.nn.relu(hidden + bias.value)
            if masks:
                hidden *= masks[layer]

        basis = np.broadcast_to(self._basis, (members, *self._basis.shape))
        kernel = tf.matmul(basis, self.smooth_kernel.value)
        if not self._proportional:
            kernel += X.get("free", _FREE_SCALE) * self.free_kernel.value
        scores = self.baseline.value + tf.matmul(basis, linear) + kernel @ hidden
        return _logit_of_rate(scores) if self._proportional else scores

    def _weight(self, shape: tuple[int, int], deviation: float | Floats) -> keras.Variable:
        values = (self._random.normal(size=(self.members, *shape)) * deviation).astype(np.float32)
        return self.add_weight(shape=values.shape, initializer=lambda shape, dtype: values)


def _cosines(intervals: int, count: int) -> Floats:
    """A constant and slow cosines over the intervals, each weaker than the last."""
    orders = np.arange(min(count, intervals))[:, None]
    waves = np.cos(np.pi * orders * (np.arange(intervals) + 0.5) / intervals)
    return np.asarray(waves / (1 + X.get("decay", 0.5) * orders), np.float32).T


def _logit_of_rate(log_rate: tf.Tensor) -> tf.Tensor:
    """The logit of h = 1 - exp(-rate), so that a risk score multiplies the rate in every interval."""
    rate = tf.exp(tf.clip_by_value(log_rate, -30.0, 10.0))
    return rate + tf.math.log(-tf.math.expm1(-rate))
