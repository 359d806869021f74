"""`model/manifest.json`, in which training describes its model, and the folders of a model."""

import hashlib
import posixpath
from collections.abc import Callable
from typing import NamedTuple

from churncore.artifacts.drift_reference import DriftReference
from churncore.artifacts.feature_statistics import FittedFeatures, Statistics
from churncore.artifacts.json_files import digest, read_stored, result_folder
from churncore.calendar_time.level import CalendarLevel
from churncore.config.section import unless_unset
from churncore.io import storage
from churncore.outcomes.schema import Schema, Stored
from churncore.survival.recalibration import Recalibration
from churncore.survival.renewal_cycle import RenewalCycle

MODEL_FORMAT = 4
MANIFEST, SAVED_MODEL = "manifest.json", "saved_model"
KERAS_MODEL, ONNX_MODEL = "model.keras", "model.onnx"
TUNING_METRIC = "validation_loss"


class Folders(NamedTuple):
    """The folders that a training run writes its model, checkpoint and logs to."""

    model: str
    checkpoint: str
    logs: str

    @property
    def backtest(self) -> str:
        """For a transaction log: the folder of the model trained without the test period."""
        return storage.join(posixpath.dirname(self.model), "backtest")

    @classmethod
    def within(cls, output: str) -> Folders:
        """Return the default folders inside the output folder `output`."""
        return cls(storage.join(output, "model"), output, storage.join(output, "logs"))


class Manifest(Stored):
    """Everything that prediction needs besides the network itself."""

    format_version: int = MODEL_FORMAT
    trained_on: str
    """The `Summary.fingerprint` of the records that the model was trained on."""
    intervals: list[float]
    """The upper edges of the model's time intervals."""
    buckets: list[float]
    """The edges of the time buckets that the predicted class is one of."""
    horizons: list[float]
    """The times at which survival curves are read out."""
    threshold: float
    """A customer's bucket is the first in which their survival falls to this probability."""
    observed: tuple[float, float]
    """The earliest entry and the longest duration in the training split."""
    table: Schema
    """How an input table's columns are read."""
    statistics: Statistics
    weights: tuple[float, float] = (1, 1)
    """The sample weights of (stayers, leavers), if the table was sampled by outcome."""
    recalibration: Recalibration | None = None
    """The correction of the hazards, if any. The SavedModel already applies it."""
    events: int | None = unless_unset()
    """How many events the data held, which bounds how small an effect can be told from noise."""
    cause_events: list[int] = unless_unset([])
    """About how many of them had each cause."""
    calendar: CalendarLevel | None = unless_unset()
    """The level of churn by calendar period, if known. The SavedModel does not apply it."""
    renewals: RenewalCycle | None = unless_unset()
    """The cycle of renewals that risks from now carry past the data, if there is one."""
    losses: list[tuple[float, float | None]] = []
    """For each epoch: the training loss, and the held-out loss if there is one."""
    baseline: DriftReference | None = None
    """The drift reference that `churncast monitor` compares new customers with."""
    network: str | None = None
    """The SavedModel's checksum, which detects files mixed from two training runs."""
    onnx: str | None = unless_unset()
    """The same for `model.onnx`. A model from before format 4 has none."""

    @property
    def fitted_features(self) -> FittedFeatures:
        """The model's features with their statistics."""
        return FittedFeatures(features=self.table.features, statistics=self.statistics)

    @property
    def identity(self) -> str:
        """A hash that tells this trained model from any other."""
        return digest(repr((self.trained_on, self.losses, self.recalibration)))


def read_manifest(folder: str) -> Manifest:
    """Read the manifest in a model folder, raising `ChurncastError` if it is unusable."""
    cure = "Give the `model` folder that `churncast train` or `churncast run` wrote."
    return read_stored(Manifest, storage.join(folder, MANIFEST), MODEL_FORMAT, cure)


def network_checksum(read: Callable[[str], bytes]) -> str:
    """Return a checksum of a SavedModel, given a function that reads its files by name.

    Only two small files are hashed, which themselves hold checksums of the graph and the weights.
    """
    checksum = hashlib.sha256()
    for name in ("fingerprint.pb", "variables/variables.index"):
        checksum.update(read(name))
    return checksum.hexdigest()[:16]


def model_at(path: str) -> tuple[str, Manifest]:
    """Return a model's folder and manifest, given that folder or the output folder around it."""
    folder = result_folder(path, "model", MANIFEST)
    return folder, read_manifest(folder)
