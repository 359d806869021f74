"""`data/summary.json`, in which preprocessing describes the records that it has written."""

import math
import os
from collections.abc import Iterator
from datetime import date
from typing import Any, Literal

from churncore.artifacts.feature_statistics import Statistics
from churncore.artifacts.json_files import digest, flattened, read_stored
from churncore.artifacts.manifest import Manifest
from churncore.config import Config
from churncore.config.section import unless_unset
from churncore.errors import ChurncastError, without_passwords
from churncore.io import storage
from churncore.outcomes.schema import Schema, Stored
from churncore.parsing.units import DAYS_IN, days_in

RECORDS_FORMAT = 4
SUMMARY, SET_ASIDE, CHURNED = "summary.json", "set_aside.csv", "churned.csv"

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
    "left out by data.where": "they do not meet the condition in data.where",
    "not active in the period": "they show no active customer in their period",
}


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
    default_horizons: list[float] | None = unless_unset()
    """The horizons to use unless the config lists some. None stands for the bucket edges."""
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
        return digest(text)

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
        yield from self.unused_rows()

    def unused_rows(self) -> Iterator[str]:
        """Yield a sentence for each reason for which rows are not used."""
        for reason, count in self.dropped.items():
            why = _SET_ASIDE.get(reason, reason)
            yield f"{count:,} of {self.rows_read:,} rows are not used: {why}."

    def manifest(self) -> Manifest:
        """Return the initial manifest for a model that is trained on these records."""
        return Manifest(
            trained_on=self.fingerprint(),
            intervals=self.intervals,
            buckets=self.buckets,
            horizons=self.horizons or self.table.windows or self.default_horizons or self.buckets,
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
