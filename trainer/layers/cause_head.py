"""From hidden units to the share of each cause among an interval's departures."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.layers.layout import Shape, add_normal_weight, batch_first, batch_last

_COSINES = 3


@keras.saving.register_keras_serializable("churncast")
class CauseHead(keras.layers.Layer):
    """Logits whose softmax over the causes divides each interval's hazard among them.

    A cause's hazard is `HazardHead`'s times its share, which equals one softmax over the causes and
    staying. Each logit is a free baseline plus an effect of the inputs that is smooth over time.

    It takes float32 of shape (batch, members, units), and gives (batch, members, causes,
    intervals). A second argument, `linear`, of shape (batch, members, causes), adds to every
    interval, for a path around the hidden layers. A third, `only`, of shape (batch, intervals),
    marks one interval for each row with a 1. The result then has just that one, which is all that
    a loss needs.

    Args:
        shares: Everyone's share of each cause in each interval at the start, as a list by cause.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> logits = CauseHead([[0.75], [0.25]])(np.ones((1, 1, 8), "float32"))
        >>> tf.nn.softmax(logits, axis=2).numpy().astype(float).round(2).ravel().tolist()
        [0.75, 0.25]
    """

    def __init__(self, shares: Sequence[Sequence[float]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._shares = np.array(shares, float)
        self.causes, self.intervals = self._shares.shape

    def build(self, hidden_shape: Shape) -> None:
        _, members, units = hidden_shape
        self.kernel = add_normal_weight(self, "kernel", (members, self.causes * _COSINES, units))
        self.baseline = add_normal_weight(self, "baseline", (members, *self._shares.shape, 1))

    def call(
        self, hidden: tf.Tensor, linear: tf.Tensor | None = None, only: tf.Tensor | None = None
    ) -> tf.Tensor:
        members, orders = self.kernel.shape[0], np.arange(_COSINES)
        middles = (np.arange(self.intervals)[:, None] + 0.5) / self.intervals
        cosines = (np.cos(np.pi * orders * middles) / (1 + orders)).astype(np.float32)
        terms = self.kernel.value @ batch_last(hidden)
        terms = tf.reshape(terms, [members, self.causes, _COSINES, tf.shape(hidden)[0]])
        start = self.baseline.value + np.log(self._shares[..., None]).astype(np.float32)
        if only is None:
            cosines = np.broadcast_to(cosines, (members, self.causes, *cosines.shape))
            logits = start + tf.matmul(cosines, terms)
        else:
            only = batch_last(only)
            start = tf.reshape(start, [-1, self.intervals]) @ only
            logits = tf.reshape(start, [members, self.causes, 1, -1])
            logits += tf.reduce_sum(tf.matmul(cosines.T, only) * terms, axis=2, keepdims=True)
        return batch_first(logits if linear is None else logits + batch_last(linear)[:, :, None])

    def compute_output_shape(self, hidden_shape: Shape) -> Shape:
        return *hidden_shape[:-1], self.causes, self.intervals

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shares": self._shares.tolist()}
