"""Exporting a trained network: as a SavedModel, as ONNX and as a `.keras` file."""

import tempfile
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx

from churncore.artifacts.manifest import (
    KERAS_MODEL,
    ONNX_MODEL,
    SAVED_MODEL,
    Manifest,
)
from churncore.artifacts.model_folder import read_saved_model, write_model
from churncore.artifacts.onnx_network import (
    CAUSE_SHARES,
    LOG_SURVIVAL,
    MEMBER_LOG_SURVIVAL,
    converted,
)
from churncore.artifacts.records import OUTCOME_FIELDS, feature_fields, parsing_spec
from churncore.io import storage
from churncore.outcomes.schema import ID
from churncore.survival.curves import Curves
from trainer.layers.layout import batch_first
from trainer.loop.tensorboard import writing
from trainer.models.curves import (
    cause_shares,
    log_survival,
    member_log_survival,
    rates,
    recalibrated,
)
from trainer.models.files import to_bytes
from trainer.models.hazard import HazardModel
from trainer.tracing import traced


def export(network: HazardModel, manifest: Manifest, folder: str) -> None:
    """Write a model folder, with the manifest and the network in all three forms."""
    files = {KERAS_MODEL: keras_file_of(network, manifest), ONNX_MODEL: to_onnx(network, manifest)}
    write_model(folder, files | to_saved_model(network, manifest), manifest)


def keras_file_of(network: HazardModel, manifest: Manifest) -> bytes:
    """Set the manifest's recalibration on the network, and return the bytes of `model.keras`."""
    network.recalibration = manifest.recalibration
    return to_bytes(network)


def to_onnx(network: HazardModel, manifest: Manifest) -> bytes:
    """Return the bytes of `model.onnx`, which applies the manifest's recalibration."""

    def score(numbers: tf.Tensor, codes: tf.Tensor) -> dict[str, tf.Tensor]:
        logits, of_causes = network.all_logits(numbers, codes)
        outputs = {
            LOG_SURVIVAL: recalibrated(log_survival(logits), manifest.recalibration),
            MEMBER_LOG_SURVIVAL: recalibrated(member_log_survival(logits), manifest.recalibration),
        }
        return outputs if of_causes is None else outputs | {CAUSE_SHARES: cause_shares(of_causes)}

    return converted(traced(score), network.coding.output_specs, tf2onnx)


def to_saved_model(network: HazardModel, manifest: Manifest) -> dict[str, bytes]:
    """Return the files of the SavedModel, by their paths within a model folder.

    Its signatures are `serving_default`, for raw features, and `examples`, for serialized Examples.
    They apply the manifest's recalibration, buckets and threshold.
    """
    # With no features, something must still say how many rows there are.
    fields = feature_fields(manifest.table) or {ID: OUTCOME_FIELDS[ID]}
    # Log survival at any time is a weighted sum of the intervals' rates.
    one_rate_each = Curves.on_grid(manifest.intervals, -np.tri(len(manifest.intervals)))
    to_buckets = one_rate_each.log_survival_at(manifest.buckets).astype(np.float32)

    def from_features(features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        logits, of_causes = network.all_logits(*network.coding.call(features))
        by_interval = recalibrated(log_survival(logits), manifest.recalibration)
        logs, interval_rates = tf.transpose(by_interval), rates(by_interval)
        above = tf.transpose(tf.matmul(to_buckets, interval_rates)) > np.log(manifest.threshold)
        outputs = {
            "conditional_likelihoods": tf.transpose(tf.exp(-interval_rates)),
            "survival": tf.exp(logs),
            "predicted_classes": tf.reduce_sum(tf.cast(above, tf.int64), axis=1),
        }
        if of_causes is not None:
            leaving = tf.exp(by_interval + interval_rates) * -tf.math.expm1(-interval_rates)
            incidence = tf.cumsum(leaving * cause_shares(of_causes), axis=1)
            outputs["cumulative_incidence"] = batch_first(incidence)
        return outputs

    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        wanted = parsing_spec(fields, tf.io.FixedLenFeature)
        return dict(module.from_features(tf.io.parse_example(examples, wanted)))

    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    module.tables = [lookup.table for lookup in network.coding.lookups]
    specs = {key: tf.TensorSpec([None], field.dtype, key) for key, field in fields.items()}
    module.from_features = traced(from_features, specs)
    module.from_examples = traced(from_examples, tf.TensorSpec([None], tf.string, "examples"))
    return saved_files(
        module, {"serving_default": module.from_features, "examples": module.from_examples}
    )


def saved_files(module: Any, signatures: dict[str, Any]) -> dict[str, bytes]:
    """Save a module as a SavedModel, and return its files by their paths within a model folder."""
    with tempfile.TemporaryDirectory() as local, writing(local):
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, storage.join(local, SAVED_MODEL), signatures, options)
        return read_saved_model(local)
