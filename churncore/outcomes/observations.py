"""Observations: the common form (id, entry, duration, event, features) of any input's rows."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints
from churncore.config import Columns
from churncore.io.tables.parts import Rows
from churncore.outcomes.schema import (
    CAUSE,
    CENSOR_TIME,
    DURATION,
    ENTRY,
    EVENT,
    ID,
    LABELLED_UNTIL,
    SCHEDULED_END,
    SINCE_TRAINING,
    SPELL_DURATION,
    SPELL_EVENT,
    SPELL_KEYS,
    STANDING,
    UNTIL,
    WEIGHT,
    Feature,
    Schema,
)
from churncore.parsing.cells import MEND_THE_ROW, CellReader
from churncore.parsing.ids import id_text, in_digits, is_fractional
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category
from churncore.spells.episodes import Standing, is_joined
from churncore.survival.labels import build_labels


@dataclass(frozen=True)
class Observations:
    """An Arrow batch of parsed rows, with their ids, survival outcomes and features.

    Numeric features are float32, and categorical ones are dictionary-encoded. Times count from each
    customer's start.
    """

    batch: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def keys(self) -> frozenset[str]:
        """The names of the columns."""
        return frozenset(self.batch.schema.names)

    @property
    def entry(self) -> Floats:
        """The time from which each customer was observed."""
        return self.column(ENTRY)

    @property
    def duration(self) -> Floats:
        """The time of each row's event, or the time at which the customer was last seen."""
        return self.column(DURATION)

    @property
    def event(self) -> Bools:
        """Whether each row's event was observed: leaving or, for a log, the next purchase."""
        return np.asarray(self.batch[EVENT])

    @property
    def censor_time(self) -> Floats:
        """The time up to which an event would have been seen, or NaN where that is unknown."""
        return self.column(CENSOR_TIME)

    @property
    def active(self) -> Bools:
        """A mask of one row for each customer who has started and not left by the as-of date."""
        is_current: Bools = self.standing == Standing.CURRENT
        return ~self.event & ~(self.censor_time < 0) & is_current

    @property
    def standing(self) -> Floats:
        """Each row's `Standing` among its customer's rows."""
        return self._column_or(STANDING, Standing.CURRENT)

    @property
    def closes_spell(self) -> Bools:
        """A mask of the last row of each spell, which has the spell's whole outcome."""
        return self.standing <= Standing.OTHER_SPELL

    @property
    def until(self) -> Floats:
        """The tenure at which another row's features take over, or NaN if none do."""
        return self._column_or(UNTIL, np.nan)

    @property
    def weight(self) -> Floats:
        """How many customers each row stands for."""
        return self._column_or(WEIGHT, 1)

    @property
    def cause(self) -> Floats:
        """Why each row's spell ends, as an index into the schema's causes, or NaN."""
        return self._column_or(CAUSE, np.nan)

    @property
    def since_training(self) -> float:
        """The time from the end of the training data to the scoring date, where seasons matter."""
        return float(self._column_or(SINCE_TRAINING, 0)[:1].sum())

    def followed_to_the_end(self) -> Observations:
        """Return the rows with their spell's outcome, although later rows may have taken over."""
        if SPELL_DURATION not in self.keys:
            return self
        return self.replaced(
            duration=self.batch[SPELL_DURATION], event=self.column(SPELL_EVENT) > 0
        )

    def as_known(self, ago: float) -> Observations:
        """Return the rows and their outcomes as they stood some time before the as-of date."""
        known = self.where(self.censor_time - ago > self.entry)
        cut = known.censor_time - np.float32(ago)
        columns = {
            CENSOR_TIME: cut,
            DURATION: np.minimum(known.duration, cut),
            EVENT: known.event & (known.duration <= cut),
        }
        if SPELL_DURATION in self.keys:
            duration = known.column(SPELL_DURATION)
            columns[SPELL_DURATION] = np.minimum(duration, cut)
            columns[SPELL_EVENT] = known.column(SPELL_EVENT) * (duration <= cut)
        return known.replaced(**columns)

    def labels(self, intervals: Sequence[float]) -> Floats:
        """Return the `[survival | failure]` labels, shape (rows, 2 * intervals)."""
        if SPELL_DURATION not in self.keys:
            return build_labels(self.entry, self.duration, self.event, intervals)
        spell = self.followed_to_the_end()
        duration = np.fmin(self.column(LABELLED_UNTIL), spell.duration)
        left_at = np.where(spell.event, spell.duration, np.nan)
        return build_labels(self.entry, duration, duration == left_at, intervals, left_at)

    def _column_or(self, key: str, default: float) -> Floats:
        has_column = key in self.keys
        return self.column(key) if has_column else np.full(len(self), default, np.float32)

    @property
    def days_to_scheduled_end(self) -> Floats | None:
        """The days until each row's scheduled end, or NaN. It is None if no row has one."""
        if SCHEDULED_END not in self.keys:
            return None
        days = self.column(SCHEDULED_END)
        return None if np.isnan(days).all() else days

    def column(self, key: str) -> Floats:
        """Return a numeric column as an array, with NaN for missing values."""
        return np.asarray(self.batch.column(key).to_numpy(zero_copy_only=False))

    def numbers(self, keys: list[str]) -> Floats:
        """Return numeric columns as a float32 matrix, shape (rows, keys)."""
        if not keys:
            return np.zeros((len(self), 0), np.float32)
        return np.asarray(self.batch.select(keys).to_tensor(null_to_nan=True), np.float32)

    def outcomes(self, *others: str) -> Observations:
        """Return only the outcome columns and any `others`, without ids and features."""
        names = *others, ENTRY, DURATION, EVENT, CENSOR_TIME, WEIGHT, *SPELL_KEYS
        names += SCHEDULED_END, SINCE_TRAINING, CAUSE
        return Observations(self.batch.select([n for n in names if n in self.keys]))

    def where(self, mask: Bools) -> Observations:
        """Return the rows where `mask` is true."""
        return self if mask.all() else Observations(self.batch.filter(mask))

    def take(self, indices: Ints) -> Observations:
        """Return the rows at `indices`."""
        return Observations(self.batch.take(indices))

    def replaced(self, **columns: object) -> Observations:
        """Return a copy in which the named columns are replaced or added."""
        current = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        return Observations(pa.record_batch(current | columns))


def concatenate(pieces: list[Observations]) -> Observations:
    """Join batches of observations end to end."""
    return Observations(pa.concat_batches([piece.batch for piece in pieces]))


def observe(
    rows: Rows, schema: Schema, ids: pa.Array, labelled: bool
) -> tuple[Observations, RejectedRows]:
    """Parse a batch of raw rows into observations.

    Args:
        rows: The raw rows.
        schema: Which columns to read, and in which formats.
        ids: Each row's customer id.
        labelled: Whether the rows are for training, which needs their whole outcome.

    Returns:
        An observation for every row, including the unusable ones, and the record of which rows are
        rejected and why.
    """
    rejected = RejectedRows(rows)
    cells = cell_reader(rejected, schema)
    exclude_placeholders(rejected, ids, schema.columns)
    if labelled and schema.columns.id and is_joined(rows.marks):
        is_copy = rows.marks["standing"] == Standing.DUPLICATE
        rejected.add(is_copy, "exact duplicate", schema.columns.id)
    outcomes = schema.churn.read(cells, labelled)
    if labelled and schema.columns.id and schema.columns.id in rows.cells.schema.names:
        rejected.add(np.asarray(pc.equal(ids, "")), "missing id", schema.columns.id, "Fill it in.")
    columns = {
        ID: ids,
        ENTRY: outcomes.entry,
        DURATION: outcomes.duration,
        EVENT: outcomes.event,
        CENSOR_TIME: outcomes.censor_time,
        **outcomes.others,
    }
    if (name := schema.columns.weight) and cells.has(name):
        columns[WEIGHT] = weight = cells.numbers(name)
        rejected.add(~(weight >= 0), "missing or negative weight", name, MEND_THE_ROW)
    return Observations(
        pa.record_batch(columns | read_features(cells, schema.read_features))
    ), rejected


def exclude_placeholders(rejected: RejectedRows, ids: pa.Array, columns: Columns) -> None:
    """Leave out the rows whose id is one of `data.placeholder_ids`."""
    if columns.placeholder_ids and columns.id in rejected.rows.cells.schema.names:
        listed = pc.utf8_lower(id_text(pa.array(columns.placeholder_ids)))
        rejected.exclude(np.asarray(pc.is_in(pc.utf8_lower(id_text(ids)), listed)), "no customer")


def cell_reader(rejected: RejectedRows, schema: Schema) -> CellReader:
    """Return a reader of the rows in `rejected`, with the schema's date and number formats."""
    return CellReader(rejected, schema.decimals, schema.columns.date_format, schema.columns.no_date)


def read_features(cells: CellReader, features: list[Feature]) -> dict[str, pa.Array]:
    """Parse a batch's features, by key: numbers as float32, and categories dictionary-encoded."""
    advice = "Empty the cell, or list the column in data.categorical or data.exclude."
    return {
        feature.key: pa.array(cells.numbers(feature.name, advice).astype(np.float32))
        if feature.kind == "number"
        else as_category(cells.rejected.rows.cells[feature.name])
        for feature in features
    }


def typed_ids(rows: Rows, name: str | None, several_files: bool) -> pa.Array:
    """Return each row's customer id, keeping the column's own type where possible.

    Args:
        rows: The raw rows.
        name: The id column. If it is None or absent, a row's position serves as its id.
        several_files: Whether the table spans several files. If so, ids are text, and a position is
            prefixed with its file's name.
    """
    if name in rows.cells.schema.names:
        ids = rows.cells[name]
        if several_files and is_fractional(ids.type):
            return in_digits(ids)
        # Files may differ in the type of their ids.
        return ids.cast(pa.string()) if several_files or pa.types.is_dictionary(ids.type) else ids
    files, numbers, positions = rows.origins()
    if not several_files:
        return pa.array(positions)
    names = pa.array("/".join(file.split(posixpath.sep)[-2:]) for file in files)
    return pc.binary_join_element_wise(
        names.take(numbers), pa.array(positions).cast(pa.string()), ":"
    )


def text_ids(rows: Rows, name: str | None, several_files: bool) -> pa.Array:
    """Return `typed_ids` as text, the form that records store and that the split hashes."""
    return id_text(typed_ids(rows, name, several_files))
