"""From a path to the parts of a table."""

from collections.abc import Callable

from churncore import storage
from churncore.config import Data
from churncore.errors import ChurncastError
from churncore.tables.bundles import bundled
from churncore.tables.delimited import delimited_parts
from churncore.tables.joined import Lookup
from churncore.tables.json_lines import json_lines_parts
from churncore.tables.parquet import parquet_parts
from churncore.tables.parts import Part
from churncore.tables.spreadsheet import spreadsheet_parts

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


def is_table(location: str) -> bool:
    """Whether a source or an output is a BigQuery table."""
    return location.startswith("bq://")


def source_files(source: str) -> list[str]:
    """The files that a path, a folder or a glob names. A table has none."""
    if is_table(source):
        return []
    if files := storage.matching(source):
        return files
    storage.check_reachable(source)
    raise ChurncastError(f"{source}: there is no such file.")


def open_source(source: str, project: str | None = None) -> list[Part]:
    """The parts of the table at a path or in BigQuery, in order."""
    if is_table(source):
        from churncore.tables import bigquery

        return bigquery.table_parts(source, project)
    return bundled([_reader(file)(file) for file in source_files(source)])


def open_attributes(source: str | None, id: str | None, project: str | None) -> Lookup | None:
    """The table of customer attributes, if there is one."""
    if source is None:
        return None
    if id is None:
        raise ChurncastError(f"{source} cannot be joined, since the model has no id column.")
    return Lookup(open_source(source, project), id)


def source_of(data: Data, project: str | None) -> str:
    """The config's source. For a query, that is a table of its result, so this runs the query."""
    if data.query is None:
        assert data.source is not None
        return data.source

    from churncore.tables import bigquery

    return bigquery.run_query(data.query, data.parameters, project, data.maximum_bytes_billed)


def _reader(file: str) -> Callable[[str], list[Part]]:
    suffix = "." + file.lower().removesuffix(".gz").rpartition(".")[2]
    return _READERS.get(suffix, delimited_parts)
