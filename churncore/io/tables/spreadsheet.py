"""Reading the first sheet of an xlsx workbook. Every cell is read as text, as in a CSV file."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

import fastexcel
import numpy as np
import pyarrow as pa

from churncore.console import note
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables.delimited import filled_rows
from churncore.io.tables.dialect import LINES_SAMPLED, find_header
from churncore.io.tables.parts import Part, Rows, batch_rows

MAX_UNPACKED_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Sheet(Part):
    """The rows below the header of a workbook's first sheet."""

    header_line: int

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        cells = _cells(self.file)[0][self.header_line :].rename_columns(self.schema.names)
        kept = np.flatnonzero(filled_rows(cells))
        rows = Rows(cells.take(kept), self.file, np.arange(len(kept)), kept + self.header_line + 1)
        size = batch_rows(len(self.schema))
        for first in range(0, len(rows), size):
            yield rows.take(rows.positions[first : first + size])


def spreadsheet_parts(path: str) -> list[Part]:
    """Find the header of a workbook's first sheet, and return the sheet as a single part."""
    cells, sheets = _cells(path)
    if len(sheets) > 1:
        note(f"{path} has {len(sheets)} sheets. The first, {sheets[0]!r}, is read.")
    head = zip(*(column[:LINES_SAMPLED].to_pylist() for column in cells.columns), strict=True)
    records = [(line, list(row)) for line, row in enumerate(head, 1) if any(map(str.strip, row))]
    if not records:
        raise ChurncastError(f"{path}: the first sheet, {sheets[0]!r}, is empty.")
    line, names = find_header(records, cells.num_columns)
    return [Sheet(path, pa.schema((name, pa.string()) for name in names), line)]


def _cells(path: str) -> tuple[pa.RecordBatch, list[str]]:
    """Return every cell of the first sheet as text, and the names of all the sheets."""
    with storage.open_file(path) as file:
        content = file.read()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise ChurncastError(
                f"{path} unpacks to {unpacked:,} bytes. The limit is {MAX_UNPACKED_BYTES:,}. "
                "Save it as CSV."
            )
        book = fastexcel.read_excel(content)
        cells = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string", eager=True)
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        cause = str(error).splitlines()[0]
        raise ChurncastError(
            f"{path} is not an xlsx workbook ({cause}). Save it as xlsx or CSV."
        ) from None
    return pa.record_batch(
        [column.fill_null("") for column in cells.columns], cells.schema.names
    ), book.sheet_names
