"""A trained network, from observations to curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from churncore import storage
from churncore.arrays import Floats, Ints
from churncore.curves import Curves
from churncore.errors import ChurncastError
from churncore.manifest import SAVED_MODEL, Manifest, network_checksum
from churncore.observations import Observations
from churncore.schema import Feature
from churncore.scorer import BLOCK_ROWS, BLOCKS, Scorer

_FEW_BYTES = 1000
_FILES = (
    "fingerprint.pb",
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)


@dataclass(frozen=True)
class Inputs:
    """Features as the network takes them, with a row for each customer."""

    numbers: Floats
    codes: Ints


@dataclass(frozen=True)
class Network:
    """A model's functions, and the manifest that goes with them."""

    scorer: Scorer
    manifest: Manifest

    def inputs(self, observations: Observations) -> Inputs:
        """The observations' features. The model looks up each distinct text once."""
        schema = self.manifest.table
        keys = schema.keys("category")
        codes = np.empty((len(observations), len(keys)), np.int32)
        for index, (key, lookup) in enumerate(zip(keys, self.scorer.lookups, strict=True)):
            column = observations.batch[key]
            find = _remembered_codes if column.dictionary.nbytes < _FEW_BYTES else _codes
            distinct = find(lookup, tuple(column.dictionary.to_pylist()))
            codes[:, index] = distinct.take(column.indices.to_numpy())
        return Inputs(observations.numbers(schema.keys("number")), codes)

    def with_column(
        self, inputs: Inputs, feature: Feature, change: Callable[[np.ndarray], Any]
    ) -> Inputs:
        """The inputs with other values for one feature."""
        field = "numbers" if feature.kind == "number" else "codes"
        matrix = getattr(inputs, field).copy()
        index = self.manifest.table.keys(feature.kind).index(feature.key)
        matrix[:, index] = change(matrix[:, index])
        return replace(inputs, **{field: matrix})

    def with_average(self, inputs: Inputs, feature: Feature) -> Inputs:
        """The inputs with the average value of one feature for everyone."""
        values = self.manifest.statistics.categories.get(feature.key)
        return self.with_column(
            inputs, feature, lambda _: np.inf if values is None else len(values)
        )

    def log_survival(self, inputs: Inputs) -> Floats:
        """Log S with a row for each edge of the grid and a column for each customer."""
        return _in_blocks(self.scorer.log_survival, inputs)

    def curves(self, inputs: Inputs) -> Curves:
        """Each customer's curve."""
        return Curves.on_grid(self.manifest.intervals, self.log_survival(inputs))

    def member_curves(self, inputs: Inputs) -> list[Curves]:
        """Each member's curves."""
        members = _in_blocks(self.scorer.member_log_survival, inputs)
        return [Curves.on_grid(self.manifest.intervals, logs) for logs in members]


def load_network(folder: str, manifest: Manifest) -> Network:
    """The network in a model folder."""
    return Network(load_saved(folder, manifest.network), manifest)


def load_saved(folder: str, checksum: str | None) -> Any:
    """A folder's SavedModel, if it is the one with this checksum. A process loads each one once."""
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
    """The error to show. Training again is advised only where the files are at fault."""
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


def _in_blocks(function: Callable[..., Any], inputs: Inputs) -> Floats:
    """A scorer's function on any number of rows, which are the result's last axis."""
    rows, size = len(inputs.numbers), BLOCKS * BLOCK_ROWS
    results: list[Floats] = []
    for first in range(0, max(rows, 1), size):
        padded = [_blocks(array[first : first + size]) for array in (inputs.numbers, inputs.codes)]
        blocks = max(-(-min(size, rows - first) // BLOCK_ROWS), 1)
        results.extend(np.asarray(function(np.int32(blocks), *padded))[:blocks])
    return np.concatenate(results, axis=-1)[..., :rows]


def _blocks(array: np.ndarray) -> np.ndarray:
    if (short := BLOCKS * BLOCK_ROWS - len(array)) > 0:
        array = np.concatenate([array, np.zeros((short, array.shape[1]), array.dtype)])
    return array.reshape(BLOCKS, BLOCK_ROWS, array.shape[1])
