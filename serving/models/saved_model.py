"""Loading a TensorFlow SavedModel, and running it to turn observations into survival curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import SAVED_MODEL, Manifest, network_checksum
from churncore.artifacts.signatures import BLOCK_ROWS, BLOCKS, ScoringFunctions
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.outcomes.observations import Observations
from churncore.survival.predictor import EncodedFeatures

_FEW_BYTES = 1000
_FILES = (
    "fingerprint.pb",
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)


@dataclass(frozen=True)
class SavedModelPredictor:
    """A `Predictor` that runs a model's TensorFlow functions, whether in memory or loaded."""

    scorer: ScoringFunctions
    manifest: Manifest

    def with_manifest(self, manifest: Manifest) -> Self:
        """Return the same network under another manifest, such as one with other horizons."""
        return replace(self, manifest=manifest)

    def encode(self, observations: Observations) -> EncodedFeatures:
        """Encode the features as matrices. Each distinct category value is looked up only once."""
        schema = self.manifest.table
        keys = schema.keys("category")
        codes = np.empty((len(observations), len(keys)), np.int32)
        for index, (key, lookup) in enumerate(zip(keys, self.scorer.lookups, strict=True)):
            column = observations.batch[key]
            find = _remembered_codes if column.dictionary.nbytes < _FEW_BYTES else _codes
            distinct = find(lookup, tuple(column.dictionary.to_pylist()))
            codes[:, index] = distinct.take(column.indices.to_numpy())
        return EncodedFeatures(observations.numbers(schema.keys("number")), codes)

    def log_survival(self, features: EncodedFeatures) -> Floats:
        """Log S at the upper edges of the grid, shape (intervals, customers)."""
        return _in_blocks(self.scorer.log_survival, features)

    def member_log_survival(self, features: EncodedFeatures) -> Floats:
        """Each ensemble member's log S on the grid, shape (members, intervals, customers)."""
        return _in_blocks(self.scorer.member_log_survival, features)


def load_saved(folder: str, checksum: str | None) -> Any:
    """Load the SavedModel in a model folder. A process caches the last two that it has used.

    Args:
        folder: The model folder.
        checksum: The checksum that the manifest records, or None to accept any.

    Raises:
        ChurncastError: The SavedModel is missing, damaged or unreadable, or has another checksum.
    """
    saved = storage.join(folder, SAVED_MODEL)
    try:
        _check_files(saved)
        if checksum in (None, found := network_checksum(saved)):
            return _loaded(saved, found)
    except ChurncastError:
        raise
    except Exception as error:  # TensorFlow and protobuf have no common type for a bad file.
        raise _load_failure(saved, error) from error
    raise ChurncastError(f"{saved} is damaged: it is not this manifest's. Train the model again.")


def _check_files(saved: str) -> None:
    """Open each file, since TensorFlow reports one that it may not read like a damaged one."""
    for name in _FILES:
        try:
            storage.open_file(storage.join(saved, name)).close()
        except FileNotFoundError:
            raise ChurncastError(
                f"{saved} is damaged or missing: it has no {name}. Train the model again."
            ) from None


def _load_failure(saved: str, error: Exception) -> ChurncastError:
    """Explain a failed load. It advises training again only where the files are damaged."""
    cause = storage.cause_of(error).strip().partition("\n")[0] or type(error).__name__
    if isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
        return ChurncastError(
            f"{saved} could not be loaded: this machine is out of memory or of another resource "
            f"({cause}). Free some, or use a larger machine."
        )
    if isinstance(error, PermissionError | tf.errors.PermissionDeniedError):
        return ChurncastError(f"{saved} could not be loaded, for lack of permission: {cause}")
    # TensorFlow raises an OSError for a graph that it cannot parse, too.
    if isinstance(error, OSError) and not isinstance(error.__cause__, DecodeError):
        return ChurncastError(f"{saved} could not be loaded: {cause}")
    return ChurncastError(f"{saved} is damaged ({cause}). Train the model again.")


@lru_cache(maxsize=2)
def _loaded(saved: str, _checksum: str) -> Any:
    with storage.mirrored(saved) as (local, _):
        return tf.saved_model.load(local)


def _codes(lookup: Callable[[Any], Any], texts: tuple[str, ...]) -> Ints:
    return np.asarray(lookup(tf.constant(texts, tf.string)))


# A call into TensorFlow for each category would be most of a small request's time.
_remembered_codes = lru_cache(maxsize=4096)(_codes)


def _in_blocks(function: Callable[..., Any], inputs: EncodedFeatures) -> Floats:
    """Run a scoring function, which is compiled for one input shape, on any number of rows.

    The rows are padded into fixed-size blocks. They are the last axis of the result.
    """
    rows, size = len(inputs.numbers), BLOCKS * BLOCK_ROWS
    results: list[Floats] = []
    for first in range(0, max(rows, 1), size):
        padded = [_blocks(array[first : first + size]) for array in (inputs.numbers, inputs.codes)]
        blocks = max(-(-min(size, rows - first) // BLOCK_ROWS), 1)
        results.extend(np.asarray(function(np.int32(blocks), *padded))[:blocks])
    return np.concatenate(results, axis=-1)[..., :rows]


def _blocks(array: np.ndarray) -> np.ndarray:
    """Pad a matrix with rows of zeros, and reshape it to (BLOCKS, BLOCK_ROWS, columns)."""
    if (short := BLOCKS * BLOCK_ROWS - len(array)) > 0:
        array = np.concatenate([array, np.zeros((short, array.shape[1]), array.dtype)])
    return array.reshape(BLOCKS, BLOCK_ROWS, array.shape[1])
