"""Copying a database table, or a query's result, to local Arrow files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from churncore.config.locations import DatabaseTable
from churncore.console import progress
from churncore.io.databases.connection import explained, name_parts, placeholder, quoted
from churncore.io.tables.parts import Part, Rows, as_rows, batch_rows
from churncore.io.tables.spill import SpilledBatch, read_spilled, spill_batch

_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|@(\w+)""")


@dataclass(frozen=True)
class CopiedTable(Part):
    """The local copy of a database table. Its columns get the schema's types as they are read."""

    pieces: list[SpilledBatch]

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        schema, size = pa.schema(map(self.schema.field, columns)), batch_rows(len(columns))
        batches = (
            batch.select(columns).slice(first, size).cast(schema)
            for batch in read_spilled(self.pieces)
            for first in range(0, len(batch), size)
        )
        return as_rows(batches, self.file)


def copy_table(cursor: Any, table: DatabaseTable, folder: str) -> Part:
    """Stream a table into `folder` through an open cursor, and return it as a part."""
    statement, values = _statement(table)
    with explained(table), progress(f"Reading {table}", None, "rows") as advance:
        if table.driver == "sqlite":
            statement = _for_sqlite(cursor, statement, values)
        cursor.execute(statement, values or None)
        reader, pieces, fractional = cursor.fetch_record_batch(), [], set()
        fields = list(reader.schema)
        for number, batch in enumerate(reader):
            columns = [_plain(column, field) for column, field in zip(batch, fields, strict=True)]
            fractional |= {
                field.name
                for column, field in zip(columns, fields, strict=True)
                if _type_name(field) == "numeric" and pc.match_substring(column, ".").true_count
            }
            plain = pa.record_batch(columns, reader.schema.names)
            pieces.append(spill_batch(plain, folder, "", 0, number))
            advance(len(batch), "")
    # PostgreSQL's `numeric` comes as text. Whole numbers stay so, since they may be long ids.
    kinds = (
        pa.float64() if f.name in fractional else _plain(pa.nulls(0, f.type), f).type
        for f in fields
    )
    return CopiedTable(str(table), pa.schema(zip(reader.schema.names, kinds, strict=True)), pieces)


def _statement(table: DatabaseTable) -> tuple[str, list[Any]]:
    """Return the SQL that selects the rows, and the values for its placeholders."""
    if table.query is None:
        return f"SELECT * FROM {quoted(*name_parts(table))}", []
    values = []

    def bound(match: re.Match[str]) -> str:
        if match[1] not in table.parameters:
            return match[0]
        value = table.parameters[match[1]]
        is_text_there = table.driver == "sqlite" and hasattr(value, "isoformat")
        values.append(value.isoformat() if is_text_there else value)
        return placeholder(table, len(values))

    return _PARAMETER.sub(bound, table.query.strip().rstrip(";")), values


def _for_sqlite(cursor: Any, statement: str, values: list[Any]) -> str:
    """Prepare a cursor and a statement for SQLite, whose columns may hold values of any type.

    Its driver infers types from the first batch, so all rows must come in one. In a column with
    some text, such as an empty cell, it would round the numbers to seven digits.
    """
    rows = f"({statement}\n)"
    cursor.execute(f"SELECT * FROM {rows} LIMIT 0", values or None)
    names = [quoted(column[0]) for column in cursor.description]
    tests = ", ".join(f"max(typeof({name}) = 'text')" for name in names)
    cursor.execute(f"SELECT count(*), {tests} FROM {rows}", values or None)
    count, *has_text = cursor.fetchone()
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(count + 1)})
    pairs = zip(names, has_text, strict=True)
    columns = (f"CAST({name} AS TEXT) AS {name}" if is_text else name for name, is_text in pairs)
    return f"SELECT {', '.join(columns)} FROM {rows}"


def _plain(column: pa.Array, field: pa.Field) -> pa.Array:
    """Replace a driver's own type with the one that holds its values."""
    if isinstance(column, pa.ExtensionArray) and column.type != pa.uuid():
        column = column.storage
    if _type_name(field) == "uuid" and column.type != pa.uuid():
        return pa.ExtensionArray.from_storage(pa.uuid(), column.cast(pa.binary(16)))
    return column


def _type_name(field: pa.Field) -> str:
    """Return PostgreSQL's name for a type that Arrow lacks, or an empty string."""
    return str((field.metadata or {}).get(b"ADBC:postgresql:typname", b"").decode())
