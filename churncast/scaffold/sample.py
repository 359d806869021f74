"""The rows that guesses are checked against, with each column parsed as it is needed."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.scaffold import names
from churncore.arrays import Bools, Floats, Ints
from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part, Rows, batch_rows, concatenate_cells
from churncore.parsing.cell_shapes import Shape, count_shapes
from churncore.parsing.dates import DAY_FIRST, MONTH_FIRST, parse_dates
from churncore.parsing.ids import id_text
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_text, is_missing, name_words
from churncore.splits.id_hashing import hash_ids

NEARLY_ALL = 0.9
_MOST_STATES = 30
_SMALLEST_SHARE = 1e-7


@dataclass(frozen=True, eq=False)
class Column:
    """A column's name and its cells in the sample."""

    name: str
    cells: pa.Array

    @cached_property
    def words(self) -> str:
        """The name's words, without a trailing time zone such as `(UTC)`."""
        return re.sub(r" (utc|gmt)$", "", name_words(self.name))

    def named(self, pattern: str, but_not: str | None = None) -> bool:
        """Whether the name's words match `pattern` and do not match `but_not`."""
        is_excluded = but_not is not None and re.search(but_not, self.words)
        return bool(re.search(pattern, self.words)) and not is_excluded

    @cached_property
    def text(self) -> pa.Array:
        """The cells as trimmed text."""
        return as_text(self.cells)

    @cached_property
    def filled(self) -> Bools:
        """A mask of the cells that hold a value."""
        return ~np.asarray(is_missing(self.text))

    @cached_property
    def codes(self) -> Ints:
        """A number for each row, which is the same for equal cells."""
        return np.asarray(self.text.dictionary_encode().indices, np.int64)

    @cached_property
    def distinct(self) -> int:
        """The number of distinct values."""
        return int(np.count_nonzero(np.bincount(self.codes[self.filled])))

    @property
    def rows_per_value(self) -> float:
        """The mean number of rows that share a value."""
        return int(self.filled.sum()) / max(self.distinct, 1)

    @cached_property
    def states(self) -> list[str]:
        """The distinct values as they are spelled, or none if there are many."""
        if self.distinct > _MOST_STATES:
            return []
        return sorted(pc.unique(self.text.filter(self.filled)).to_pylist())

    def holds(self, values: Collection[str]) -> Bools:
        """Return a mask of the cells that are among `values`, whatever their case."""
        wanted = pa.array([value.lower() for value in values], pa.string())
        return np.asarray(pc.is_in(pc.utf8_lower(self.text), wanted))

    @cached_property
    def is_date(self) -> bool:
        """Whether it holds dates. Dates that look like numbers need a date-like column name."""
        if not self.named(names.DATE) and not count_shapes(self.text).counts[Shape.DATE]:
            return False
        days, unreadable = self._dates
        found = int(np.isfinite(days).sum())
        # A cell or two may describe the column, as in a row under the header.
        return found > 0 and (found >= NEARLY_ALL * (found + unreadable) or unreadable == 1)

    @property
    def days(self) -> Floats:
        """The cells as days since 1970, with NaN where there is no date."""
        return self._dates[0]

    @property
    def has_date(self) -> Bools:
        """A mask of the cells that hold a date."""
        return np.isfinite(self.days)

    @cached_property
    def numbers(self) -> Floats:
        """The cells as numbers, with NaN where there is none."""
        parsed = parse_numbers(self.text, ".")
        if parsed.unreadable.any():
            other = parse_numbers(self.text, ",")
            parsed = min(parsed, other, key=lambda reading: reading.unreadable.sum())
        return parsed.values

    @property
    def is_number(self) -> bool:
        """Whether it has values, and nearly all of them are numbers."""
        return share(np.isfinite(self.numbers)[self.filled]) >= NEARLY_ALL

    @cached_property
    def _dates(self) -> tuple[Floats, int]:
        """The days in the order of day and month that reads most cells, and how many fail."""
        parsed = parse_dates(self.cells, DAY_FIRST)
        if parsed.unreadable.any():
            other = parse_dates(self.cells, MONTH_FIRST)
            parsed = min(parsed, other, key=lambda reading: reading.unreadable.sum())
        return parsed.values, int(parsed.unreadable.sum())


class TableSample:
    """Some rows of a table, as columns."""

    def __init__(self, cells: pa.RecordBatch) -> None:
        self.cells = cells
        self.columns = [Column(name, cells[name]) for name in cells.schema.names]

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, name: str | None) -> Column | None:
        """Return the column of this name, or None if the name is None."""
        return next((column for column in self.columns if column.name == name), None)

    def named(self, pattern: str, but_not: str | None = None) -> list[Column]:
        """List the columns whose names match `pattern` and do not match `but_not`."""
        return [column for column in self.columns if column.named(pattern, but_not)]

    @cached_property
    def dates(self) -> list[Column]:
        """The columns that hold dates. An empty column is not among them."""
        return [column for column in self.columns if column.is_date]

    def without(self, dropped: Bools) -> TableSample:
        """Return the sample without some rows."""
        return TableSample(self.cells.filter(~dropped)) if dropped.any() else self


def share(mask: Bools) -> float:
    """Return the share of a mask that is true, or 0 if it is empty."""
    return float(mask.mean()) if len(mask) else 0.0


def names_of(columns: list[Column]) -> list[str]:
    """List the columns' names."""
    return [column.name for column in columns]


def first_rows(part: Part) -> TableSample:
    """Read a table's first batch of rows.

    Raises:
        ChurncastError: The table has no rows.
    """
    plain = [name for name in part.schema.names if not part.is_nested(name)]
    if (rows := next(part.read(plain), None)) is None:
        raise ChurncastError(f"{part.file} has a header but no rows.")
    return TableSample(rows.cells)


def whole_customers(parts: list[Part], head: TableSample, id_name: str | None) -> TableSample:
    """Sample all the rows of some customers, from the whole table.

    An export is usually sorted by date or by status, so its first rows may hold a single month, or
    no leaver.

    Args:
        parts: The table.
        head: Its first rows, which are the result if the rest cannot be read.
        id_name: The column of customer ids. Without one, each row is a customer.
    """
    wanted = head.cells.schema.names
    limit, kept_share = batch_rows(len(wanted)), 1.0
    kept: list[tuple[pa.RecordBatch, Floats]] = []

    def draw(rows: Rows) -> tuple[pa.RecordBatch, Floats]:
        ids = id_text(rows.cells[id_name] if id_name else pa.array(rows.positions))
        return rows.cells, hash_ids(ids, 0)

    # The dry run reports a damaged file, as a comment in the config.
    with suppress(ChurncastError):
        for batch in ordered_map(draw, (rows for part in parts for rows in part.read(wanted))):
            kept.append(_drawn(*batch, kept_share))
            while sum(len(draws) for _, draws in kept) > limit and kept_share > _SMALLEST_SHARE:
                kept_share /= 2
                kept = [_drawn(cells, draws, kept_share) for cells, draws in kept]
        cells = concatenate_cells([cells for cells, _ in kept])
        if len(cells) and not cells.equals(head.cells):
            return TableSample(cells)
    return head


def _drawn(cells: pa.RecordBatch, draws: Floats, below: float) -> tuple[pa.RecordBatch, Floats]:
    return cells.filter(draws < below), draws[draws < below]
