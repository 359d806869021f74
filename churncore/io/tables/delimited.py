"""Reading CSV and other delimited files.

Every cell is read as text. Types are decided later, from whole columns.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from churncore.errors import ChurncastError, shortened
from churncore.io import storage
from churncore.io.tables.byte_ranges import ByteRange, byte_ranges
from churncore.io.tables.dialect import (
    MAX_LINE_BYTES,
    SPACES,
    Dialect,
    encoding_of,
    open_text,
    sniff,
)
from churncore.io.tables.parts import Part, Rows, batch_rows, rebatch
from churncore.io.tables.reader_shutdown import await_release_at_exit


@dataclass(frozen=True)
class DelimitedFile(Part):
    """A delimited file, or a range of its lines."""

    dialect: Dialect
    span: ByteRange | None = None
    first_position: int = 0

    @property
    def _lines_before(self) -> int:
        return self.span.lines_before if self.span else 0

    @contextmanager
    def _text(self) -> Iterator[pa.NativeFile]:
        """Yield this part's lines as a stream of UTF-8."""
        if self.span is None:
            with open_text(self.file, self.dialect.encoding) as text:
                yield text
            return
        with storage.open_file(self.file) as file:
            stream = file.get_stream(self.span.start, self.span.size)
            yield pa.transcoding_input_stream(stream, self.dialect.encoding, "utf-8")

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        line = max(self.dialect.header_line, self._lines_before) + 1
        position = self.first_position
        for cells in rebatch(self._blocks(), batch_rows(len(self.schema))):
            lines = np.arange(line, line + len(cells))
            line += len(cells)
            filled = filled_rows(cells)
            if not filled.all():
                cells, lines = cells.filter(filled), lines[filled]
            rows = Rows(cells, self.file, np.arange(position, position + len(cells)), lines)
            if self._is_aligned:
                rows = self._cut_at_spaces(rows)
            else:
                self._refuse_swallowed_rows(rows)
            yield rows
            position += len(cells)

    @property
    def _is_aligned(self) -> bool:
        return self.dialect.separator == SPACES

    def _cut_at_spaces(self, lines: Rows) -> Rows:
        """Split whole lines of space-aligned text into columns."""
        words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines.cells[0]))
        counts, width = np.asarray(pc.list_value_length(words)), len(self.schema)
        if len(ragged := np.flatnonzero(counts != width)):
            row = int(ragged[0])
            raise _ragged_row_error(
                lines.place(row), counts[row], width, lines.cells[0][row].as_py()
            )
        columns = [pc.list_element(words, index) for index in range(width)]
        return replace(lines, cells=pa.record_batch(columns, self.schema))

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        """Read the file below its header in blocks, turning Arrow's errors into ours."""
        ragged: list[csv.InvalidRow] = []

        def on_invalid_row(row: csv.InvalidRow) -> str:
            if not row.text.strip(f" \t\x1a{self.dialect.separator}"):
                return "skip"
            ragged.append(row)
            return "error"

        # Space-aligned text is read as whole lines, and cut afterwards.
        schema = pa.schema([self.schema[0]]) if self._is_aligned else self.schema
        reading = csv.ReadOptions(
            use_threads=False,  # With threads, Arrow gives no line number for a ragged row.
            block_size=MAX_LINE_BYTES,
            skip_rows=0 if self._lines_before else self.dialect.header_line,
            column_names=schema.names,
        )
        parsing = csv.ParseOptions(
            delimiter="\x1f" if self._is_aligned else self.dialect.separator,
            quote_char=not self._is_aligned and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_invalid_row,
        )
        try:
            with self._text() as file:
                yield from csv.open_csv(
                    file, reading, parsing, csv.ConvertOptions(column_types=schema)
                )
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                row = ragged[0]
                place = f"{self.file}, line {self._lines_before + row.number}"
                raise _ragged_row_error(
                    place, row.actual_columns, row.expected_columns, row.text
                ) from None
            if "straddl" in str(error):
                raise ChurncastError(
                    f"{self.file} has a row longer than {MAX_LINE_BYTES:,} bytes, the limit. "
                    "Look for a quote that is never closed."
                ) from None
            if "Empty CSV file" not in str(error) and "Could not skip" not in str(error):
                raise ChurncastError(
                    f"{self.file} cannot be read as {self.dialect.encoding} text: {error}"
                ) from None
        finally:
            await_release_at_exit(on_invalid_row)

    def _refuse_swallowed_rows(self, rows: Rows) -> None:
        """Raise if an unclosed quote has pulled the rest of a row, and later rows, into a cell."""
        width, separator = len(self.schema), self.dialect.separator
        for index, column in enumerate(rows.cells.columns):
            if width == 1 or b"\n" not in column.buffers()[2].to_pybytes():
                continue
            cell = f"[^{separator}\n]*"
            rest_of_row = f"^({cell}[{separator}]){{{min(width - 1 - index, 999)}}}{cell}\n"
            # In prose and addresses a space follows each comma, so those commas do not count.
            bare_separators = pc.subtract(
                pc.count_substring(column, separator), pc.count_substring(column, separator + " ")
            )
            suspect = pc.and_(
                pc.match_substring_regex(column, rest_of_row),
                pc.greater_equal(bare_separators, width - 1),
            )
            if (row := pc.index(suspect, True).as_py()) >= 0:
                raise ChurncastError(
                    f"{rows.place(row)}: a quote in {self.schema.names[index]!r} is not closed, so "
                    f"the next rows run into it: {shortened(column[row].as_py())}\nMend the line."
                )


def delimited_parts(path: str) -> list[Part]:
    """Detect a delimited file's dialect and header, and return it in parts if it is large."""
    spans, is_ascii = byte_ranges(path)
    dialect = sniff(path, "utf-8" if is_ascii else encoding_of(path))
    schema = pa.schema((name, pa.string()) for name in dialect.names)
    if not spans:
        return [DelimitedFile(path, schema, dialect)]
    above = dialect.header_line - dialect.blank_lines
    firsts = (max(span.lines_before - span.blanks_before - above, 0) for span in spans)
    return [DelimitedFile(path, schema, dialect, *pair) for pair in zip(spans, firsts, strict=True)]


def _ragged_row_error(place: str, cells: int, width: int, text: str) -> ChurncastError:
    """Build the error for a row whose number of cells differs from the header's."""
    return ChurncastError(
        f"{place} has {cells} cells where the header has {width}: {shortened(text)}\n"
        "Mend the line. In a CSV file, a cell that holds the separator needs quotes around it."
    )


def filled_rows(cells: pa.RecordBatch) -> np.ndarray:
    """Return a mask of the rows that have at least one non-blank text cell, shape (rows,)."""
    filled = np.zeros(len(cells), bool)
    for column in cells.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            break
    return filled
