"""Observations: the common form (id, entry, duration, event, features) of any input's rows."""

import posixpath
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints
from churncore.io.tables.parts import Rows
from churncore.outcomes.schema import (
    CENSOR_TIME,
    DURATION,
    ENTRY,
    EVENT,
    ID,
    SCHEDULED_END,
    Feature,
    Schema,
)
from churncore.parsing.cells import CellReader
from churncore.parsing.ids import id_text, in_digits, is_fractional
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category


@dataclass(frozen=True)
class Observations:
    """An Arrow batch of parsed rows, with their ids, survival outcomes and features.

    Numeric features are float32, and categorical ones are dictionary-encoded. Times count from each
    customer's start.
    """

    batch: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.batch)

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
        """A mask of the rows that have started and have not left by the as-of date."""
        return ~self.event & ~(self.censor_time < 0)

    @property
    def days_to_scheduled_end(self) -> Floats | None:
        """The days until each row's scheduled end, or NaN. It is None if no row has one."""
        if SCHEDULED_END not in self.batch.schema.names:
            return None
        days = self.column(SCHEDULED_END)
        return None if np.isnan(days).all() else days

    def column(self, key: str) -> Floats:
        """Return a numeric column as an array, with NaN for missing values."""
        return np.asarray(self.batch[key])

    def numbers(self, keys: list[str]) -> Floats:
        """Return numeric columns as a float32 matrix, shape (rows, keys)."""
        columns = np.array([self.column(key) for key in keys], np.float32)
        return np.ascontiguousarray(columns.reshape(len(keys), len(self)).T)

    def outcomes(self) -> "Observations":
        """Return only the outcome columns, without ids and features."""
        names = ENTRY, DURATION, EVENT, CENSOR_TIME, SCHEDULED_END
        return Observations(self.batch.select([n for n in names if n in self.batch.schema.names]))

    def where(self, mask: Bools) -> "Observations":
        """Return the rows where `mask` is true."""
        return self if mask.all() else Observations(self.batch.filter(mask))

    def take(self, indices: Ints) -> "Observations":
        """Return the rows at `indices`."""
        return Observations(self.batch.take(indices))

    def replaced(self, **columns: object) -> "Observations":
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
    outcomes = schema.churn.read(cells, labelled)
    if labelled and schema.columns.id and schema.columns.id in rows.cells.schema.names:
        rejected.add(np.asarray(pc.equal(ids, "")), "missing id", schema.columns.id, "Fill it in.")
    columns = {
        ID: ids,
        ENTRY: outcomes.entry,
        DURATION: outcomes.duration,
        EVENT: outcomes.event,
        CENSOR_TIME: outcomes.censor_time,
    }
    if outcomes.days_to_scheduled_end is not None:
        columns[SCHEDULED_END] = outcomes.days_to_scheduled_end
    return Observations(pa.record_batch(columns | read_features(cells, schema.features))), rejected


def cell_reader(rejected: RejectedRows, schema: Schema) -> CellReader:
    """Return a reader of the rows in `rejected`, with the schema's date and number formats."""
    return CellReader(rejected, schema.decimals, schema.columns.date_format)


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
