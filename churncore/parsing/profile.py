"""Profiling a table: a first pass that finds its number formats, date format and date ranges.

These can be decided only from whole columns, so they must be known before any row is parsed.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.config import Columns, DecimalMark
from churncore.execution.flow import added_by_key
from churncore.io.tables.delimited import DelimitedFile
from churncore.io.tables.parts import LEFT_OUT, Part, Rows, is_text
from churncore.outcomes.schema import Schema
from churncore.parsing.cell_shapes import Shapes, count_shapes, decimal_mark
from churncore.parsing.cells import CellReader
from churncore.parsing.dates import date_format_of, parse_day, without_placeholders, without_time
from churncore.parsing.flags import is_set, parse_left
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.seen_ids import SeenIds
from churncore.parsing.text import as_text


@dataclass(frozen=True)
class TableProfile:
    """Counts that describe some rows. Adding the profiles of all parts gives the table's."""

    rows: int = 0
    shapes: dict[str, Shapes] = field(default_factory=dict)
    """The cell shapes of each text column that may hold numbers."""
    dates: dict[str, Counter[str]] = field(default_factory=dict)
    """For each date column, how often each distinct cell occurs."""
    left_on: Counter[str] = field(default_factory=Counter)
    """How often each end date cell occurs, among customers who are not marked as active."""
    left_out: int = 0
    """How many of the `rows` fail `data.where`. The counts above lack them."""
    ids: SeenIds = field(default_factory=SeenIds)
    left_out_starts: Counter[str] = field(default_factory=Counter)
    """The start cells of the subscriptions that fail it, which still show when the table ends."""

    @property
    def kept(self) -> int:
        """The number of rows that `data.where` lets through."""
        return self.rows - self.left_out

    def passed_on(self, part: int, folder: str | None, is_only_part: bool) -> TableProfile:
        """Return a whole part's profile without its id hashes, which are checked now or staged."""
        ids = self.ids.settled() if is_only_part else self.ids.staged(folder, part)
        return replace(self, ids=ids)

    def __add__(self, other: TableProfile) -> TableProfile:
        return TableProfile(
            self.rows + other.rows,
            added_by_key([self.shapes, other.shapes]),
            added_by_key([self.dates, other.dates]),
            self.left_on + other.left_on,
            self.left_out + other.left_out,
            self.ids + other.ids,
            self.left_out_starts + other.left_out_starts,
        )


def merge_profiles(profiles: Iterable[TableProfile]) -> TableProfile:
    """Add up the profiles of several batches or parts."""
    return sum(profiles, TableProfile())


def profile_rows(rows: Rows, columns: Columns | None, maybe_numbers: Sequence[str]) -> TableProfile:
    """Profile one batch of rows. Columns that the batch lacks are skipped.

    Args:
        rows: The batch.
        columns: What the columns mean, which names the date columns. None profiles no dates.
        maybe_numbers: The columns that may hold numbers. Those that are text have their shapes
            counted.
    """
    kept = rows.kept()
    profile = TableProfile(len(rows), left_out=len(rows) - len(kept))
    cells = dict(zip(kept.cells.schema.names, kept.cells.columns, strict=True))
    shapes = {
        name: count_shapes(cells[name])
        for name in maybe_numbers
        if name in cells and is_text(cells[name].type)
    }
    if columns is None:
        return replace(profile, shapes=shapes)
    days = {
        name: without_placeholders(without_time(cells[name]), columns.no_date)
        for name in columns.outcome.date_columns
        if name in cells
    }
    dates, left_on = {name: count_cells(days[name]) for name in days}, Counter[str]()
    if (outcome := columns.subscriptions) and outcome.end in days:
        left_on = dates[outcome.end]
        if profile.left_out and outcome.start in cells:
            starts = rows.cells[outcome.start].filter(rows.marks[LEFT_OUT])
            profile = replace(profile, left_out_starts=count_cells(without_time(starts)))
        if outcome.active in cells:
            words = columns.left_values, columns.active_values
            is_active = parse_left(cells[outcome.active], False, *words).values == 0
            left_on = count_cells(days[outcome.end].filter(~is_active))
        if outcome.notice in cells and outcome.paid_until in days:
            is_open = ~is_set(days[outcome.end])
            scheduled = days[outcome.paid_until].filter(is_open & is_set(cells[outcome.notice]))
            dates[outcome.end] = dates[outcome.end] + count_cells(scheduled)
    return replace(profile, shapes=shapes, dates=dates, left_on=left_on)


def with_formats(
    schema: Schema,
    profile: TableProfile,
    part: Part,
    date_format: str | None,
    decimal: DecimalMark | None,
) -> Schema:
    """Return the schema with the date format and decimal marks of the profiled table.

    The user's setting comes first, and then what the table's cells show. If the schema is a trained
    model's, the formats of its training table settle what is still ambiguous.

    Args:
        schema: The schema to update.
        profile: The profile of the whole table.
        part: The table's first part, for its name and separator.
        date_format: The date format that the user set, if any.
        decimal: The decimal mark that the user set, if any.
    """
    columns = schema.columns
    trained = columns.date_format
    date_format = date_format or date_format_of(part.file, profile.dates, trained) or trained

    numbers = [*columns.number_columns, *schema.feature_set.names("number")]
    decimals = decimal_marks(profile, numbers, part, decimal, schema.decimals)
    columns = columns.model_copy(update={"date_format": date_format})
    return schema.model_copy(update={"columns": columns, "decimals": decimals})


def decimal_marks(
    profile: TableProfile,
    names: Sequence[str],
    part: Part,
    decimal: DecimalMark | None,
    trained: Mapping[str, DecimalMark],
) -> dict[str, DecimalMark]:
    """Decide the decimal mark of each text column of numbers.

    Args:
        profile: The profile of the whole table.
        names: The columns of numbers. Those that are not text are left out of the result.
        part: The table's first part, for its name and separator.
        decimal: The mark that the user set, if any. It overrides what the cells show.
        trained: The marks that a model was trained with, by column, which settle ambiguous cells.

    Returns:
        The decimal marks, by column name.
    """
    shapes = {name: profile.shapes[name] for name in names if name in profile.shapes}
    if decimal:
        return dict.fromkeys(shapes, decimal)
    shown = {column.decimal for column in shapes.values() if column.decimal}
    semicolons = isinstance(part, DelimitedFile) and part.dialect.separator == ";"
    marks = {}
    for name, column_shapes in shapes.items():
        elsewhere = {trained[name]} if len(shown) != 1 and name in trained else shown
        marks[name] = decimal_mark(part.file, name, column_shapes, elsewhere, semicolons)
    return marks


def start_days(profile: TableProfile, columns: Columns) -> Counter[int]:
    """Count the customers who started on each day since 1970, or a transaction log's rows."""
    return count_days(profile.dates.get(columns.outcome.date_columns[0], {}), columns.date_format)


def left_out_start_days(profile: TableProfile, columns: Columns) -> Counter[int]:
    """Count the starts on each day among the rows that `data.where` leaves out."""
    return count_days(profile.left_out_starts, columns.date_format)


def end_days(profile: TableProfile, columns: Columns) -> Counter[int]:
    """Count the customers who left on each day since 1970, ignoring those marked as active."""
    return count_days(profile.left_on, columns.date_format)


def all_end_days(profile: TableProfile, columns: Columns) -> Counter[int]:
    """Count the end dates on each day since 1970, including those of active customers."""
    name = columns.outcome.columns.get("end", "")
    return count_days(profile.dates.get(name, {}), columns.date_format)


def count_days(texts: Mapping[str, int], date_format: str | None) -> Counter[int]:
    """Turn counts by date text into counts by day, skipping missing and unreadable dates."""
    days: Counter[int] = Counter()
    for text, count in texts.items():
        if (day := parse_day(text, date_format)) is not None and not math.isnan(day):
            days[int(day)] += count
    return days


def count_cells(column: pa.Array) -> Counter[str]:
    """Count each distinct cell of a column, as text."""
    values, counts = pc.value_counts(column).flatten()
    return Counter(dict(zip(as_text(values).to_pylist(), counts.to_pylist(), strict=True)))


def number_reader(
    cells: pa.RecordBatch,
    names: Sequence[str],
    part: Part,
    decimal: DecimalMark | None,
    trained: Mapping[str, DecimalMark] | None = None,
    date_format: str | None = None,
) -> CellReader:
    """Return a reader of a whole table in memory, with the decimal marks that its columns show.

    `date_format` is that of any dates. The other arguments are as in `decimal_marks`.
    """
    rows = Rows(cells, part.file, np.arange(len(cells)))
    marks = decimal_marks(profile_rows(rows, None, names), names, part, decimal, trained or {})
    return CellReader(RejectedRows(rows), marks, date_format)
