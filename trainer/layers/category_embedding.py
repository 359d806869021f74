"""A category with many values as a few learnt numbers."""

from typing import Any

import keras
import tensorflow as tf

from trainer.layers.layout import Shape, add_normal_weight, batch_first

_WIDTH, _KERNEL_DEVIATION = 4, 0.3


@keras.saving.register_keras_serializable("churncast")
class CategoryEmbedding(keras.layers.Layer):
    """For each member of an ensemble: a 4-wide embedding of a category, projected onto some units.

    Every value starts at 0, the average, and stays near it unless its rows say otherwise. It takes
    int32 codes of shape (batch,), and gives float32 of shape (batch, members, units).

    Args:
        values: How many values are known. The code after theirs is for any other.
        units: The width of the output.
        members: How many networks the ensemble has.
        seed: Fixes the first weights.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> tuple(CategoryEmbedding(values=500, units=16, members=4)(tf.constant([7, 500])).shape)
        (2, 4, 16)
    """

    def __init__(
        self, values: int, units: int, members: int = 1, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.values, self.units, self.members, self.seed = values, units, members, seed

    def build(self, input_shape: Shape) -> None:
        self.table = add_normal_weight(self, "table", (self.members, self.values + 1, _WIDTH))
        shape = self.members, self.units, _WIDTH
        self.kernel = add_normal_weight(self, "kernel", shape, _KERNEL_DEVIATION, self.seed)

    def call(self, codes: tf.Tensor) -> tf.Tensor:
        vectors = tf.gather(self.table.value, codes, axis=1)
        return batch_first(tf.matmul(self.kernel.value, vectors, transpose_b=True))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.members, self.units

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("values", "units", "members", "seed")}
        return {**super().get_config(), **own}
