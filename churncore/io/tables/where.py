"""`data.where`: a SQL condition on a table's rows, which DuckDB runs in a sandbox."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools
from churncore.config import Columns, DecimalMark
from churncore.errors import ChurncastError, suggestion
from churncore.io.tables.parts import LEFT_OUT, Part, Rows, is_text
from churncore.parsing.cell_shapes import Shape, count_shapes, decimal_mark
from churncore.parsing.dates import date_format_of, parse_dates, without_time
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_text, to_nfc

Use = Literal["number", "date", "text"]
_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "lock_configuration": True,
}
_ROW = "(row number)"
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class RowFilter:
    """A condition, with the types and formats in which its text columns are handed to DuckDB."""

    condition: str
    uses: dict[str, Use]
    decimals: dict[str, DecimalMark]
    date_format: str | None

    def failed_by(self, cells: pa.RecordBatch, connection: Any) -> Bools:
        """Return a mask of the rows for which the condition is false or null."""
        columns = {name: self._typed(name, cells[name]) for name in self.uses}
        table = pa.table(columns | {_ROW: np.arange(len(cells))})
        passed = connection.from_arrow(table).filter(self.condition).select(f'"{_ROW}"')
        failed = np.ones(len(cells), bool)
        failed[passed.fetchnumpy()[_ROW]] = False
        return failed

    def _typed(self, name: str, column: pa.Array) -> pa.Array:
        if self.uses[name] == "number" and is_text(column.type):
            return pa.array(parse_numbers(column, self.decimals[name]).values, from_pandas=True)
        if self.uses[name] == "date":
            days = parse_dates(column, self.date_format).values
            return pa.array(np.nan_to_num(days).astype(np.int32), pa.date32(), mask=np.isnan(days))
        if not is_text(column.type):
            return column
        text = to_nfc(as_text(column))
        return pc.if_else(pc.equal(text, ""), None, text)


@dataclass(frozen=True)
class Filtered(Part):
    """A part whose rows are marked where they fail a condition. They stay, to be counted."""

    inner: Part
    row_filter: RowFilter

    def divided(self, names: Sequence[str]) -> list[Part]:
        """Split the inner part, and filter each piece."""
        pieces = self.inner.divided([*names, *self.row_filter.uses])
        return [Filtered(one.file, one.schema, one, self.row_filter) for one in pieces]

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        with _duckdb() as connection:
            for rows in self.inner.read([*columns, *self.row_filter.uses]):
                failed = self.row_filter.failed_by(rows.cells, connection)
                yield replace(rows, marks={**rows.marks, LEFT_OUT: failed})


def filtered(parts: list[Part], columns: Columns) -> list[Part]:
    """Return a table's parts with the rows that fail `columns.where`, if it is set, marked.

    Raises:
        ChurncastError: The condition is not valid SQL, or does not fit the table's columns.
    """
    if columns.where is None:
        return parts
    first, uses = parts[0], _column_uses(columns.where)
    if unknown := [name for name in uses if not first.find(name)]:
        raise _unknown_column(columns.where, unknown[0], first)
    rows = next(first.read(list(uses)), None)
    if rows is None:
        return parts
    row_filter = _with_formats(columns.where, uses, rows, columns)
    with _duckdb() as connection:
        row_filter.failed_by(rows.cells[:1], connection)
    return [Filtered(part.file, part.schema, part, row_filter) for part in parts]


def where_columns(columns: Columns) -> list[str]:
    """Return the names of the columns that `columns.where` uses, if it is set."""
    return list(_column_uses(columns.where)) if columns.where else []


@cache
def _column_uses(condition: str) -> dict[str, Use | None]:
    """Map each column in a condition to the type of the constants that it is compared with."""
    with _duckdb() as connection:
        query = f"SELECT {duckdb.SQLExpression(condition)}"
        (tree,) = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchone()
    uses: dict[str, Use | None] = {}
    _collect_uses(json.loads(tree)["statements"][0]["node"]["select_list"][0], uses)
    return uses


def _collect_uses(node: dict[str, Any], uses: dict[str, Use | None]) -> None:
    if node["class"] in ("SUBQUERY", "STAR"):
        raise ChurncastError(
            "data.where must be a plain condition on one row, with no SELECT or *."
        )
    operands = list(_operands(node))
    use = next(filter(None, map(_constant_use, operands)), None)
    if node["class"] == "COLUMN_REF":
        uses.setdefault(node["column_names"][-1], None)
    for operand in operands:
        if operand["class"] == "COLUMN_REF" and node["class"] != "CONJUNCTION":
            name = operand["column_names"][-1]
            # The 2 in left(zip, 2) says nothing of the column.
            takes_any = node["class"] == "FUNCTION" and not node["is_operator"] and use == "number"
            uses[name] = uses.get(name) or (None if takes_any else use)
        _collect_uses(operand, uses)


def _operands(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the expressions directly below a node of DuckDB's syntax tree."""
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict) and "class" in child:
            yield child
        elif isinstance(child, dict | list):
            yield from _operands(child)


def _constant_use(node: dict[str, Any]) -> Use | None:
    if node["class"] == "CAST":
        return _constant_use(node["child"])
    literal = node.get("literal", {})
    if literal.get("kind") == "STRING":
        return "date" if re.fullmatch(r"\d{4}-\d\d-\d\d", literal["text"]) else "text"
    return "number" if re.fullmatch(r"-?\.?\d.*", literal.get("text", "")) else None


def _with_formats(
    condition: str, known: dict[str, Use | None], rows: Rows, columns: Columns
) -> RowFilter:
    """Settle the columns' types and formats from the table's first batch."""
    shapes = {n: count_shapes(rows.cells[n]) for n in known if is_text(rows.cells[n].type)}
    uses: dict[str, Use] = {name: use or "text" for name, use in known.items()}
    decimals = {}
    for name, found in shapes.items():
        if known[name] is None and found.counts[Shape.DATE] > _NEARLY_ALL * found.filled:
            uses[name] = "date"
        elif known[name] is None and not found.counts[Shape.CODE]:
            uses[name] = "number" if found.numbers > _NEARLY_ALL * found.filled else "text"
        if uses[name] == "number":
            decimals[name] = columns.decimal or decimal_mark(rows.file, name, found, set(), False)
    dates = {
        name: pc.unique(without_time(rows.cells[name])).to_pylist()
        for name in shapes
        if uses[name] == "date"
    }
    date_format = date_format_of(rows.file, dates, columns.date_format) or columns.date_format
    return RowFilter(condition, uses, decimals, date_format)


def _unknown_column(condition: str, name: str, part: Part) -> ChurncastError:
    """Build the error from DuckDB's own message, which it gives for an empty copy of the table."""
    message = f"data.where: {part.file} has no column {name!r}."
    try:
        with _duckdb() as connection:
            connection.from_arrow(part.schema.empty_table()).filter(condition)
    except ChurncastError as error:
        message = str(error)
    return ChurncastError(
        f"{message}\n{suggestion(name, part.schema.names)} Text goes in single quotes."
    )


@contextmanager
def _duckdb() -> Iterator[Any]:
    try:
        with duckdb.connect(config=_SANDBOX) as connection:
            yield connection
    except duckdb.Error as error:
        raise ChurncastError(f"data.where: {error}") from None
