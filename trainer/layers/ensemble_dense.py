"""The dense layers of all members of an ensemble, as one matrix product."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.layers.layout import Shape, add_normal_weight, batch_first, batch_last


@keras.saving.register_keras_serializable("churncast")
class EnsembleDense(keras.layers.Layer):
    """A linear layer with weights of its own for each member. `PeriodicReLU` adds the bias.

    It takes float32 of shape (batch, inputs), which all members share, or (batch, members,
    inputs). It gives (batch, members, units).

    Args:
        units: The width of each member's output.
        members: How many networks the ensemble has.
        deviations: The standard deviation of each unit's first weights. Default: He's.
        seed: Fixes the first weights.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> tuple(EnsembleDense(units=16, members=4)(np.zeros((2, 5), "float32")).shape)
        (2, 4, 16)
    """

    def __init__(
        self,
        units: int,
        members: int = 1,
        deviations: Sequence[float] | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.members, self.seed = units, members, seed
        self.deviations = None if deviations is None else tuple(map(float, deviations))

    def build(self, input_shape: Shape) -> None:
        inputs = input_shape[-1] or 0
        deviations = np.array(self.deviations or [np.sqrt(2 / max(inputs, 1))])[:, None]
        shape = self.members, self.units, inputs
        self.kernel = add_normal_weight(self, "kernel", shape, deviations, self.seed)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        inputs = batch_last(inputs)
        if len(inputs.shape) == 3:
            return batch_first(self.kernel.value @ inputs)
        # The members share their inputs, so their layers are one tall product.
        tall = tf.reshape(self.kernel.value, [self.members * self.units, self.kernel.shape[-1]])
        shape = [self.members, self.units, tf.shape(inputs)[1]]
        return batch_first(tf.reshape(tall @ inputs, shape))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.members, self.units

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("units", "members", "deviations", "seed")}
        return {**super().get_config(), **own}
