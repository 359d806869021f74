"""Converting the network of a model folder from before format 4, which has no `model.onnx`."""

import tempfile
from pathlib import Path

import tensorflow as tf
import tf2onnx
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from churncore.artifacts.manifest import SAVED_MODEL, Manifest
from churncore.artifacts.onnx_network import (
    CODES,
    LOG_SURVIVAL,
    MEMBER_LOG_SURVIVAL,
    NUMBERS,
    converted,
)
from churncore.io import storage
from serving.models.saved_model import load_saved

# Those SavedModels have functions that score up to so many blocks of so many rows.
_BLOCKS, _BLOCK_ROWS = 32, 256


def migrated_network(folder: str, manifest: Manifest) -> bytes:
    """Return the contents of the `model.onnx` that a folder's SavedModel is equal to.

    Raises:
        ChurncastError: The SavedModel is missing, damaged, or not this manifest's.
    """
    load_saved(folder, manifest.network)  # It names whatever is wrong with the files.
    with tempfile.TemporaryDirectory() as local:
        storage.copy_folder(storage.join(folder, SAVED_MODEL), local)
        _remove_compilation(Path(local, "saved_model.pb"))
        old = tf.saved_model.load(local)

    def score(numbers: tf.Tensor, codes: tf.Tensor) -> dict[str, tf.Tensor]:
        blocks = [tf.pad(x[None], [[0, _BLOCKS - 1], [0, 0], [0, 0]]) for x in (numbers, codes)]
        return {
            LOG_SURVIVAL: old.log_survival(1, *blocks)[0],
            MEMBER_LOG_SURVIVAL: old.member_log_survival(1, *blocks)[0],
        }

    signature = (
        tf.TensorSpec([_BLOCK_ROWS, len(manifest.table.keys("number"))], tf.float32, NUMBERS),
        tf.TensorSpec([_BLOCK_ROWS, len(manifest.table.keys("category"))], tf.int32, CODES),
    )
    return converted(tf.function(score, autograph=False), signature, tf2onnx)


def _remove_compilation(path: Path) -> None:
    """Unmark the functions that XLA compiles, since the converter cannot look inside those."""
    saved = SavedModel.FromString(path.read_bytes())
    (graph,) = saved.meta_graphs
    for function in graph.graph_def.library.function:
        for attributes in (function.attr, *(node.attr for node in function.node_def)):
            for name in ("_XlaMustCompile", "_noinline"):
                attributes.pop(name, None)
    for node in graph.object_graph_def.nodes:
        if node.HasField("function"):
            node.function.function_spec.ClearField("jit_compile")
    path.write_bytes(saved.SerializeToString())
