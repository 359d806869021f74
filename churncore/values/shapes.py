"""What the cells of a text column look like, counted so that all of them decide its type."""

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
from churncore.values.dates import DATE_PATTERN
from churncore.values.numbers import number_pattern
from churncore.values.text import as_category, as_text, is_missing

_DIGITS_TO_NINES = bytes.maketrans(b"012345678", b"999999999")
_FEW = 100


class Shape(IntEnum):
    """A kind of cell. A cell has the first kind that fits it."""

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
    """How many cells have each shape, with an example of each."""

    counts: Counter[Shape] = field(default_factory=Counter)
    examples: dict[Shape, str] = field(default_factory=dict)

    def __add__(self, other: "Shapes") -> "Shapes":
        return Shapes(self.counts + other.counts, other.examples | self.examples)

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return self.counts.total() - self.counts[Shape.MISSING]

    @property
    def numbers(self) -> int:
        """How many cells could be numbers."""
        return self.filled - self.counts[Shape.DATE] - self.counts[Shape.TEXT]

    @property
    def decimal(self) -> DecimalMark | None:
        """The decimal mark, if some cell shows it."""
        points, commas = self.counts[Shape.POINT], self.counts[Shape.COMMA]
        if not points and not commas:
            return None
        return "." if points >= commas else ","


def count_shapes(column: pa.Array) -> Shapes:
    """Count the shapes of a text column."""
    rows = None
    if pa.types.is_dictionary(column.type):
        column = as_category(column)
        rows = np.bincount(column.indices)
        column, rows = column.dictionary.take(np.flatnonzero(rows)), rows[rows > 0]
    text = as_text(column)
    # With every digit made a 9, a column of numbers has few distinct cells left to match.
    coded = _with_nines(text).dictionary_encode()
    distinct = coded.dictionary.sort()
    # Batch after batch has the same few, and the patterns take longer to compile than to match.
    known = _remembered(tuple(distinct.to_pylist())) if len(distinct) < _FEW else _shapes(distinct)
    shapes = known[pc.index_in(coded.dictionary, distinct).to_numpy()][coded.indices.to_numpy()]
    counts = {Shape(shape): int(n) for shape, n in enumerate(np.bincount(shapes, rows)) if n}
    examples = {shape: text[int(np.argmax(shapes == shape))].as_py() for shape in counts}
    return Shapes(Counter(counts), examples)


def decimal_mark(
    file: str, name: str, own: Shapes, elsewhere: set[DecimalMark], semicolons: bool
) -> DecimalMark:
    """A column's decimal mark, from its own cells or else from the marks used `elsewhere`."""
    if own.decimal:
        return own.decimal
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    doubtful = own.examples.get(Shape.COMMA_OR_THOUSANDS)
    # 1.250 is in doubt only where there is some sign of decimal commas.
    if doubtful is None and (semicolons or elsewhere):
        doubtful = own.examples.get(Shape.POINT_OR_THOUSANDS)
    if doubtful is None:
        return "."
    thousands = doubtful.replace(",", "").replace(".", "")
    raise ChurncastError(
        f"{file}: in {name!r}, {doubtful} could be {thousands} or {doubtful.replace(',', '.')}.\n"
        'Set data.decimal (or --decimal) to the decimal mark, "." or ",".'
    )


def _shapes(cells: pa.Array) -> Ints:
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
def _remembered(cells: tuple[str, ...]) -> Ints:
    return _shapes(pa.array(cells, pa.string()))


def _with_nines(text: pa.Array) -> pa.Array:
    """The cells with each digit replaced by 9, but for a leading zero."""
    _, offsets, data = text.buffers()
    original = np.frombuffer(data, np.uint8)
    nines = np.frombuffer(bytearray(data).translate(_DIGITS_TO_NINES), np.uint8)
    firsts = np.frombuffer(offsets, np.int32)[text.offset :][: len(text)]
    firsts = firsts[firsts < len(original)]
    nines[firsts[original[firsts] == ord("0")]] = ord("0")
    return pa.StringArray.from_buffers(len(text), offsets, pa.py_buffer(nines), offset=text.offset)
