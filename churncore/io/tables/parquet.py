"""Reading Parquet files. Unlike in text formats, the columns keep their stored types."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables.pandas_periods import schema_with_dates, with_dates
from churncore.io.tables.parts import Part, Rows, as_rows, batch_rows

_ROWS_IN_A_PART = 4_000_000


@dataclass(frozen=True)
class RowGroups(Part):
    """Consecutive row groups of a Parquet file."""

    groups: list[int]
    first_row: int
    repetitive: list[str]
    """Text columns that are stored so compactly that they must be dictionary-encoded.

    They are read as dictionaries too.
    """

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        with _opened(self.file, self.repetitive) as file:
            batches = file.iter_batches(batch_rows(len(columns)), self.groups, columns)
            yield from as_rows(map(with_dates, batches), self.file, self.first_row)


def parquet_parts(path: str) -> list[Part]:
    """Split a Parquet file, at row group boundaries, into parts of a few million rows."""
    with _opened(path) as file:
        schema = schema_with_dates(file.schema_arrow.remove_metadata())
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        repetitive = _repetitive(file.metadata.row_group(0)) if sizes else []
    firsts = np.cumsum([0, *sizes])
    parts: dict[int, list[int]] = {0: []}
    for group in range(len(sizes)):
        parts.setdefault(firsts[group] // _ROWS_IN_A_PART, []).append(group)
    return [
        RowGroups(path, schema, groups, int(firsts[groups[0]]) if groups else 0, repetitive)
        for groups in parts.values()
    ]


def _repetitive(group: pq.RowGroupMetaData) -> list[str]:
    """Name the text columns that take under two bytes a row in this row group."""
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.total_uncompressed_size < 2 * group.num_rows
    ]


@contextmanager
def _opened(path: str, dictionaries: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    with storage.open_file(path) as source:
        try:
            yield pq.ParquetFile(
                source, read_dictionary=dictionaries, buffer_size=1 << 20, pre_buffer=False
            )
        except (pa.ArrowInvalid, OSError) as error:
            raise ChurncastError(f"{path} is not a whole Parquet file: {error}") from None
