"""Detecting how a delimited text file was saved: its encoding, separator and header line."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import charset_normalizer
import pyarrow as pa

from churncore.errors import ChurncastError
from churncore.io import storage

MAX_LINE_BYTES = 1 << 20
SPACES = " "
"""The separator of space-aligned text, where it stands for any run of spaces."""
_A_DATE = r"\d[-/.]\d\d?[-/.]\d\d"
_SEPARATORS = ",;\t|"
LINES_SAMPLED = 200


@dataclass(frozen=True)
class Dialect:
    """How to split a delimited file into cells.

    Attributes:
        encoding: The text encoding, such as `utf-8`.
        separator: The character between cells, or `SPACES`.
        header_line: The line on which the header ends, counted from 1.
        names: The column names in the header.
        blank_lines: How many of the lines above the header are blank.
    """

    encoding: str
    separator: str
    header_line: int
    names: list[str]
    blank_lines: int


def sniff(path: str, encoding: str) -> Dialect:
    """Detect a file's dialect. The separator and the header are found from its first lines.

    Raises:
        ChurncastError: The file is empty, has an unsupported encoding, starts with a line that is
            too long, or has a space between a separator and a quote.
    """
    with open_text(path, encoding) as file:
        head = file.read(MAX_LINE_BYTES).decode("utf-8-sig", errors="ignore")
    if not head.strip():
        raise ChurncastError(f"{path} is empty. It needs a header and a row for each customer.")
    if len(head) > MAX_LINE_BYTES // 2 and "\n" not in head and "\r" not in head:
        raise ChurncastError(f"{path}: line 1 is longer than {MAX_LINE_BYTES:,} bytes, the limit.")

    present = [separator for separator in _SEPARATORS if separator in head] or [","]
    samples = {separator: _records(head, separator) for separator in present}
    widths = {separator: _usual_width(records) for separator, records in samples.items()}
    separator = max(widths, key=lambda key: (widths[key][0] > 1, widths[key][1], key != ","))
    records = samples[separator]
    if f"{separator} " in head and records != (
        strict := _records(head, separator, skip_spaces=False)
    ):
        for line, cells in strict:
            if any(re.fullmatch(r' +"[^"]*"?', cell) for cell in cells):
                raise ChurncastError(
                    f"{path}, line {line} has a space between {separator!r} and a quote, which "
                    "makes the quote part of the text. Save the file without those spaces."
                )
    if len(find_header(records, widths[separator][0])[1]) == 1 and (aligned := _aligned(head)):
        separator, records = SPACES, aligned
    line, names = find_header(records, _usual_width(records)[0])
    return Dialect(encoding, separator, line, names, line - sum(n <= line for n, _ in records))


def open_text(path: str, encoding: str) -> pa.NativeFile:
    """Open a file that is stored in `encoding` as a stream of UTF-8 bytes."""
    return pa.transcoding_input_stream(storage.open_stream(path), encoding, "utf-8")


def encoding_of(path: str) -> str:
    """Detect a file's encoding: `utf-8`, `utf-16` or `cp1252` (Windows-1252).

    Raises:
        ChurncastError: None of the three decodes the file.
    """
    # Plain ASCII does not reveal the encoding, so read on to the first block that has other bytes.
    with storage.open_stream(path) as file:
        while (block := file.read(MAX_LINE_BYTES)) and block.isascii() and b"\0" not in block:
            pass
        block += file.read(4096)
    whole_lines = block[: block.rfind(b"\n") + 1] if len(block) > MAX_LINE_BYTES else block
    if len(whole_lines) % 2 and block.startswith(b"\xff\xfe"):
        whole_lines += b"\0"  # Cutting after b"\n" splits a little-endian UTF-16 character.
    # Every encoding that decodes is kept, however odd its text looks, and the first listed wins.
    found = charset_normalizer.from_bytes(
        whole_lines,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=float("inf"),
    )
    possible = {name for match in found for name in match.could_be_from_charset}
    for encoding in ("utf_8", "utf_16", "cp1252"):
        if encoding in possible:
            return encoding.replace("_", "-")
    raise ChurncastError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8 CSV.")


def _records(head: str, separator: str, skip_spaces: bool = True) -> list[tuple[int, list[str]]]:
    """Parse the first non-blank rows of `head`, as (line number, cells) pairs."""
    reader = csv.reader(
        io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=skip_spaces
    )
    records = []
    try:
        for cells in islice(reader, LINES_SAMPLED):
            if any(cell.strip() for cell in cells):
                records.append((reader.line_num, cells))
    except csv.Error:
        pass  # A cell too long for this reader ends the sample. Arrow checks it later.
    return records or [(1, [""])]


def _usual_width(records: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """Return the most common number of cells in a row, and how many rows have that number."""
    counts = Counter(len(cells) for _, cells in records)
    return max(counts.items(), key=lambda pair: (pair[1], pair[0]))


def _aligned(head: str) -> list[tuple[int, list[str]]]:
    """Split the first lines at runs of spaces. The result is empty unless they form a table."""
    lines = enumerate(head.splitlines()[:LINES_SAMPLED], 1)
    records = [(number, line.split()) for number, line in lines if line.strip()]
    width, count = _usual_width(records)
    return records if len(records[0][1]) == width > 1 and count > 0.9 * len(records) else []


def find_header(records: list[tuple[int, list[str]]], width: int) -> tuple[int, list[str]]:
    """Find the header among a table's first rows, skipping any title lines above it.

    The header is the first row with over half as many filled cells as a typical row.

    Args:
        records: The first non-blank rows, as (line number, cells) pairs.
        width: The table's number of columns.

    Returns:
        The header's line number and the column names. A blank name becomes `unnamed_<number>`.
    """
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    least = min(sorted(filled)[len(filled) // 2], width) / 2
    full = [record for record, count in zip(records, filled, strict=True) if count > least]
    line, cells = (full or records)[0]
    if any(re.search(_A_DATE, cell) for cell in cells):
        # A title may fill several cells, as in "From, 2022-01-01, To, 2024-09-30".
        for later_line, later_cells in full[1:5]:
            if all(re.match(r"\s*[^\W\d]", cell) for cell in later_cells):
                line, cells = later_line, later_cells
                break
    names = (unicodedata.normalize("NFC", cell.strip()) for cell in cells)
    return line, [name or f"unnamed_{number}" for number, name in enumerate(names, 1)]
