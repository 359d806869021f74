"""Rows of any input as observations: id, entry, duration, event and features."""

import posixpath
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints
from churncore.faults import Faults
from churncore.outcomes import OutcomeReader
from churncore.schema import CENSOR_TIME, DURATION, ENTRY, EVENT, ID, SCHEDULED_END, Schema
from churncore.tables.parts import Rows
from churncore.values.ids import id_text, in_digits, is_fractional
from churncore.values.text import as_category


@dataclass(frozen=True)
class Observations:
    """A batch with the columns of a record. Numbers are float32, and categories dictionaries."""

    batch: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def entry(self) -> Floats:
        """The time from which each customer was observed."""
        return self.column(ENTRY)

    @property
    def duration(self) -> Floats:
        """The time at which they left, or were last seen."""
        return self.column(DURATION)

    @property
    def event(self) -> Bools:
        """Whether they left."""
        return np.asarray(self.batch[EVENT])

    @property
    def censor_time(self) -> Floats:
        """The time up to which an end would have been seen, or NaN where that is unknown."""
        return self.column(CENSOR_TIME)

    @property
    def active(self) -> Bools:
        """Who is a customer on the as-of date: they have started, and have not left."""
        return ~self.event & ~(self.censor_time < 0)

    @property
    def days_to_scheduled_end(self) -> Floats | None:
        """The days until each customer is known to leave, with NaN for most; None if nobody is."""
        if SCHEDULED_END not in self.batch.schema.names:
            return None
        days = self.column(SCHEDULED_END)
        return None if np.isnan(days).all() else days

    def column(self, key: str) -> Floats:
        """A column of numbers, with NaN for the missing."""
        return np.asarray(self.batch[key])

    def numbers(self, keys: list[str]) -> Floats:
        """These columns as a matrix with a row for each customer."""
        columns = np.array([self.column(key) for key in keys], np.float32)
        return np.ascontiguousarray(columns.reshape(len(keys), len(self)).T)

    def outcomes(self) -> "Observations":
        """These observations without their ids and features."""
        names = ENTRY, DURATION, EVENT, CENSOR_TIME, SCHEDULED_END
        return Observations(self.batch.select([n for n in names if n in self.batch.schema.names]))

    def where(self, mask: Bools) -> "Observations":
        """The rows that the mask picks."""
        return self if mask.all() else Observations(self.batch.filter(mask))

    def take(self, indices: Ints) -> "Observations":
        """The rows at these indices."""
        return Observations(self.batch.take(indices))

    def replaced(self, **columns: object) -> "Observations":
        """These observations with other values in some columns."""
        own = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        return Observations(pa.record_batch(own | columns))


def concatenate(pieces: list[Observations]) -> Observations:
    """The pieces as one."""
    return Observations(pa.concat_batches([piece.batch for piece in pieces]))


def observe(
    rows: Rows, schema: Schema, ids: pa.Array, labelled: bool
) -> tuple[Observations, Faults]:
    """An observation for every row, and which rows cannot be used."""
    faults = Faults(rows)
    reader = OutcomeReader(schema, faults, labelled)
    outcomes = reader.read()
    if labelled and schema.columns.id and schema.columns.id in rows.cells.schema.names:
        faults.add(np.asarray(pc.equal(ids, "")), "missing id", schema.columns.id, "Fill it in.")
    columns = {
        ID: ids,
        ENTRY: outcomes.entry,
        DURATION: outcomes.duration,
        EVENT: outcomes.event,
        CENSOR_TIME: outcomes.censor_time,
    }
    if outcomes.days_to_scheduled_end is not None:
        columns[SCHEDULED_END] = outcomes.days_to_scheduled_end
    cure = "Empty the cell, or list the column in data.categorical or data.exclude."
    for feature in schema.features:
        if feature.kind == "number":
            columns[feature.key] = reader.numbers(feature.name, cure).astype(np.float32)
        else:
            columns[feature.key] = as_category(rows.cells[feature.name])
    return Observations(pa.record_batch(columns)), faults


def typed_ids(rows: Rows, name: str | None, several_files: bool) -> pa.Array:
    """The id column as it stands, or else each row's position."""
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
    """Ids as the text that records hold and that the split hashes."""
    return id_text(typed_ids(rows, name, several_files))
