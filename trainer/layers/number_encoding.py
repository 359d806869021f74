"""Numbers as the network's inputs."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from churncore.artifacts.feature_statistics import NumberStatistics, number_statistics
from trainer.layers.layout import Shape, batch_first, batch_last

_CLIPPED_AT = 4.0  # standard deviations
# An input's scale sets how soon training uses it, and a straight line should come before bends.
_PIECE_HEIGHT = 0.5


@keras.saving.register_keras_serializable("churncast")
class NumberEncoding(keras.layers.Layer):
    """Each number as a clipped z-score, a piecewise-linear encoding, and a flag if it is missing.

    A piece rises across one quantile bin and is flat elsewhere, so a weighted sum of the pieces is
    any piecewise-linear function of the number. All are centred, and a missing number (NaN) or an
    infinite one is at the centre. Only a number that was ever missing gets a flag.

    It takes float32 of shape (batch, numbers), and gives (batch, `width`).

    Args:
        statistics: For each number, the fields of a `NumberStatistics`. See `from_data`.
        pieces: How many pieces each number gets. The config calls them `ramps`.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> layer = NumberEncoding.from_data([[1.0], [2.0], [3.0]], pieces=0)
        >>> (layer(np.float32([[2.0], [np.nan]])).numpy() + 0).tolist()
        [[0.0], [0.0]]
    """

    def __init__(
        self, statistics: Sequence[Mapping[str, Any]], pieces: int = 4, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._statistics = tuple(NumberStatistics(**number) for number in statistics)
        self.pieces = pieces
        # A piece is clip((x - origin) * slope + shift, floor, ceiling).
        self._terms = np.zeros((5, 1 + pieces, len(statistics)), np.float32)
        self.variance = 0.0
        """The outputs' summed variance, by which the next layer's first weights are scaled."""
        for index, number in enumerate(self._statistics):
            slope = 1 / number.deviation if number.deviation else 0
            self._terms[:, 0, index] = number.mean, slope, 0, -_CLIPPED_AT, _CLIPPED_AT
            self.variance += bool(slope)
            quantiles = np.asarray(number.quantiles)
            knots = np.unique(quantiles[np.linspace(1, len(quantiles) - 2, pieces + 1).astype(int)])
            for piece, (lower, upper) in enumerate(pairwise(knots) if len(knots) > 2 else (), 1):
                slope = _PIECE_HEIGHT / (upper - lower)
                values = np.clip((quantiles - lower) * slope, 0, _PIECE_HEIGHT)
                mean = values.mean()
                self._terms[:, piece, index] = lower, slope, -mean, -mean, _PIECE_HEIGHT - mean
                self.variance += float(values.var())
        self._flagged = np.flatnonzero([number.missing for number in self._statistics])
        self.width = self._terms[0].size + len(self._flagged)

    @classmethod
    def from_data(cls, numbers: ArrayLike, pieces: int = 4, **kwargs: Any) -> Self:
        """A layer for the columns of a training matrix of shape (rows, numbers)."""
        columns = np.asarray(numbers, float).T
        return cls([number_statistics(column).model_dump() for column in columns], pieces, **kwargs)

    def call(self, numbers: tf.Tensor) -> tf.Tensor:
        numbers = batch_last(numbers)
        origin, slope, shift, floor, ceiling = self._terms[..., None]
        is_given = tf.abs(numbers) < np.inf
        given = tf.where(is_given, numbers, 0.0)
        pieces = tf.maximum(tf.minimum((given - origin) * slope + shift, ceiling), floor)
        pieces *= tf.cast(is_given, tf.float32)
        flat = tf.reshape(pieces, [origin.size, tf.shape(numbers)[1]])
        flags = tf.gather(tf.math.is_nan(numbers), tf.constant(self._flagged, tf.int32))
        return batch_first(tf.concat([flat, tf.cast(flags, tf.float32)], axis=0))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, Any]:
        statistics = [number.model_dump() for number in self._statistics]
        return {**super().get_config(), "statistics": statistics, "pieces": self.pieces}
