"""Exporting a trained network as a TensorFlow SavedModel, and writing the model folder."""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from churncore.artifacts.manifest import (
    KERAS_MODEL,
    MANIFEST,
    SAVED_MODEL,
    Manifest,
    as_json,
    network_checksum,
)
from churncore.artifacts.records import OUTCOME_FIELDS, feature_fields, parsing_spec
from churncore.artifacts.signatures import BLOCK_ROWS, BLOCKS
from churncore.io import storage
from churncore.io.atomic import atomic_write
from churncore.outcomes.schema import ID, Stored
from trainer.loop.tensorboard import writing
from trainer.models.curves import log_survival, member_log_survival, rates, recalibrated
from trainer.models.files import to_bytes
from trainer.models.hazard import HazardModel
from trainer.tracing import traced


def build_scorer(network: HazardModel, manifest: Manifest) -> tf.Module:
    """Wrap a trained network in the TensorFlow functions that a SavedModel exports.

    Args:
        network: The trained network.
        manifest: Gives the recalibration, the buckets and the threshold to apply.

    Returns:
        A module with the `ScoringFunctions` that churncast predicts with, and with the public
        signatures `from_features` (raw features) and `from_examples` (serialized Examples).
    """
    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    module.tables = [lookup.table for lookup in network.coding.lookups]
    module.lookups = [
        traced(lookup.call, tf.TensorSpec([None], tf.string)) for lookup in network.coding.lookups
    ]

    def corrected(read: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], tf.Tensor]:
        return lambda logits: recalibrated(read(logits), manifest.recalibration)

    module.log_survival = _by_blocks(network, corrected(log_survival))
    module.member_log_survival = _by_blocks(network, corrected(member_log_survival))

    # With no features, something must still say how many rows there are.
    fields = feature_fields(manifest.table) or {ID: OUTCOME_FIELDS[ID]}
    bucket_edges = [manifest.intervals.index(edge) for edge in manifest.buckets]

    def from_features(features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        by_interval = corrected(log_survival)(network.call(features))
        logs = tf.transpose(by_interval)
        above = tf.gather(logs, bucket_edges, axis=1) > np.log(manifest.threshold)
        return {
            "conditional_likelihoods": tf.transpose(tf.exp(-rates(by_interval))),
            "survival": tf.exp(logs),
            "predicted_classes": tf.reduce_sum(tf.cast(above, tf.int64), axis=1),
        }

    def from_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        wanted = parsing_spec(fields, tf.io.FixedLenFeature)
        return from_features(tf.io.parse_example(examples, wanted))

    specs = {key: tf.TensorSpec([None], field.dtype, key) for key, field in fields.items()}
    module.from_features = traced(from_features, specs)
    module.from_examples = traced(from_examples, tf.TensorSpec([None], tf.string, "examples"))
    return module


def keras_file_of(network: HazardModel, manifest: Manifest) -> bytes:
    """Set the manifest's recalibration on the network, and return the bytes of `model.keras`."""
    network.recalibration = manifest.recalibration
    return to_bytes(network)


def export(scorer: Any, manifest: Manifest, keras_file: bytes | None, folder: str) -> None:
    """Write a model folder: the SavedModel, the manifest and any `model.keras`.

    Args:
        scorer: A module from `build_scorer`, or one loaded from a SavedModel.
        manifest: The model's manifest. It is written with the SavedModel's checksum.
        keras_file: The bytes of `model.keras`, or None for a model that has none.
        folder: The folder to write.
    """
    signatures = {"serving_default": scorer.from_features, "examples": scorer.from_examples}

    def described(checksum: str) -> Manifest:
        return manifest.model_copy(update={"network": checksum})

    save_module(
        scorer,
        signatures,
        folder,
        MANIFEST,
        described,
        {KERAS_MODEL: keras_file} if keras_file else {},
    )


def save_module(
    module: Any,
    signatures: dict[str, Any],
    folder: str,
    index: str,
    described: Callable[[str], Stored],
    other_files: Mapping[str, bytes] | None = None,
) -> None:
    """Write a folder that holds a SavedModel and a JSON description of it, as an atomic write.

    Args:
        module: The module to save.
        signatures: Its serving signatures, by name.
        folder: The folder to write, local or at `gs://`.
        index: The name of the JSON file.
        described: Builds that file's contents from the SavedModel's checksum.
        other_files: More files to write, as contents by name.
    """
    with atomic_write(folder) as staging, tempfile.TemporaryDirectory() as local, writing(local):
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, local, signatures, options)
        storage.copy_folder(local, storage.join(staging.folder, SAVED_MODEL))
        for name, content in (other_files or {}).items():
            with storage.create(storage.join(staging.folder, name)) as file:
                file.write(content)
        text = as_json(described(network_checksum(local)))
        storage.write_text(storage.join(staging.folder, index), text)
        staging.publish_folder(storage.files_in(staging.folder), index)


def _by_blocks(network: HazardModel, read: Callable[[tf.Tensor], tf.Tensor]) -> Any:
    """Compile a function that scores fixed-size blocks of rows and applies `read` to the logits.

    Its input shape never changes, so XLA compiles it once. Its first argument is the number of
    blocks that hold rows, and the rest are skipped.
    """

    def score(blocks: tf.Tensor, numbers: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        def block(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            logits = network.logits(numbers[index], codes[index])
            return index + 1, results.write(index, read(logits))

        shape = read(tf.zeros([BLOCK_ROWS, network.members, network.intervals])).shape
        start = (0, tf.TensorArray(tf.float32, BLOCKS, element_shape=shape))
        return tf.while_loop(lambda index, _: index < blocks, block, start)[1].stack()

    return traced(
        score,
        tf.TensorSpec([], tf.int32),
        tf.TensorSpec([BLOCKS, BLOCK_ROWS, len(network.coding.number_keys)], tf.float32),
        tf.TensorSpec([BLOCKS, BLOCK_ROWS, len(network.coding.category_keys)], tf.int32),
        compiled=True,
    )
