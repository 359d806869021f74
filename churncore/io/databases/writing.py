"""Writing predictions to a database table, in one transaction."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import pyarrow as pa

from churncore.config.locations import DatabaseTable
from churncore.errors import ChurncastError
from churncore.io.databases.connection import name_parts, placeholder, quoted, transaction
from churncore.io.tables.parts import cast_cells
from churncore.io.tables.writing import Batches

AS_OF = "as_of"


def check_destination(table: DatabaseTable, overwrite: bool, append: bool) -> None:
    """Raise `ChurncastError`, before any work is done, if the table may not be written."""
    name_parts(table)
    with transaction(table, writes=True) as cursor:
        _check(table, _columns(cursor, table), overwrite, append)


def write_rows(
    table: DatabaseTable, schema: pa.Schema, batches: Batches, overwrite: bool, day: date | None
) -> None:
    """Write the batches, so that readers see either all of them or the table as it was.

    Args:
        table: The table, which is created if it is not there.
        schema: The batches' schema.
        batches: The rows to write.
        overwrite: Whether the rows of an existing table may be replaced.
        day: If given, it goes into a column `as_of`, and only that day's rows are replaced.
    """
    schema = pa.schema((field.name, _stored_type(field.type)) for field in schema)
    rows = (cast_cells(batch, schema) for batch in batches)
    as_of = pa.scalar(str(day) if table.driver == "sqlite" else day)
    if day:
        rows = (batch.append_column(AS_OF, pa.repeat(as_of, len(batch))) for batch in rows)
    stored = schema.append(pa.field(AS_OF, as_of.type)) if day else schema
    parts = name_parts(table)
    with transaction(table, writes=True) as cursor:
        _check(table, present := _columns(cursor, table), overwrite, bool(day))
        # Deleting the rows keeps the table's grants, indexes and views, which dropping it loses.
        is_kept = present == stored.names
        if is_kept and day:
            condition = f"{AS_OF} = {placeholder(table, 1)}"
            cursor.execute(f"DELETE FROM {quoted(*parts)} WHERE {condition}", [as_of.as_py()])
        elif is_kept:
            cursor.execute(f"DELETE FROM {quoted(*parts)}")
        elif present and day:
            raise ChurncastError(
                f"{table} has other columns than these predictions, so they cannot be appended: "
                f"{', '.join(sorted({*present} ^ {*stored.names}) or ['their order'])}. Set "
                "`horizons` to keep them the same, or name a new table."
            )
        elif present:
            cursor.execute(f"DROP TABLE {quoted(*parts)}")
        _ingest(cursor, table, stored, rows, "append" if is_kept else "create")


def _ingest(cursor: Any, table: DatabaseTable, schema: pa.Schema, rows: Batches, mode: str) -> None:
    """Stream rows into a table. DuckDB takes a failed stream for a finished one, so this checks."""
    failures: list[BaseException] = []

    def watched() -> Iterator[pa.RecordBatch]:
        try:
            yield from rows
        except (Exception, KeyboardInterrupt) as error:
            failures.append(error)

    *within, name = name_parts(table)
    reader = pa.RecordBatchReader.from_batches(schema, watched())
    cursor.adbc_ingest(name, reader, mode, db_schema_name=within[-1] if within else None)
    if failures:
        raise failures[0]


def _check(table: DatabaseTable, columns: list[str], overwrite: bool, append: bool) -> None:
    if columns and append and AS_OF not in columns:
        raise ChurncastError(f"{table} has no `{AS_OF}` column to append by. Name a new table.")
    if columns and not (overwrite or append):
        raise ChurncastError(
            f"{table} exists. Replace it with --overwrite or `overwrite: true`, or add to it with "
            "--append or `append: true`."
        )


def _columns(cursor: Any, table: DatabaseTable) -> list[str]:
    """List the table's columns, or none if it is not there."""
    *within, name = name_parts(table)
    if table.driver == "sqlite":
        cursor.execute("SELECT name FROM pragma_table_info(?)", [name])
    else:
        cursor.execute(
            "SELECT CAST(column_name AS text) FROM information_schema.columns "
            f"WHERE lower(table_name) = lower({placeholder(table, 1)}) "
            f"AND table_schema = {placeholder(table, 2) if within else 'current_schema()'} "
            "ORDER BY ordinal_position",
            [name, *within[-1:]],
        )
    return [column for (column,) in cursor.fetchall()]


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_integer(kind):
        return pa.int64()
    return kind if pa.types.is_floating(kind) else pa.string()
