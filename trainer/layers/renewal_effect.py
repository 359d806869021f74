"""What a renewal that falls in an interval adds to that interval's hazard."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.layers.layout import Shape, add_normal_weight, batch_first, batch_last

# The times over which an effect may fade, in widths of the first interval.
_FADES = (np.inf, 8.0, 1.5)
# It keeps an interval with no renewal from weighing infinitely.
_FLOOR = 0.1


@keras.saving.register_keras_serializable("churncast")
class RenewalEffect(keras.layers.Layer):
    """Logits for the renewals in each interval, with a strength that depends on the customer.

    Renewals repeat, so the time to the next one says how many fall in every interval, however far
    ahead. An interval's input is the log of that number over its average. The hidden units give a
    coefficient for each cycle, once as a constant and twice fading with time.

    It takes hidden units of shape (batch, members, units) and the times to the next renewals, of
    shape (batch, cycles). It gives (batch, members, intervals), to add to `HazardHead`'s logits.

    Args:
        edges: The upper edges of the intervals.
        cycles: The length of each cycle, in the same unit.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> layer = RenewalEffect(edges=[7, 14, 30], cycles=[30.4])
        >>> tuple(layer(np.ones((2, 4, 8), "float32"), np.float32([[3], [20]])).shape)
        (2, 4, 3)
    """

    def __init__(self, edges: Sequence[float], cycles: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.edges, self.cycles = tuple(edges), tuple(cycles)

    def build(self, hidden_shape: Shape) -> None:
        shape = hidden_shape[1], len(self.cycles) * len(_FADES)
        self.kernel = add_normal_weight(self, "kernel", (*shape, hidden_shape[2]))
        self.bias = add_normal_weight(self, "bias", (*shape, 1))

    def call(self, hidden: tf.Tensor, waits: tf.Tensor) -> tf.Tensor:
        edges = np.array([0, *self.edges], np.float32)
        cycles = np.array(self.cycles, np.float32)[:, None, None]
        waits = batch_last(waits)[:, None]
        is_known = tf.math.is_finite(waits)
        # Months differ in length, so a wait can be a little over its cycle's.
        passed = tf.nn.relu(
            tf.floor((edges[:, None] - tf.where(is_known, waits, 1.0)) / cycles) + 1
        )
        usual = np.diff(edges)[:, None] / cycles
        inputs = tf.math.log((passed[:, 1:] - passed[:, :-1] + _FLOOR) / (usual + _FLOOR))
        inputs = tf.where(is_known, inputs, 0.0)

        members, count = self.kernel.shape[0], len(self.cycles)
        coefficients = self.kernel.value @ batch_last(hidden) + self.bias.value
        coefficients = tf.reshape(coefficients, [members, count, len(_FADES), -1])
        fades = np.exp(-edges[:-1, None] / (edges[1] * np.array(_FADES))).astype(np.float32)
        strength = sum(
            fades[:, fade, None] * coefficients[:, :, fade, None] for fade in range(len(_FADES))
        )
        return batch_first(tf.reduce_sum(strength * inputs, axis=1))

    def compute_output_shape(self, hidden_shape: Shape) -> Shape:
        return *hidden_shape[:-1], len(self.edges)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "edges": list(self.edges), "cycles": list(self.cycles)}
