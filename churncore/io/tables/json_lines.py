"""Reading JSON Lines files. Values are read as text, so a key may mix numbers and words."""

import codecs
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables.dialect import MAX_LINE_BYTES, encoding_of, open_text
from churncore.io.tables.parts import Part, Rows, as_rows, batch_rows

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
}
_EVERY_KEY = (
    "records = true, sample_size = -1, field_appearance_threshold = 0, map_inference_threshold = -1"
)
_READ = "read_ndjson($path, hive_partitioning = false"


@dataclass(frozen=True)
class JsonLines(Part):
    """A whole JSON Lines file as one part."""

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        with _opened(self.file) as (connection, path):
            values = {"path": path, "columns": dict.fromkeys(columns, "VARCHAR")}
            result = connection.sql(f"FROM {_READ}, columns = $columns)", params=values)
            yield from as_rows(result.to_arrow_reader(batch_rows(len(columns))), self.file)


def json_lines_parts(path: str) -> list[Part]:
    """Return the file as a single part, with a column for every key that any line has."""
    with _opened(path) as (connection, local):
        found = connection.execute(
            f"DESCRIBE FROM {_READ}, {_EVERY_KEY})", {"path": local}
        ).fetchall()
    nested = {name for name, kind, *_ in found if kind.startswith("STRUCT") or kind.endswith("[]")}
    fields = ((name, pa.list_(pa.null()) if name in nested else pa.string()) for name, *_ in found)
    return [JsonLines(path, pa.schema(fields))]


@contextmanager
def _opened(path: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """Yield a DuckDB connection and the path of a temporary UTF-8 copy of the file.

    The copy is needed because DuckDB reads only local UTF-8 files, and treats a name as a glob.
    """
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_SETTINGS) as connection:
        local = storage.join(folder, "rows.jsonl")
        with open_text(path, encoding_of(path)) as text, open(local, "wb") as file:
            file.writelines(_checked_blocks(text, path))
        try:
            yield connection, local
        except (duckdb.Error, OSError) as error:
            cause = str(error).splitlines()[0].replace(f' in file "{local}"', "")
            raise ChurncastError(f"{path} needs a JSON object on each line. {cause}") from None


def _checked_blocks(text: pa.NativeFile, path: str) -> Iterator[bytes]:
    """Yield the text in blocks, without a byte order mark, raising if a line is too long.

    DuckDB cannot enforce the limit: its `maximum_object_size` only sizes a buffer, and lets lines
    of 32 MB through.
    """
    line, line_bytes = 1, 0
    block = text.read(MAX_LINE_BYTES).removeprefix(codecs.BOM_UTF8)
    while block:
        # A block is no longer than the limit, so only a line continued from the last can exceed it.
        rest_of_line, newline, _ = block.partition(b"\n")
        line_bytes += len(rest_of_line)
        if line_bytes > MAX_LINE_BYTES:
            raise ChurncastError(
                f"{path}: line {line} is longer than {MAX_LINE_BYTES:,} bytes, the limit. "
                "The file needs a JSON object on each line."
            )
        if newline:
            line += block.count(b"\n")
            line_bytes = len(block.rpartition(b"\n")[2])
        yield block
        block = text.read(MAX_LINE_BYTES)
