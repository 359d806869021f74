"""A table as parts that can be read apart, each as batches of rows."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.errors import ChurncastError, suggestion
from churncore.values.ids import in_digits, is_fractional

MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Rows:
    """Some rows of a file, and where in it they stand."""

    cells: pa.RecordBatch
    file: str
    positions: Ints
    """Counted from 0 among the file's rows."""
    lines: Ints | None = None
    """Counted from 1 among the file's lines, where it has lines."""
    starts: tuple[tuple[int, str], ...] = ()
    """Where positions run on through several files: each one's first position, and its name."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, indices: Ints) -> "Rows":
        """The rows at these indices."""
        return replace(
            self,
            cells=self.cells.take(indices),
            positions=self.positions[indices],
            lines=None if self.lines is None else self.lines[indices],
        )

    @staticmethod
    def joined(pieces: "Sequence[Rows]") -> "Rows":
        """Pieces of one file as one."""
        lines = [piece.lines for piece in pieces if piece.lines is not None]
        return Rows(
            pa.concat_batches([piece.cells for piece in pieces]),
            pieces[0].file,
            np.concatenate([piece.positions for piece in pieces]),
            np.concatenate(lines) if lines else None,
            max((piece.starts for piece in pieces), key=len),
        )

    def origins(self) -> tuple[list[str], Ints, Ints]:
        """The files, and each row's file by number, and its position within that."""
        firsts, files = zip(*self.starts or [(0, self.file)], strict=True)
        numbers = np.searchsorted(firsts, self.positions, "right") - 1
        return list(files), numbers, self.positions - np.array(firsts)[numbers]

    def places(self) -> list[str]:
        """Where a person would look for each row."""
        files, numbers, positions = self.origins()
        unit, counts = ("row", positions + 1) if self.lines is None else ("line", self.lines)
        return [
            f"{files[n]}, {unit} {count}"
            for n, count in zip(numbers.tolist(), counts.tolist(), strict=True)
        ]

    def place(self, index: int) -> str:
        """The same for one row."""
        return self.take(np.array([index])).places()[0]


@dataclass(frozen=True)
class Part(ABC):
    """A file, or a stretch of one, that a single worker reads."""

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
        """This part's own spelling of a column's name. Case, spaces and punctuation may differ."""
        if self.schema.get_field_index(name) >= 0:
            return name
        alike = [own for own in self.schema.names if plain_name(own) == plain_name(name)]
        if len(alike) > 1:
            raise ChurncastError(
                f"{self.file}: {name!r} could be {alike[0]!r} or {alike[1]!r}. Use the exact name."
            )
        return alike[0] if alike else None

    def require(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (own := self.find(name)) is None:
            raise ChurncastError(
                f"{self.file} has no column {name!r}. {suggestion(name, self.schema.names)}"
            )
        return own

    def holds_text(self, name: str) -> bool:
        """Whether a column is text, which has yet to be parsed."""
        kind = self.schema.field(self.require(name)).type
        return is_text(_plain_type(pa.array([], kind)).type)

    def is_nested(self, name: str) -> bool:
        """Whether a column holds lists or records."""
        return bool(pa.types.is_nested(self.schema.field(self.require(name)).type))

    def divided(self, names: Sequence[str]) -> "list[Part]":
        """This part as the pieces that workers should read, given the columns that they need."""
        return [self]

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        """These columns, under these names, in batches that are never empty."""
        own = {name: self.require(name) for name in names}
        for name in filter(self.is_nested, names):
            raise ChurncastError(f"{self.file}: {name!r} holds lists or records, not plain values.")
        # A batch needs a column to have a length.
        for rows in self._batches(list(dict.fromkeys(own.values())) or self.schema.names[:1]):
            if len(rows):
                columns = {name: _plain_type(rows.cells[own[name]]) for name in own}
                yield replace(rows, cells=pa.record_batch(columns)) if columns else rows

    @abstractmethod
    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        """At least these columns, under their own names."""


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
    """These columns of all the parts in one batch. A column whose type varies becomes text."""
    batches = [rows.cells for part in parts for rows in part.read(names)]
    if not batches:
        raise ChurncastError(f"{parts[0].file} has a header but no rows.")
    kinds = {name: {batch.schema.field(name).type for batch in batches} for name in names}
    schema = pa.schema(
        (n, some.pop() if len(some) == 1 else pa.string()) for n, some in kinds.items()
    )
    return pa.concat_batches([cast_cells(batch, schema) for batch in batches])


def cast_cells(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """A batch with these types. A number that becomes text is written out, as an id must be."""
    columns = [
        in_digits(column) if kind == pa.string() and is_fractional(column.type) else column
        for column, kind in zip(batch.columns, schema.types, strict=True)
    ]
    return pa.record_batch(columns, schema.names).cast(schema)


def is_text(kind: pa.DataType) -> bool:
    """Whether a column of `Rows` is text, plain or as a dictionary."""
    return bool(kind == pa.string() or pa.types.is_dictionary(kind))


def numbered(batches: Iterable[pa.RecordBatch], file: str, first: int = 0) -> Iterator[Rows]:
    """Consecutive batches of a file as rows, counted from `first`."""
    for cells in batches:
        yield Rows(cells, file, np.arange(first, first + len(cells)))
        first += len(cells)


def gathered(blocks: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Small blocks joined into batches of at least `size` rows, or of 64 MB."""
    held: list[pa.RecordBatch] = []
    rows = weight = 0
    for block in blocks:
        held.append(block)
        rows, weight = rows + len(block), weight + block.get_total_buffer_size()
        if rows >= size or weight >= 1 << 26:
            yield pa.concat_batches(held)
            held, rows, weight = [], 0, 0
    if held:
        yield pa.concat_batches(held)


def batch_rows(columns: int) -> int:
    """Rows in a batch: enough to hide Python's overhead, few enough to keep memory flat."""
    return int(np.clip(2_000_000 // columns, 1024, 65_536))


def plain_name(name: str) -> str:
    """What is left of a column's name without case, spaces, dashes, dots and underscores."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _plain_type(column: pa.Array) -> pa.Array:
    """One type for text and one for dictionaries, with a NaN as the null that its writer meant."""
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
