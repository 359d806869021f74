"""Each layer works in a user's own Keras model, and comes back whole from its `.keras` file."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from trainer import layers

RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.normal(size=(5, 3)).astype(np.float32)
HIDDEN = RANDOM.normal(size=(5, 2, 3)).astype(np.float32)
TEXTS = tf.constant(["pro", "basic", "new", " Pro", ""])
EXAMPLES = [
    (lambda: layers.CategoryEmbedding(40, units=3, members=2), np.int32([0, 7, 40, 3, 3])),
    (
        lambda: layers.CategoryEncoding([[3, 1], [2, 2, 1]]),
        np.int32([[0, 1], [2, 3]] * 2 + [[1, 0]]),
    ),
    (lambda: layers.CategoryLookup(["basic", "pro"]), TEXTS),
    (lambda: layers.CauseHead([[0.7, 0.5], [0.3, 0.5]]), HIDDEN),
    (lambda: layers.EnsembleDense(4, members=2), NUMBERS),
    (lambda: layers.EnsembleDense(4, members=2, deviations=[1, 2, 3, 4]), HIDDEN),
    (
        lambda: layers.FeatureCoding(["age"], {"plan": ["basic", "pro"]}),
        {"age": NUMBERS[:, 0], "plan": TEXTS},
    ),
    (lambda: layers.HazardHead([0.1, 0.2, 0.3]), HIDDEN),
    (lambda: layers.HazardHead([0.1, 0.2, 0.3], proportional=True), NUMBERS),
    (lambda: layers.NumberEncoding.from_data(RANDOM.normal(size=(99, 3))), NUMBERS),
    (lambda: layers.PeriodicReLU(periodic=2, seed=4), HIDDEN),
    (lambda: layers.RenewalEffect([7, 30, 90], [30.4, 365]), (HIDDEN, 20 * NUMBERS[:, :2] ** 2)),
]


@pytest.mark.parametrize(("make", "inputs"), EXAMPLES)
def test_a_layer_is_batch_first_and_survives_saving(make, inputs, tmp_path):
    inputs = keras.tree.map_structure(tf.constant, inputs)
    specs = keras.tree.map_structure(lambda x: keras.Input(x.shape[1:], dtype=x.dtype.name), inputs)
    model = keras.Model(specs, make()(*specs if isinstance(specs, tuple) else [specs]))
    random = np.random.default_rng(1)
    model.set_weights([random.normal(size=weight.shape) for weight in model.weights])
    model.save(tmp_path / "own.keras")
    loaded = keras.models.load_model(tmp_path / "own.keras")
    first_two = keras.tree.map_structure(lambda tensor: tensor[:2], inputs)
    for before, after, part in zip(
        *map(keras.tree.flatten, (model(inputs), loaded(inputs), model(first_two))), strict=True
    ):
        np.testing.assert_array_equal(after, before)
        np.testing.assert_allclose(part, before[:2], rtol=1e-4, atol=1e-5)


def test_every_layer_has_an_example():
    assert {type(make()).__name__ for make, _ in EXAMPLES} == set(layers.__all__)
