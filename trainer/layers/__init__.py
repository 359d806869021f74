"""The network's Keras layers. Each takes and gives tensors with the batch as the first axis.

Importing this package registers the layers, the hazard model and its loss with Keras, so that
`keras.models.load_model` opens a model folder's `model.keras`.
"""

from importlib import import_module

import keras

from churncore.errors import ChurncastError
from trainer.layers.category_embedding import CategoryEmbedding
from trainer.layers.category_encoding import CategoryEncoding
from trainer.layers.category_lookup import CategoryLookup
from trainer.layers.cause_head import CauseHead
from trainer.layers.ensemble_dense import EnsembleDense
from trainer.layers.feature_coding import FeatureCoding
from trainer.layers.hazard_head import HazardHead
from trainer.layers.number_encoding import NumberEncoding
from trainer.layers.periodic_relu import PeriodicReLU
from trainer.layers.renewal_effect import RenewalEffect

__all__ = [
    "CategoryEmbedding",
    "CategoryEncoding",
    "CategoryLookup",
    "CauseHead",
    "EnsembleDense",
    "FeatureCoding",
    "HazardHead",
    "NumberEncoding",
    "PeriodicReLU",
    "RenewalEffect",
]

if keras.backend.backend() != "tensorflow":
    raise ChurncastError(
        f"Keras is set to use {keras.backend.backend()}, and churncast's network needs TensorFlow. "
        "Set the environment variable KERAS_BACKEND=tensorflow before Keras is imported."
    )

# These import the layers above, so they come last.
for _module in ("hazard", "loss"):
    import_module(f"trainer.models.{_module}")
