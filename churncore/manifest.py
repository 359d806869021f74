"""The JSON files in which the stages meet: `data/summary.json` and `model/manifest.json`."""

import hashlib
import json
import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import ValidationError

from churncore import storage
from churncore.baseline import Baseline
from churncore.config import Config
from churncore.config.section import unless_unset
from churncore.errors import ChurncastError
from churncore.recalibration import Recalibration
from churncore.schema import Schema, Stored
from churncore.statistics import Statistics

RECORDS_FORMAT = 2
MODEL_FORMAT = 2
SUMMARY, MANIFEST, SAVED_MODEL = "summary.json", "manifest.json", "saved_model"
SET_ASIDE, CHURNED = "set_aside.csv", "churned.csv"
TUNING_METRIC = "validation_loss"

SplitName = Literal["train", "validation", "test", "refit"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test", "refit")

S = TypeVar("S", bound=Stored)


class Folders(NamedTuple):
    """Where a training writes."""

    model: str
    checkpoint: str
    logs: str

    @property
    def backtest(self) -> str:
        """For a log: the model that knows nothing of the test period."""
        return storage.join(posixpath.dirname(self.model), "backtest")

    @classmethod
    def within(cls, output: str) -> "Folders":
        """The usual places in an output folder."""
        return cls(storage.join(output, "model"), output, storage.join(output, "logs"))


class Manifest(Stored):
    """All that prediction needs besides the network."""

    format_version: int = MODEL_FORMAT
    trained_on: str
    """The fingerprint of the records."""
    intervals: list[float]
    buckets: list[float]
    horizons: list[float]
    threshold: float
    observed: tuple[float, float]
    """The earliest entry and the longest duration in the training split."""
    table: Schema
    statistics: Statistics
    weights: tuple[float, float] = (1, 1)
    """Of those who stayed and those who left, where the table was sampled by outcome."""
    recalibration: Recalibration | None = None
    """It is part of the SavedModel already."""
    losses: list[tuple[float, float | None]] = []
    """For each epoch: on the rows trained on, and on those held out."""
    baseline: Baseline | None = None
    network: str | None = None
    """The SavedModel's checksum, so that files of two trainings never pass for one model."""

    @property
    def identity(self) -> str:
        """What tells this training from any other."""
        return _digest(repr((self.trained_on, self.losses, self.recalibration)))


class Shards(Stored):
    """One split's records."""

    rows: int
    events: int
    files: list[str]


class Summary(Stored):
    """What preprocessing found and wrote."""

    format_version: int = RECORDS_FORMAT
    rows_read: int
    rows: int
    """Those that were written: `rows_read` less `dropped`, or for a log its snapshots."""
    events: int
    log: dict[str, int] | None = unless_unset()
    """Counts of what a transaction log holds."""
    tested_from: date | None = unless_unset()
    dropped: dict[str, int]
    as_of: date | None
    observed_from: date | str | None
    intervals: list[float]
    buckets: list[float]
    features: list[str]
    left_out: dict[str, str]
    notes: list[str]
    splits: dict[SplitName, Shards]
    settings: dict[str, Any]
    """The part of the config that shaped the records."""
    horizons: list[float] | None
    threshold: float
    observed: tuple[float, float]
    table: Schema
    statistics: Statistics
    weights: tuple[float, float] = unless_unset((1, 1))

    def paths(self, folder: str, split: SplitName) -> list[str]:
        """The files of a split, given the folder of the records."""
        return [storage.join(folder, file) for file in self.splits[split].files]

    def require_validation(self) -> None:
        """Refuse to tune with nothing to judge the trials by."""
        if not self.splits["validation"].events:
            raise ChurncastError("Nobody in the validation split has left. Raise split.validation.")

    def fingerprint(self) -> str:
        """What stays the same when the same table is preprocessed again in the same way."""
        files: Any = {split: {"files"} for split in SPLITS}
        text = self.model_dump_json(exclude={"splits": files, "horizons": True, "threshold": True})
        return _digest(text)

    def remarks(self) -> Iterator[str]:
        """What was decided or left out without the user's asking."""
        if self.as_of:
            yield f"The data is as of {self.as_of}."
        for name, reason in self.left_out.items():
            if not reason.startswith(
                ("it is the ", "it is in data.", "it is not in data.", "it is derived")
            ):
                yield f"Left out {name!r}: {reason}."
        yield from self.notes
        if self.dropped:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.dropped.items())
            dropped = sum(self.dropped.values())
            yield f"Set aside {dropped:,} of {self.rows_read:,} rows ({reasons})."

    def manifest(self) -> Manifest:
        """The manifest of a model that is trained on these records."""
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
        )


def data_settings(config: Config) -> dict[str, Any]:
    """The settings that shape the records, by dotted key."""
    shaping = {"data", "intervals", "buckets", "split", "seed", "calibration"}
    settings = _flat(config.model_dump(mode="json", include=shaping, exclude_defaults=True))
    for key in ("data.maximum_bytes_billed", "calibration.recalibrate"):
        settings.pop(key, None)
    for key in settings.keys() & {"data.source", "data.customers"}:
        if "://" not in settings[key] + config.output:
            # A project folder can then be moved as a whole.
            settings[key] = os.path.relpath(settings[key], config.output)
    return settings


def read_summary(folder: str, config: Config | None = None) -> Summary:
    """The summary of the records in a folder, refused if `config` would make other records."""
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


def cut_short(folder: str, split: SplitName) -> ChurncastError:
    """The error for records that are not those that their summary counts."""
    return ChurncastError(
        f"The {split} records in {folder} are damaged or cut short. Run `churncast preprocess` "
        "again."
    )


def read_manifest(folder: str) -> Manifest:
    """The manifest of a model folder."""
    cure = "Give the `model` folder that `churncast train` or `churncast run` wrote."
    return read_stored(Manifest, storage.join(folder, MANIFEST), MODEL_FORMAT, cure)


def network_checksum(saved_model: str) -> str:
    """From the two small files that hold checksums of the graph and of the weights."""
    digest = hashlib.sha256()
    for name in ("fingerprint.pb", "variables/variables.index"):
        with storage.open_file(storage.join(saved_model, name)) as file:
            digest.update(file.read())
    return digest.hexdigest()[:16]


def model_at(path: str) -> tuple[str, Manifest]:
    """The model's folder, which is at a path or within it, and its manifest."""
    folder = result_folder(path, "model", MANIFEST)
    return folder, read_manifest(folder)


def read_result(kind: type[S], path: str) -> S | None:
    """A stage's JSON result, if it is there and this release can read it."""
    with suppress(ValidationError):
        return kind.model_validate_json(storage.read_text(path)) if storage.is_file(path) else None
    return None


def result_folder(path: str, name: str, index: str) -> str:
    """A stage's folder, whether `path` is that folder or the output folder around it."""
    inner = storage.join(path, name)
    return inner if storage.is_file(storage.join(inner, index)) else path


def as_json(stored: Stored) -> str:
    """The text of a stored file."""
    return stored.model_dump_json(indent=1) + "\n"


def read_stored(kind: type[S], path: str, newest: int, cure: str) -> S:
    """A file that has a format version, refused if it is damaged or from a later release."""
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


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
