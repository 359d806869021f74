"""Converting a hazard model to and from the bytes of a `.keras` file."""

import tempfile
from pathlib import Path

import keras

from churncore.artifacts.manifest import KERAS_MODEL
from churncore.errors import ChurncastError
from churncore.io import storage
from trainer.models.hazard import HazardModel


def to_bytes(model: HazardModel) -> bytes:
    """Return the bytes of the model's `.keras` file."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, KERAS_MODEL))
        return path.read_bytes()


def from_bytes(content: bytes) -> HazardModel:
    """Load a model from a `.keras` file's bytes, in safe mode, which runs no code from the file."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, KERAS_MODEL)).write_bytes(content)
        model: HazardModel = keras.saving.load_model(path, compile=False, safe_mode=True)
        return model


def read_model(folder: str) -> HazardModel:
    """Load `model.keras` from a model folder."""
    if not storage.is_file(path := storage.join(folder, KERAS_MODEL)):
        raise no_keras_model(folder)
    return from_bytes(storage.read_bytes(path))


def no_keras_model(subject: str) -> ChurncastError:
    """Build the error for a model from before format version 3, which has no `model.keras`."""
    return ChurncastError(
        f"{subject} has no {KERAS_MODEL}, since an earlier release trained it. Train it once more."
    )
