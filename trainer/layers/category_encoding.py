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
        # Each output stands for one value of one category.
        outputs = [
            (category, code, len(own), count / max(own.sum(), 1))
            for category, own in enumerate(self._counts)
            for code, count in enumerate(own[:MOST_ONE_HOT_VALUES])
        ]
        columns = np.array(outputs).reshape(-1, 4).T[..., None]
        self._categories, self._codes, self._unseen_codes = columns[:3].astype(np.int32)
        self._shares = columns[3].astype(np.float32)
        self.variance = _HEIGHT**2 * float((self._shares * (1 - self._shares)).sum())
        """The outputs' summed variance, by which the next layer's first weights are scaled."""
        self.width = len(outputs)

    def call(self, codes: tf.Tensor) -> tf.Tensor:
        own = tf.gather(batch_last(codes), self._categories[:, 0])
        hot = tf.cast(own == self._codes, tf.float32)
        is_known = tf.cast(own < self._unseen_codes, tf.float32)
        return batch_first((hot - self._shares) * (_HEIGHT * is_known))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "counts": [own.tolist() for own in self._counts]}
