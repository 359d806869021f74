"""A trained network as a SavedModel, in a model folder."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from churncore import storage
from churncore.drafts import drafting
from churncore.manifest import MANIFEST, SAVED_MODEL, Manifest, as_json, network_checksum
from churncore.records import OUTCOME_FIELDS, feature_fields
from churncore.schema import ID, Stored
from churncore.scorer import BLOCK_ROWS, BLOCKS
from trainer.logs import writing
from trainer.network import HazardNetwork, log_survival, member_log_survival, rates, recalibrated
from trainer.tracing import traced


def build_scorer(network: HazardNetwork, manifest: Manifest) -> tf.Module:
    """The network behind the functions of `churncore.scorer.Scorer`, and the public signatures."""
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
        wanted = {key: tf.io.FixedLenFeature([], f.dtype, f.default) for key, f in fields.items()}
        return from_features(tf.io.parse_example(examples, wanted))

    specs = {key: tf.TensorSpec([None], field.dtype, key) for key, field in fields.items()}
    module.from_features = traced(from_features, specs)
    module.from_examples = traced(from_examples, tf.TensorSpec([None], tf.string, "examples"))
    return module


def export(scorer: Any, manifest: Manifest, folder: str) -> None:
    """Write a model folder, from a scorer that was built or loaded."""
    signatures = {"serving_default": scorer.from_features, "examples": scorer.from_examples}

    def described(checksum: str) -> Manifest:
        return manifest.model_copy(update={"network": checksum})

    save_module(scorer, signatures, folder, MANIFEST, described)


def save_module(
    module: Any,
    signatures: dict[str, Any],
    folder: str,
    index: str,
    described: Callable[[str], Stored],
) -> None:
    """Write a folder of a SavedModel, and of the JSON that describes it given its checksum."""
    with drafting(folder) as draft, tempfile.TemporaryDirectory() as local, writing(local):
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, local, signatures, options)
        storage.copy_folder(local, storage.join(draft.folder, SAVED_MODEL))
        text = as_json(described(network_checksum(local)))
        storage.write_text(storage.join(draft.folder, index), text)
        draft.publish_folder(storage.files_in(draft.folder), index)


def _by_blocks(network: HazardNetwork, read: Callable[[tf.Tensor], tf.Tensor]) -> Any:
    def score(blocks: tf.Tensor, numbers: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        def block(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            logits = network.logits(numbers[index], codes[index])
            return index + 1, results.write(index, read(logits))

        shape = read(tf.zeros([network.members, network.intervals, BLOCK_ROWS])).shape
        start = (0, tf.TensorArray(tf.float32, BLOCKS, element_shape=shape))
        return tf.while_loop(lambda index, _: index < blocks, block, start)[1].stack()

    return traced(
        score,
        tf.TensorSpec([], tf.int32),
        tf.TensorSpec([BLOCKS, BLOCK_ROWS, len(network.coding.number_keys)], tf.float32),
        tf.TensorSpec([BLOCKS, BLOCK_ROWS, len(network.coding.category_keys)], tf.int32),
        compiled=True,
    )
