"""Checkpoints, which let a training that was killed resume from its last saved epoch."""

import hashlib
import io
import time
from zipfile import BadZipFile

import numpy as np

from churncore.console import note
from churncore.io import storage
from churncore.io.atomic import AtomicWrite, write_atomically
from trainer.loop.fit import Fit

# Saving may take this share of the time, which for most models is after every epoch.
_SHARE_OF_THE_TIME = 0.05
FIRST_FIT, REFIT = "churncast-checkpoint.npz", "churncast-refit-checkpoint.npz"


class Checkpoint:
    """The checkpoint file of one fit. A fit with other data or settings never resumes from it."""

    def __init__(self, path: str, fit: Fit) -> None:
        self._path, self._fit = path, fit
        shapes = [weight.shape for weight in fit.network.weights]
        identity = repr(
            ([data.checksum for data in fit.data], fit.hyperparameters, fit.seed, shapes)
        )
        self._identity = hashlib.sha256(identity.encode()).hexdigest()
        self._due = 0.0

    def resume(self) -> None:
        """Restore the fit from the file, if it exists, is intact and is from the same training."""
        if not storage.is_file(self._path):
            return
        with storage.open_file(self._path) as file:
            content = file.read()
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as saved:
                state = {name: saved[name] for name in saved.files}
        except BadZipFile, ValueError, EOFError:
            note(f"{self._path} is damaged, so training starts anew.")
            return
        if state.pop("identity", None) == self._identity:
            self._fit.restore(state)
            note(f"Resuming a stopped training after epoch {len(self._fit.history)}.")

    def save_if_due(self) -> None:
        """Save the fit's state, unless saving this often would take over 5% of the time."""
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        """Write the fit's state to the file atomically."""
        started, content = time.monotonic(), io.BytesIO()
        np.savez(content, allow_pickle=False, identity=self._identity, **self._fit.state())
        write_atomically(self._path, content.getvalue())
        self._due = started + (time.monotonic() - started) / _SHARE_OF_THE_TIME


def discard_checkpoints(folder: str) -> None:
    """Delete a folder's checkpoints and any half-written ones, once the last model is written."""
    for name in (FIRST_FIT, REFIT):
        path = storage.join(folder, name)
        storage.delete(path)
        AtomicWrite(path).discard()
