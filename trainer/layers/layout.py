"""Moving the batch axis to the end and back, and drawing the layers' first weights.

Inside a layer the batch is the last axis, so that each operation runs along contiguous memory.
Between two layers the transposes cancel, and the compiler removes them.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

Shape = Sequence[int | None]


def batch_last(tensor: tf.Tensor) -> tf.Tensor:
    """From shape (batch, ...) to (..., batch)."""
    return tf.transpose(tensor, [*range(1, len(tensor.shape)), 0])


def batch_first(tensor: tf.Tensor) -> tf.Tensor:
    """From shape (..., batch) to (batch, ...)."""
    rank = len(tensor.shape)
    return tf.transpose(tensor, [rank - 1, *range(rank - 1)])


def add_normal_weight(
    layer: keras.layers.Layer,
    name: str,
    shape: Shape,
    deviation: ArrayLike = 0,
    seed: int | None = None,
) -> keras.Variable:
    """Give a layer a weight that starts as normal noise. NumPy draws it, with no tracing."""
    values = np.random.default_rng(seed).normal(size=np.array(shape)) * np.asarray(deviation)
    return layer.add_weight(
        name=name, shape=values.shape, initializer=lambda shape, dtype: values.astype(dtype)
    )
