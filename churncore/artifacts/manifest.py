"""The JSON files through which the stages communicate.

Preprocessing describes its records in `data/summary.json` (`Summary`), and training describes its
model in `model/manifest.json` (`Manifest`).
"""

import hashlib
import json
import math
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import ValidationError

from churncore.artifacts.drift_reference import DriftReference
from churncore.artifacts.feature_statistics import FittedFeatures, Statistics
from churncore.calendar_time.level import CalendarLevel
from churncore.config import Config
from churncore.config.section import unless_unset
from churncore.errors import ChurncastError, without_passwords
from churncore.io import storage
from churncore.outcomes.schema import Schema, Stored
from churncore.parsing.units import DAYS_IN, days_in
from churncore.survival.recalibration import Recalibration
from churncore.survival.renewal_cycle import RenewalCycle

RECORDS_FORMAT = 4
MODEL_FORMAT = 4
SUMMARY, MANIFEST, SAVED_MODEL = "summary.json", "manifest.json", "saved_model"
KERAS_MODEL, ONNX_MODEL = "model.keras", "model.onnx"
SET_ASIDE, CHURNED = "set_aside.csv", "churned.csv"
TUNING_METRIC = "validation_loss"

SplitName = Literal["train", "validation", "test", "refit"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test", "refit")

_SET_ASIDE = {
    "never observed": "they had left by the time that the records begin. Most who left that "
    "early are missing altogether, so counting these few would bias the model",
    "start after as_of": "they start after the day of the data, so nothing is known of them yet",
    "after as_of": "they are dated after the day of the data",
    "exact duplicate": "each repeats another row, which is used",
    "outside its split's period": "they lie on the wrong side of split.out_of_time for their split",
    "no customer": "they name no customer",
}

S = TypeVar("S", bound=Stored)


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
    def within(cls, output: str) -> "Folders":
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
        return _digest(repr((self.trained_on, self.losses, self.recalibration)))


class Shards(Stored):
    """The TFRecord files of one split, with their total numbers of rows and events."""

    rows: int
    events: int
    files: list[str]


class Summary(Stored):
    """What preprocessing found and wrote."""

    format_version: int = RECORDS_FORMAT
    rows_read: int
    rows: int
    """The records written: one for each row, episode, weighted customer, or snapshot of a log."""
    events: int
    """The departures, each counted once. For a log, the snapshots that a purchase follows."""
    customers: int | None = unless_unset()
    active: int | None = unless_unset()
    """Like `customers`, this counts people. Records from before format 3 have neither."""
    churn_rate: float | None = unless_unset()
    """The departures for each unit of time that a customer was followed."""
    log: dict[str, int] | None = unless_unset()
    """For a transaction log: counts of what it holds."""
    tested_from: date | None = unless_unset()
    """For a transaction log: the date that separates training from the test period."""
    ends_in_hindsight: bool = unless_unset(False)
    """Whether the table was exported after `as_of`, so it has ends not known on that day."""
    dropped: dict[str, int]
    """The number of rejected rows, by reason."""
    as_of: date | None
    observed_from: date | str | None
    intervals: list[float]
    buckets: list[float]
    features: list[str]
    left_out: dict[str, str]
    """The columns that are not used as features, each with the reason."""
    routine: list[str] = unless_unset([])
    """Those of `left_out` that need no remark: roles, the config's own choices, derived columns."""
    notes: list[str]
    splits: dict[SplitName, Shards]
    settings: dict[str, Any]
    """The config settings that shaped the records, from `data_settings`."""
    horizons: list[float] | None
    threshold: float
    observed: tuple[float, float]
    table: Schema
    statistics: Statistics
    weights: tuple[float, float] = unless_unset((1, 1))

    @property
    def source_counts(self) -> dict[str, int]:
        """The counts in `log`, or an empty dict if the input is not a transaction log."""
        return self.log or {}

    @property
    def left_out_unasked(self) -> dict[str, str]:
        """The columns that preprocessing chose to leave out, each with the reason."""
        return {name: why for name, why in self.left_out.items() if name not in self.routine}

    @property
    def has_refit(self) -> bool:
        """Whether the tested model is replaced by one that is refitted on all the data."""
        return "refit" in self.splits

    @property
    def trained_until(self) -> date | None:
        """The last day of the final model's training outcomes, or None without dates."""
        cut = None if self.has_refit else self.settings.get("split.out_of_time")
        return date.fromisoformat(cut) if cut else self.table.as_of

    @property
    def final_split(self) -> SplitName:
        """The split that the final model, the one used for prediction, is trained on."""
        return "refit" if self.has_refit else "train"

    def paths(self, folder: str, split: SplitName) -> list[str]:
        """Return the paths of a split's record files, given the folder of the records."""
        return [storage.join(folder, file) for file in self.splits[split].files]

    def warm_start(self, folder: str) -> str | None:
        """Return the folder of the model that training should continue from, or None.

        Args:
            folder: The folder of the records. A stored local path is relative to its parent.
        """
        path: str | None = self.settings.get("warm_start")
        if path is None or "://" in path + folder:
            return path
        return os.path.normpath(os.path.join(folder, os.pardir, path))

    def require_validation(self) -> None:
        """Raise `ChurncastError` if the validation split has no events to score trials by."""
        if not self.splits["validation"].events:
            raise ChurncastError("Nobody in the validation split has left. Raise split.validation.")

    def fingerprint(self) -> str:
        """Return a hash that is unchanged when the same table is preprocessed the same way."""
        files: Any = {split: {"files"} for split in SPLITS}
        text = self.model_dump_json(exclude={"splits": files, "horizons": True, "threshold": True})
        return _digest(text)

    def implied(self) -> str:
        """Say what the config makes of the table, for a person to check against what they know."""
        if self.customers is None or self.active is None:
            return f"{self.rows:,} rows, {self.events:,} events"
        text = f"{self.customers:,} customers, {self.customers - self.active:,} left, "
        text += f"{self.active:,} active"
        if self.churn_rate is None:
            return text
        days, rate = days_in(self.table.columns.unit), self.churn_rate
        if days and days != DAYS_IN["month"]:
            rate = -math.expm1(-rate * DAYS_IN["month"] / days)
        text += f"; about {100 * rate:.2g}% leave each {'month' if days else 'unit of time'}"
        if self.events > self.customers - self.active:
            text += f" ({self.events:,} departures, since some came back)"
        return text

    def remarks(self) -> Iterator[str]:
        """Yield notes for the user on what preprocessing decided or left out by itself."""
        if self.as_of:
            yield f"The data is as of {self.as_of}."
        for name, reason in self.left_out_unasked.items():
            yield f"Left out {name!r}: {reason}."
        yield from self.notes
        for reason, count in self.dropped.items():
            why = _SET_ASIDE.get(reason, reason)
            yield f"{count:,} of {self.rows_read:,} rows are not used: {why}."

    def manifest(self) -> Manifest:
        """Return the initial manifest for a model that is trained on these records."""
        return Manifest(
            trained_on=self.fingerprint(),
            intervals=self.intervals,
            buckets=self.buckets,
            horizons=self.horizons or self.table.windows or self.buckets,
            threshold=self.threshold,
            observed=self.observed,
            table=self.table,
            statistics=self.statistics,
            weights=self.weights,
            events=self.events,
        )


def data_settings(config: Config) -> dict[str, Any]:
    """Return the non-default settings that shape the records, by dotted key."""
    shaping = {"data", "intervals", "buckets", "split", "seed", "calibration", "warm_start"}
    settings = flattened(config.model_dump(mode="json", include=shaping, exclude_defaults=True))
    for key in ("data.maximum_bytes_billed", "calibration.recalibrate"):
        settings.pop(key, None)
    paths = {"data.source", "data.customers", "warm_start"}
    for key in settings.keys() & (paths | {f"data.events.{n}.source" for n in config.data.events}):
        if "://" not in settings[key] + config.output:
            # Relative paths let a project folder be moved as a whole.
            settings[key] = os.path.relpath(settings[key], config.output)
        settings[key] = without_passwords(settings[key])
    return settings


def read_summary(folder: str, config: Config | None = None) -> Summary:
    """Read the summary of the records in a folder.

    Args:
        folder: The folder of the records.
        config: If given, the records must have been made with its data settings, and its horizons
            and threshold replace the stored ones.

    Raises:
        ChurncastError: The summary is missing or unreadable, or the data settings have changed.
    """
    cure = "Run `churncast preprocess` first."
    summary = read_stored(Summary, storage.join(folder, SUMMARY), RECORDS_FORMAT, cure)
    if config is None:
        return summary
    then, now = summary.settings, data_settings(config)
    if changed := sorted(key for key in then | now if then.get(key) != now.get(key)):
        key = changed[0]
        raise ChurncastError(
            f"The records in {folder} were made under other data settings: {key} was "
            f"{then.get(key, 'the default')} and is now {now.get(key, 'the default')}.\n"
            "Run `churncast preprocess` again."
        )
    return summary.model_copy(update={"horizons": config.horizons, "threshold": config.threshold})


def damaged_records_error(folder: str, split: SplitName) -> ChurncastError:
    """Build the error for a split whose record files do not match the summary's counts."""
    return ChurncastError(
        f"The {split} records in {folder} are damaged or cut short. Run `churncast preprocess` "
        "again."
    )


def read_manifest(folder: str) -> Manifest:
    """Read the manifest in a model folder, raising `ChurncastError` if it is unusable."""
    cure = "Give the `model` folder that `churncast train` or `churncast run` wrote."
    return read_stored(Manifest, storage.join(folder, MANIFEST), MODEL_FORMAT, cure)


def network_checksum(read: Callable[[str], bytes]) -> str:
    """Return a checksum of a SavedModel, given a function that reads its files by name.

    Only two small files are hashed, which themselves hold checksums of the graph and the weights.
    """
    digest = hashlib.sha256()
    for name in ("fingerprint.pb", "variables/variables.index"):
        digest.update(read(name))
    return digest.hexdigest()[:16]


def model_at(path: str) -> tuple[str, Manifest]:
    """Return a model's folder and manifest, given that folder or the output folder around it."""
    folder = result_folder(path, "model", MANIFEST)
    return folder, read_manifest(folder)


def read_result(kind: type[S], path: str) -> S | None:
    """Read a stage's JSON result, or return None if it is missing or does not fit `kind`."""
    with suppress(ValidationError):
        return kind.model_validate_json(storage.read_text(path)) if storage.is_file(path) else None
    return None


def result_folder(path: str, name: str, index: str) -> str:
    """Return a stage's folder, given either that folder or the output folder around it.

    Args:
        path: The path that the user gave.
        name: The name of the stage's folder within an output folder, such as `model`.
        index: A file that the stage's folder always holds, such as `manifest.json`.
    """
    inner = storage.join(path, name)
    return inner if storage.is_file(storage.join(inner, index)) else path


def as_json(stored: Stored) -> str:
    """Serialise a stored object as the text of its JSON file."""
    return stored.model_dump_json(indent=1) + "\n"


def read_stored(kind: type[S], path: str, newest: int, cure: str) -> S:
    """Read a JSON file that has a `format_version`.

    Args:
        kind: The pydantic model to read it as.
        path: The file.
        newest: The highest format version that this release can read.
        cure: The advice to give if the file is missing or damaged.

    Raises:
        ChurncastError: The file is missing or damaged, or comes from a later release.
    """
    if not storage.is_file(path):
        storage.check_reachable(path)
        raise ChurncastError(f"{path} is not there. {cure}")
    try:
        values = json.loads(storage.read_text(path))
        if values["format_version"] <= newest:
            return kind.model_validate(values)
    except (ValueError, KeyError, TypeError, ValidationError):
        raise ChurncastError(f"{path} is damaged, or is not churncast's. {cure}") from None
    raise ChurncastError(
        f"{path} has format version {values['format_version']}, but this churncast reads only up "
        f"to {newest}. Upgrade churncast."
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested dicts into one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat
