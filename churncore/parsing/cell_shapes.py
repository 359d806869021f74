"""Classifying the cells of a text column by shape (number, date, text and so on).

The counts over the whole column then decide its type and its decimal mark.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Ints
from churncore.config import DecimalMark
from churncore.errors import ChurncastError
from churncore.parsing.dates import DATE_PATTERN
from churncore.parsing.numbers import number_pattern
from churncore.parsing.text import as_category, as_text, is_missing

_MOST_DISTINCT_CACHED = 100


class Shape(IntEnum):
    """What a cell's text looks like. A cell gets the first shape that fits it."""

    MISSING = 0
    CODE = 1  # 007
    POINT_OR_THOUSANDS = 2  # 1.250
    COMMA_OR_THOUSANDS = 3  # 1,250
    WHOLE = 4
    POINT = 5
    COMMA = 6
    DATE = 7
    TEXT = 8


@dataclass(frozen=True)
class Shapes:
    """How many cells of a column have each shape, with an example of each. Add to merge."""

    counts: Counter[Shape] = field(default_factory=Counter)
    examples: dict[Shape, str] = field(default_factory=dict)

    def __add__(self, other: Shapes) -> Shapes:
        return Shapes(self.counts + other.counts, other.examples | self.examples)

    @property
    def filled(self) -> int:
        """The number of cells that are not missing."""
        return self.counts.total() - self.counts[Shape.MISSING]

    @property
    def numbers(self) -> int:
        """The number of cells that could be read as numbers."""
        return self.filled - self.counts[Shape.DATE] - self.counts[Shape.TEXT]

    @property
    def decimal(self) -> DecimalMark | None:
        """The decimal mark that most unambiguous cells use, or None if there are no such cells."""
        points, commas = self.counts[Shape.POINT], self.counts[Shape.COMMA]
        if not points and not commas:
            return None
        return "." if points >= commas else ","


def count_shapes(column: pa.Array) -> Shapes:
    """Count the cells of each shape in a text column, plain or dictionary-encoded."""
    rows = None
    if pa.types.is_dictionary(column.type):
        column = as_category(column)
        rows = np.bincount(column.indices)
        column, rows = column.dictionary.take(np.flatnonzero(rows)), rows[rows > 0]
    text = as_text(column)
    # With every digit made a 9, a column of numbers has few distinct cells left to match.
    coded = _with_nines(text).dictionary_encode()
    distinct = coded.dictionary.sort()
    # The same few recur in every batch, and the patterns take longer to compile than to match.
    if len(distinct) < _MOST_DISTINCT_CACHED:
        known = _cached_shapes(tuple(distinct.to_pylist()))
    else:
        known = _shapes(distinct)
    shapes = known[pc.index_in(coded.dictionary, distinct).to_numpy()]
    codes = coded.indices.to_numpy()
    totals = np.bincount(shapes, np.bincount(codes, rows, len(shapes)))
    counts = {Shape(shape): int(total) for shape, total in enumerate(totals) if total}
    # Codes are given in order of appearance, so a shape's first code leads to its first cell.
    firsts = {shape: np.argmax(codes == int(np.argmax(shapes == shape))) for shape in counts}
    examples = {shape: text[int(row)].as_py() for shape, row in firsts.items()}
    return Shapes(Counter(counts), examples)


def decimal_mark(
    file: str, name: str, column_shapes: Shapes, elsewhere: set[DecimalMark], semicolons: bool
) -> DecimalMark:
    """Decide a column's decimal mark, from its own cells or else from other evidence.

    Args:
        file: The file's name, for the error message.
        name: The column's name, for the error message.
        column_shapes: The shapes of the column's cells.
        elsewhere: The decimal marks seen in other columns, or in this column during training.
        semicolons: Whether the file is separated by semicolons, which hints at decimal commas.

    Raises:
        ChurncastError: A cell such as `1,250` can be read in two ways, and nothing settles which.
    """
    if column_shapes.decimal:
        return column_shapes.decimal
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    ambiguous = column_shapes.examples.get(Shape.COMMA_OR_THOUSANDS)
    # 1.250 is ambiguous only where there is some sign of decimal commas.
    if ambiguous is None and (semicolons or elsewhere):
        ambiguous = column_shapes.examples.get(Shape.POINT_OR_THOUSANDS)
    if ambiguous is None:
        return "."
    thousands = ambiguous.replace(",", "").replace(".", "")
    raise ChurncastError(
        f"{file}: in {name!r}, {ambiguous} could be {thousands} or {ambiguous.replace(',', '.')}.\n"
        'Set data.decimal (or --decimal) to the decimal mark, "." or ",".'
    )


def _shapes(cells: pa.Array) -> Ints:
    """Return the `Shape` of each cell, given cells that have been through `_with_nines`."""

    def fits(pattern: str) -> Bools:
        return np.asarray(pc.match_substring_regex(cells, pattern))

    point, comma = fits(number_pattern(".")), fits(number_pattern(","))
    either = point & comma
    tests = [
        np.asarray(is_missing(cells)),
        fits("^09+$"),
        either & fits(r"\."),
        either & fits(","),
        either,
        point,
        comma,
        fits(DATE_PATTERN),
    ]
    return np.select(tests, list(Shape)[:-1], Shape.TEXT).astype(np.int8)


@lru_cache(maxsize=1024)
def _cached_shapes(cells: tuple[str, ...]) -> Ints:
    return _shapes(pa.array(cells, pa.string()))


def _with_nines(text: pa.Array) -> pa.Array:
    """Replace each digit with 9, except for a zero at the start of a cell."""
    _, offsets, data = text.buffers()
    original = np.frombuffer(data, np.uint8)
    is_digit = (original >= ord("0")) & (original <= ord("9"))
    nines = np.maximum(original, is_digit * np.uint8(ord("9")))
    firsts = np.frombuffer(offsets, np.int32)[text.offset :][: len(text)]
    firsts = firsts[: firsts.searchsorted(len(original))]  # Empty cells may follow the last byte.
    nines[firsts.compress(original.take(firsts) == ord("0"))] = ord("0")
    return pa.StringArray.from_buffers(len(text), offsets, pa.py_buffer(nines), offset=text.offset)
