"""From a path to the parts of a table."""

from collections.abc import Callable

from churncore import storage
from churncore.errors import ChurncastError
from churncore.tables.delimited import delimited_parts
from churncore.tables.parquet import parquet_parts
from churncore.tables.parts import Part

_READERS: dict[str, Callable[[str], list[Part]]] = {
    ".parquet": parquet_parts,
    ".pq": parquet_parts,
}


def source_files(source: str) -> list[str]:
    """The files that a path, a folder or a glob names."""
    if files := storage.matching(source):
        return files
    raise ChurncastError(f"{source}: there is no such file.")


def open_source(source: str) -> list[Part]:
    """The parts of the table at a path, in order."""
    return [part for file in source_files(source) for part in _reader(file)(file)]


def _reader(file: str) -> Callable[[str], list[Part]]:
    suffix = "." + file.lower().removesuffix(".gz").rpartition(".")[2]
    return _READERS.get(suffix, delimited_parts)
