"""Categories as the network's inputs."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.layers.layout import Shape, batch_first, batch_last

MOST_ONE_HOT_VALUES = 32
_HEIGHT = 2.0  # With this, a two-valued category weighs as much as a z-score.


@keras.saving.register_keras_serializable("churncast")
class CategoryEncoding(keras.layers.Layer):
    """Each category's 32 commonest values one-hot, centred so that an unseen value is the average.

    It takes the int32 codes of `CategoryLookup`, of shape (batch, categories), and gives float32
    of shape (batch, `width`).

    Args:
        counts: For each category, how many training rows had each value, commonest first.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> (CategoryEncoding([[3, 1]])(np.int32([[0], [2]])).numpy() + 0).tolist()
        [[0.5, -0.5], [0.0, 0.0]]
    """

    def __init__(self, counts: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._counts = tuple(np.array(own, int) for own in counts)
        self._shares = tuple(
            (own[:MOST_ONE_HOT_VALUES, None] / max(own.sum(), 1)).astype(np.float32)
            for own in self._counts
        )
        self.variance = float(sum(_HEIGHT**2 * (s * (1 - s)).sum() for s in self._shares))
        """The outputs' summed variance, by which the next layer's first weights are scaled."""
        self.width = sum(map(len, self._shares))

    def call(self, codes: tf.Tensor) -> tf.Tensor:
        codes = batch_last(codes)
        blocks = [tf.zeros([0, tf.shape(codes)[1]])]
        for index, (shares, counts) in enumerate(zip(self._shares, self._counts, strict=True)):
            own = codes[index]
            hot = tf.cast(own == np.arange(len(shares), dtype=np.int32)[:, None], tf.float32)
            blocks.append((hot - shares) * (_HEIGHT * tf.cast(own < len(counts), tf.float32)))
        return batch_first(tf.concat(blocks, axis=0))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "counts": [own.tolist() for own in self._counts]}
