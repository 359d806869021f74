"""Raw features as two matrices."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import tensorflow as tf

from churncore.artifacts.feature_statistics import FittedFeatures
from churncore.artifacts.onnx_network import CODES, NUMBERS
from trainer.layers.category_lookup import CategoryLookup


@keras.saving.register_keras_serializable("churncast")
class FeatureCoding(keras.layers.Layer):
    """A dictionary of features as a matrix of numbers and a matrix of category codes.

    It takes a tensor of shape (batch,) for each key: float32 for a number, and strings for a
    category. It gives float32 of shape (batch, numbers) and int32 of shape (batch, categories).

    Args:
        number_keys: The numbers, in the order of their columns.
        vocabularies: For each category's key, its known values, commonest first.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> coding = FeatureCoding(["age"], {"plan": ["basic", "pro"]})
        >>> numbers, codes = coding({"age": tf.constant([41.0]), "plan": tf.constant(["pro"])})
        >>> numbers.numpy().tolist(), codes.numpy().tolist()
        ([[41.0]], [[1]])
    """

    def __init__(
        self, number_keys: Sequence[str], vocabularies: Mapping[str, Sequence[str]], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.number_keys, self.category_keys = tuple(number_keys), tuple(vocabularies)
        self.lookups = [
            CategoryLookup(values, name=f"lookup_{key}") for key, values in vocabularies.items()
        ]
        self.built = True

    @classmethod
    def of(cls, features: FittedFeatures, **kwargs: Any) -> Self:
        """The layer for a model's features."""
        categories = features.statistics.categories
        vocabularies = {key: list(categories[key]) for key in features.keys("category")}
        return cls(features.keys("number"), vocabularies, **kwargs)

    @property
    def output_specs(self) -> tuple[tf.TensorSpec, tf.TensorSpec]:
        """The two matrices' types and shapes, for tracing a function that takes them."""
        return (
            tf.TensorSpec([None, len(self.number_keys)], tf.float32, NUMBERS),
            tf.TensorSpec([None, len(self.category_keys)], tf.int32, CODES),
        )

    def call(self, features: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.shape(next(iter(features.values())))[0]

        def matrix(columns: list[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
            return tf.stack(columns, axis=1) if columns else tf.zeros([rows, 0], dtype)

        lookups = zip(self.category_keys, self.lookups, strict=True)
        return (
            matrix([tf.cast(features[key], tf.float32) for key in self.number_keys], tf.float32),
            matrix([lookup.call(features[key]) for key, lookup in lookups], tf.int32),
        )

    def get_config(self) -> dict[str, Any]:
        lookups = zip(self.category_keys, self.lookups, strict=True)
        return {
            **super().get_config(),
            "number_keys": list(self.number_keys),
            "vocabularies": {key: list(lookup.values) for key, lookup in lookups},
        }
