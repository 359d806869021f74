"""The bias and the activation of an ensemble's hidden layer."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.layers.layout import Shape, add_normal_weight, batch_first, batch_last


@keras.saving.register_keras_serializable("churncast")
class PeriodicReLU(keras.layers.Layer):
    """Adds a bias, and applies a sine-like function to the first units and a ReLU to the rest.

    The periodic units act as random Fourier features. They let a customer borrow from those who
    are much like them, as trees do and as ReLUs are slow to. It takes float32 of shape (batch,
    members, units), and gives the same shape.

    Args:
        periodic: How many units are periodic. With 0, this is a plain ReLU.
        seed: Fixes the periodic units' phases.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> PeriodicReLU()(np.float32([[[-1.0, 2.0]]])).numpy().tolist()
        [[[0.0, 2.0]]]
    """

    def __init__(self, periodic: int = 0, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.periodic, self.seed = periodic, seed

    def build(self, input_shape: Shape) -> None:
        self.bias = add_normal_weight(self, "bias", (*input_shape[1:], 1))
        self._phases = np.random.default_rng(self.seed).random(self.bias.shape, np.float32)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        inputs = batch_last(inputs) + self.bias.value
        if not self.periodic:
            return batch_first(tf.nn.relu(inputs))
        waves, others = tf.split(inputs, [self.periodic, inputs.shape[1] - self.periodic], axis=1)
        waves = _near_sine(waves * (0.5 / np.pi) + self._phases[:, : self.periodic])
        return batch_first(tf.concat([waves, tf.nn.relu(others)], axis=1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "periodic": self.periodic, "seed": self.seed}


def _near_sine(turns: tf.Tensor) -> tf.Tensor:
    """Close to sin(2 pi turns), from two parabolas, which are several times quicker."""
    turn = turns - tf.stop_gradient(tf.floor(turns + 0.5))
    return 8 * turn * (1 - 2 * tf.abs(turn))
