"""Loading a TensorFlow SavedModel: a promotion model's, or one that is to be migrated."""

from functools import lru_cache
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from churncore.artifacts.manifest import SAVED_MODEL, network_checksum
from churncore.errors import ChurncastError
from churncore.io import storage

_FILES = (
    "fingerprint.pb",
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)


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
        found = network_checksum(lambda name: storage.read_bytes(storage.join(saved, name)))
        if checksum in (None, found):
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
