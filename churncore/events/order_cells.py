"""Copies an order's cells, such as its customer and date, from its first line to its later lines.

Shop systems export a row for each line item, and often fill the order's own cells only once.
"""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats
from churncore.io.tables.parquet import RowGroups
from churncore.io.tables.parts import Part, Rows, concatenate_cells, plain_name

_EMPTY = ("", " ", "NA", "N/A", "NULL", "null", "NaN", "nan", r"\N")
_LONGEST_EMPTY = max(map(len, _EMPTY))
_FEWEST_EXPECTED, _STRAY_SHARE = 5, 0.01


@dataclass(frozen=True)
class OrdersFilled(Part):
    """A part in which an empty order-level cell takes the value from its order's line above."""

    inner: Part
    order: str
    """The column of order numbers."""
    names: Sequence[str]
    """The order-level columns, in this part's spelling."""
    before: Part | None = None
    """The rows just above this part in its file, where its first order may have begun."""

    def divided(self, names: Sequence[str]) -> list[Part]:
        """Split the inner part, and fill each piece."""
        pieces = self.inner.divided([*names, self.order])
        if pieces == [self.inner]:
            return [self]
        return with_orders_filled(pieces, self.order, self.names)

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        names = [name for name in columns if name in self.names]
        if not names:
            yield from self.inner.read(columns)
            return
        needed, above = [self.order, *names], None
        for number, rows in enumerate(self.inner.read([*columns, self.order])):
            starts_empty = number == 0 and any(_is_empty(rows.cells[n][:1])[0] for n in names)
            if self.before and starts_empty:
                (last,) = deque(OrdersFilled.of(self.before, self.order, names).read(needed), 1)
                above = last.cells[-1:]
            filled = _filled(rows, self.order, names, above)
            above = filled.cells.select(needed)[-1:]
            yield filled

    @classmethod
    def of(
        cls, part: Part, order: str, names: Sequence[str], before: Part | None = None
    ) -> OrdersFilled:
        """Wrap a part, skipping the columns in `names` that it lacks."""
        order = part.require(order)
        found = [name for name in map(part.find, names) if name and name != order]
        return cls(part.file, part.schema, part, order, found, before)


def with_orders_filled(parts: list[Part], order: str, names: Sequence[str]) -> list[Part]:
    """Return a log's parts with the order-level columns `names` filled on every line."""
    filled: list[Part] = []
    for previous, part in zip([None, *parts], parts, strict=False):
        before = previous if previous and previous.file == part.file else None
        if isinstance(before, RowGroups):
            before = replace(before, groups=before.groups[-1:])
        filled.append(OrdersFilled.of(part, order, names, before))
    return filled


def without_copies(values: Floats, rows: Rows, name: str) -> Floats:
    """Return a column's numbers with NaN where a cell is a copy, so that a total counts once."""
    copied = rows.marks.get(_copy_mark(name))
    return values if copied is None or not copied.any() else np.where(copied, np.nan, values)


def first_line_columns(cells: pa.RecordBatch, order: str, rare: Collection[str]) -> list[str]:
    """Find the columns that are filled only on the first line of an order.

    Args:
        cells: Consecutive rows of a log.
        order: The column of order numbers.
        rare: Columns that may be filled too seldom to tell, such as a date of cancellation. They
            count if they are empty on all later lines, in a log that has other such columns.
    """
    later = _continues_order(cells[order])
    found, unproven = [], []
    for name in cells.schema.names:
        filled = ~_is_empty(cells[name])
        # A line-level column is filled about as often on later lines as on first ones.
        expected, seen = filled[~later].mean() * later.sum(), filled[later].sum()
        if expected >= _FEWEST_EXPECTED and seen <= _STRAY_SHARE * expected:
            found.append(name)
        elif name in rare and not seen:
            unproven.append(name)
    return found + unproven if found else []


def _filled(rows: Rows, order: str, names: Sequence[str], above: pa.RecordBatch | None) -> Rows:
    """Fill one batch, and mark the copies. `above` is the filled row before the batch, if any."""
    marks = {_copy_mark(name): np.zeros(len(rows), bool) for name in names}
    cells, empty = rows.cells, {}
    for name in names:
        mask = _is_empty(cells[name])
        continues_above = mask[0] and above is not None and not _is_empty(above[name])[0]
        if continues_above or _empties_within_an_order(mask, cells[order]):
            empty[name] = mask
    if empty:
        later = _continues_order(cells[order])
        if above is not None:
            seam = concatenate_cells([above.select([order]), cells.select([order])[:1]])
            later[0] = _continues_order(seam[order])[1]
        for name, mask in empty.items():
            if (copied := mask & later).any():
                column = _copied_down(cells[name], copied, None if above is None else above[name])
                cells = cells.set_column(cells.schema.get_field_index(name), name, column)
                marks[_copy_mark(name)] = copied
    return replace(rows, cells=cells, marks={**rows.marks, **marks})


def _empties_within_an_order(empty: Bools, orders: pa.Array) -> bool:
    """Whether an empty cell follows a filled one of its order. This is quicker than filling."""
    edges = np.flatnonzero(empty[1:] & ~empty[:-1])
    return bool(len(edges) and pc.equal(orders.take(edges), orders.take(edges + 1)).true_count)


def _copied_down(column: pa.Array, copied: Bools, above: pa.Array | None) -> pa.Array:
    """Give each cell in the mask `copied` the nearest value above it that is not in the mask."""
    sources = np.maximum.accumulate(np.where(copied, -1, np.arange(len(column))))
    if not copied[0]:
        return column.take(sources)
    batches = [pa.record_batch({"cells": cells}) for cells in (above, column)]
    return concatenate_cells(batches)["cells"].take(sources + 1)


def _continues_order(orders: pa.Array) -> Bools:
    """Return a mask of the rows that have the same order number as the row above."""
    same = np.asarray(pc.equal(orders[1:], orders[:-1]).fill_null(False))
    return np.asarray(np.append(False, same) & ~_is_empty(orders))


def _is_empty(column: pa.Array) -> Bools:
    if pa.types.is_dictionary(column.type):
        empty = pa.array(_is_empty(column.dictionary)).take(column.indices)
        return np.asarray(empty.fill_null(True))
    nulls = np.asarray(column.is_null()) if column.null_count else np.zeros(len(column), bool)
    if column.type != pa.string():
        return nulls
    # Lengths rule out most columns of ids and dates, without reading their text.
    if (pc.min(pc.binary_length(column)).as_py() or 0) > _LONGEST_EMPTY:
        return nulls
    return np.asarray(nulls | np.asarray(pc.is_in(column, pa.array(_EMPTY))))


def _copy_mark(name: str) -> str:
    return f"copied {plain_name(name)}"
