"""Opening a data source (a file, a folder, a glob or a database's table) as a list of parts."""

from collections.abc import Callable, Iterable
from itertools import accumulate

from churncore.config import Data
from churncore.config.locations import database_table
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.databases.snapshots import copy_together
from churncore.io.tables.bundles import bundled
from churncore.io.tables.byte_ranges import RANGE_BYTES
from churncore.io.tables.delimited import delimited_parts
from churncore.io.tables.join import Lookup
from churncore.io.tables.json_lines import json_lines_parts
from churncore.io.tables.parquet import parquet_parts
from churncore.io.tables.parts import Part
from churncore.io.tables.spreadsheet import spreadsheet_parts

_READERS: dict[str, Callable[[str], list[Part]]] = {
    ".parquet": parquet_parts,
    ".pq": parquet_parts,
    ".jsonl": json_lines_parts,
    ".json": json_lines_parts,
    ".ndjson": json_lines_parts,
    ".xlsx": spreadsheet_parts,
    ".xlsm": spreadsheet_parts,
    ".xls": spreadsheet_parts,
}


def is_bigquery(location: str) -> bool:
    """Whether a source or an output is a BigQuery table."""
    return location.startswith("bq://")


def source_files(source: str) -> list[str]:
    """List the files that a path, a folder or a glob names. A database's table has none.

    Raises:
        ChurncastError: No file matches.
    """
    if is_bigquery(source) or database_table(source):
        return []
    if files := storage.matching(source):
        return files
    storage.check_reachable(source)
    raise ChurncastError(f"{source}: there is no such file.")


def open_source(source: str, project: str | None = None) -> list[Part]:
    """Open a table as its parts, in order. A file's suffix decides how it is read.

    Args:
        source: A file, a folder, a glob, `bq://project.dataset.table` or `DATABASE#TABLE`.
        project: The project billed for BigQuery, or None for the default.
    """
    if is_bigquery(source):
        from churncore.io.tables import bigquery

        return bigquery.table_parts(source, project)
    if database_table(source):
        return [copy_together([source])[source]]
    return bundled([_reader(file)(file) for file in source_files(source)])


def open_attributes(source: str | None, id: str | None, project: str | None) -> Lookup | None:
    """Open the table of customer attributes (`data.customers`), to be joined by id.

    Args:
        source: The table's location, or None if there is no such table.
        id: The name of the id column.
        project: The project billed for BigQuery, or None for the default.

    Returns:
        The table as a `Lookup`, or None if `source` is None.

    Raises:
        ChurncastError: There is a table but no id column to join it by.
    """
    if source is None:
        return None
    if id is None:
        raise ChurncastError(f"{source} cannot be joined, since the model has no id column.")
    return Lookup(open_source(source, project), id)


def resolve_source(data: Data, project: str | None) -> str:
    """Return the location of the input: `data.source`, or the result of a BigQuery query.

    Each call runs such a query, and is billed to `project`. Tables in SQL databases are copied now.
    """
    copy_together(data.locations)
    if data.location:
        return data.location
    assert data.query is not None

    from churncore.io.tables import bigquery

    return bigquery.run_query(data.query, data.parameters, project, data.maximum_bytes_billed)


def _reader(file: str) -> Callable[[str], list[Part]]:
    suffix = "." + file.lower().removesuffix(".gz").rpartition(".")[2]
    return _READERS.get(suffix, delimited_parts)


def has_large_text(locations: Iterable[str | None]) -> bool:
    """Whether opening these inputs would read much text, to find its encoding and its rows."""
    files = (file for location in filter(None, locations) for file in source_files(location))
    texts = (file for file in files if _reader(file) is not parquet_parts)
    return any(total >= 2 * RANGE_BYTES for total in accumulate(map(storage.size, texts)))
