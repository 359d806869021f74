"""A category's texts as codes."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from churncore.artifacts.category_codes import category_codes


@keras.saving.register_keras_serializable("churncast")
class CategoryLookup(keras.layers.Layer):
    """Text to its place among some values, or one past them for any other text.

    Case and outer spaces do not matter. A flag is the same flag whether it is spelt yes, true or 1.
    It takes strings of shape (batch,), and gives int32 of the same shape.

    Args:
        values: The values that are known, commonest first.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> CategoryLookup(["basic", "pro"])(tf.constant([" Pro", "new"])).numpy().tolist()
        [1, 2]
    """

    def __init__(self, values: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.values = tuple(values)
        # A table cannot be empty, and no trimmed text is a space.
        codes = category_codes(self.values) | {" ": len(values)}
        initializer = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
        self.table = tf.lookup.StaticHashTable(initializer, default_value=len(values))

    def call(self, text: tf.Tensor) -> tf.Tensor:
        distinct, indices = tf.unique(text)
        plain = tf.strings.lower(tf.strings.strip(distinct), encoding="utf-8")
        return tf.gather(self.table.lookup(plain), indices)

    def compute_output_spec(self, text: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(text.shape, "int32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "values": list(self.values)}
