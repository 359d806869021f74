"""The interface that every table format is read through.

A table is a list of `Part`s, which workers can read independently. Each part yields batches of
`Rows`, which remember where in the file they came from, for error messages.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.errors import ChurncastError, suggestion
from churncore.parsing.ids import in_digits, is_fractional
from churncore.parsing.numbers import spans_as_days

MAX_COLUMNS = 5_000
LEFT_OUT = "left out"
"""The mark of the rows that fail `data.where`."""


@dataclass(frozen=True)
class Rows:
    """A batch of rows, with each row's location in its file."""

    cells: pa.RecordBatch
    file: str
    positions: Ints
    """Each row's index among the file's data rows, counted from 0."""
    lines: Ints | None = None
    """Each row's line number, counted from 1, or None if the format has no lines."""
    starts: tuple[tuple[int, str], ...] = ()
    """For a bundle, whose positions run on across files: each file's first position and name."""
    marks: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Values that earlier steps have worked out for each row, such as its customer's spell."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, indices: Ints) -> Rows:
        """Return the rows at these indices of the batch."""
        return replace(
            self,
            cells=self.cells.take(indices),
            positions=self.positions[indices],
            lines=None if self.lines is None else self.lines[indices],
            marks={name: values[indices] for name, values in self.marks.items()},
        )

    def kept(self) -> Rows:
        """Return the rows that `data.where` does not leave out."""
        return self.take(np.flatnonzero(~self.marks[LEFT_OUT])) if LEFT_OUT in self.marks else self

    @staticmethod
    def joined(batches: Sequence[Rows]) -> Rows:
        """Concatenate batches that come from one file, or from one bundle of files."""
        lines = [rows.lines for rows in batches if rows.lines is not None]
        return Rows(
            pa.concat_batches([rows.cells for rows in batches]),
            batches[0].file,
            np.concatenate([rows.positions for rows in batches]),
            np.concatenate(lines) if lines else None,
            max((rows.starts for rows in batches), key=len),
            {n: np.concatenate([rows.marks[n] for rows in batches]) for n in batches[0].marks},
        )

    def origins(self) -> tuple[list[str], Ints, Ints]:
        """Trace each row back to the file that it came from.

        Returns:
            The file names; each row's index into those names, shape (rows,); and each row's
            position within its own file, shape (rows,).
        """
        firsts, files = zip(*self.starts or [(0, self.file)], strict=True)
        numbers = np.searchsorted(firsts, self.positions, "right") - 1
        return list(files), numbers, self.positions - np.array(firsts)[numbers]

    def places(self) -> list[str]:
        """Describe each row's location for a message, such as `customers.csv, line 12`."""
        files, numbers, positions = self.origins()
        unit, counts = ("row", positions + 1) if self.lines is None else ("line", self.lines)
        return [
            f"{files[n]}, {unit} {count}"
            for n, count in zip(numbers.tolist(), counts.tolist(), strict=True)
        ]

    def place(self, index: int) -> str:
        """Describe the location of the row at `index`, as `places` does."""
        return self.take(np.array([index])).places()[0]


@dataclass(frozen=True)
class Part(ABC):
    """A file, or a section of one, that a single worker reads. Each format is a subclass."""

    file: str
    schema: pa.Schema

    def __post_init__(self) -> None:
        if len(self.schema) > MAX_COLUMNS:
            raise ChurncastError(
                f"{self.file} has {len(self.schema):,} columns. The limit is {MAX_COLUMNS:,}."
            )
        if repeated := [name for name, count in Counter(self.schema.names).items() if count > 1]:
            raise ChurncastError(f"{self.file} has two columns named {repeated[0]!r}. Rename one.")

    def find(self, name: str) -> str | None:
        """Return this part's spelling of a column name, or None if it has no such column.

        An exact match wins. Otherwise case, spaces, dashes, dots and underscores are ignored.

        Raises:
            ChurncastError: Several columns match, and none exactly.
        """
        if self.schema.get_field_index(name) >= 0:
            return name
        alike = [column for column in self.schema.names if plain_name(column) == plain_name(name)]
        if len(alike) > 1:
            raise ChurncastError(
                f"{self.file}: {name!r} could be {alike[0]!r} or {alike[1]!r}. Use the exact name."
            )
        return alike[0] if alike else None

    def require(self, name: str) -> str:
        """Like `find`, but raise `ChurncastError` if the column is missing."""
        if (spelling := self.find(name)) is None:
            raise ChurncastError(
                f"{self.file} has no column {name!r}. {suggestion(name, self.schema.names)}"
            )
        return spelling

    def holds_text(self, name: str) -> bool:
        """Whether a column is text, which has yet to be parsed."""
        kind = self.schema.field(self.require(name)).type
        return is_text(_plain_type(pa.array([], kind)).type)

    def is_nested(self, name: str) -> bool:
        """Whether a column holds lists or records."""
        return bool(pa.types.is_nested(self.schema.field(self.require(name)).type))

    def divided(self, names: Sequence[str]) -> list[Part]:
        """Split this part into the parts that workers should read, given the columns needed.

        By default it is not split.
        """
        return [self]

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        """Read some columns, in batches that are never empty.

        Args:
            names: The columns to read, matched as in `find`. The batches use these spellings.

        Raises:
            ChurncastError: A column is missing, or holds lists or records.
        """
        spellings = {name: self.require(name) for name in names}
        if nested := [name for name in names if self.is_nested(name)]:
            raise ChurncastError(
                f"{self.file}: {nested[0]!r} holds lists or records, not plain values."
            )
        # With no column asked for, one is read anyway, since a batch needs one to have a length.
        for rows in self._batches(list(dict.fromkeys(spellings.values())) or self.schema.names[:1]):
            if len(rows):
                columns = {name: _plain_type(rows.cells[spellings[name]]) for name in spellings}
                yield replace(rows, cells=pa.record_batch(columns)) if columns else rows

    @abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        """Yield batches that hold at least `columns`, spelled as in this part's schema."""


@dataclass(frozen=True)
class MemoryPart(Part):
    """A table that is already in memory."""

    table: pa.Table

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        size = batch_rows(len(columns))
        for first in range(0, len(self.table), size):
            cells = pa.concat_batches(self.table.select(columns).slice(first, size).to_batches())
            yield Rows(cells, self.file, np.arange(first, first + len(cells)))


def whole_table(parts: Sequence[Part], names: Sequence[str]) -> pa.RecordBatch:
    """Read the columns `names` of all parts into one batch, as `concatenate_cells` joins them.

    Raises:
        ChurncastError: The table has no rows.
    """
    batches = [rows.cells for part in parts for rows in part.read(names)]
    if not batches:
        raise ChurncastError(f"{parts[0].file} has a header but no rows.")
    return concatenate_cells(batches)


def concatenate_cells(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Concatenate batches with the same columns. A column whose type varies becomes text."""
    names = batches[0].schema.names
    column_types = {}
    for name in names:
        types = {batch.schema.field(name).type for batch in batches}
        if len(types) > 1 and all(map(pa.types.is_duration, types)):
            types = {pa.duration("ns")}
        column_types[name] = types.pop() if len(types) == 1 else pa.string()
    schema = pa.schema(column_types.items())
    return pa.concat_batches([cast_cells(batch, schema) for batch in batches])


def cast_cells(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Cast a batch to `schema`. A column that becomes text is written as in `cells_as_text`."""
    columns = [
        cells_as_text(column) if kind == pa.string() else column
        for column, kind in zip(batch.columns, schema.types, strict=True)
    ]
    return pa.record_batch(columns, schema.names).cast(schema)


def cells_as_text(column: pa.Array) -> pa.Array:
    """Convert cells to text: a float in full, as ids need, and a time span as `1.5 days`."""
    if pa.types.is_duration(column.type):
        days = pc.round(spans_as_days(column), 6)
        return pc.binary_join_element_wise(in_digits(days), "days", " ")
    return in_digits(column) if is_fractional(column.type) else column.cast(pa.string())


def is_text(kind: pa.DataType) -> bool:
    """Whether a column type in `Rows` is text, either plain or dictionary-encoded."""
    return bool(kind == pa.string() or pa.types.is_dictionary(kind))


def as_rows(batches: Iterable[pa.RecordBatch], file: str, first: int = 0) -> Iterator[Rows]:
    """Wrap consecutive batches of a file as `Rows`, with positions that start at `first`."""
    for cells in batches:
        yield Rows(cells, file, np.arange(first, first + len(cells)))
        first += len(cells)


def rebatch(blocks: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Concatenate small blocks into batches, yielding each once it has `size` rows or 64 MB."""
    held: list[pa.RecordBatch] = []
    rows = held_bytes = 0
    for block in blocks:
        held.append(block)
        rows, held_bytes = rows + len(block), held_bytes + block.get_total_buffer_size()
        if rows >= size or held_bytes >= 1 << 26:
            yield pa.concat_batches(held)
            held, rows, held_bytes = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def batch_rows(columns: int) -> int:
    """Return the number of rows to read at a time, given the number of columns.

    It is large enough to hide Python's overhead, and small enough to keep memory flat.
    """
    return int(np.clip(2_000_000 // columns, 1024, 65_536))


def plain_name(name: str) -> str:
    """Normalise a column name by dropping its case, spaces, dashes, dots and underscores."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _plain_type(column: pa.Array) -> pa.Array:
    """Convert a column to the few types that later steps handle.

    All text, binary and UUID types become `string`, dictionaries get int32 indices and string
    values, and a NaN becomes the null that its writer meant.
    """
    if pa.types.is_dictionary(column.type):
        indices, values = column.indices.cast(pa.int32()), column.dictionary.cast(pa.string())
        return pa.DictionaryArray.from_arrays(indices, values, safe=False)
    if column.type == pa.uuid():
        return pa.array((value and str(value) for value in column.to_pylist()), pa.string())
    if pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type):
        texts = (value and value.decode(errors="backslashreplace") for value in column.to_pylist())
        return pa.array(texts, pa.string())
    if column.type == pa.float16():
        column = column.cast(pa.float32())
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    if pa.types.is_floating(column.type) and np.isnan(pc.sum(column, min_count=0).as_py()):
        return pc.if_else(pc.is_nan(column), None, column)
    return column


def pieces_of(parts: Iterable[Part], names: Sequence[str]) -> list[Part]:
    """Divide a table into the parts that workers read, given the columns that they need.

    Call it anew before each pass, since a BigQuery table's pieces last only six hours.
    """
    return [piece for part in parts for piece in part.divided(names)]


def rows_at(batches: Iterable[pa.RecordBatch], indices: Ints) -> pa.RecordBatch:
    """Take rows by their index in a stream of batches, holding only one batch at a time."""
    order = np.argsort(indices)
    wanted, first, taken = indices[order], 0, []
    for batch in batches:
        low, high = np.searchsorted(wanted, [first, first + len(batch)])
        taken.append(batch.take(wanted[low:high] - first))
        first += len(batch)
    return concatenate_cells(taken).take(np.argsort(order))
