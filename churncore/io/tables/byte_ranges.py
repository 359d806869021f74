"""Cutting a large delimited file into ranges of whole rows, which workers read independently."""

import re
from dataclasses import dataclass

import numpy as np

from churncore.io import storage
from churncore.io.tables.dialect import MAX_LINE_BYTES

RANGE_BYTES = 128 << 20
_BLOCKS_IN_A_RANGE = 16
_BLANK = re.compile(rb"[ \t,;|\r]*\n")


@dataclass(frozen=True)
class ByteRange:
    """Some whole lines of a file."""

    start: int
    size: int
    lines_before: int
    blanks_before: int
    """How many of those lines hold no cell, and so are no row."""


def byte_ranges(path: str) -> tuple[list[ByteRange], bool]:
    """Cut a file at line breaks, in one streaming pass.

    Returns:
        The ranges, and whether the whole file has been seen to be ASCII. There are no ranges if the
        file is small or compressed, or if a line break may be inside a quoted cell.
    """
    if not path.lower().endswith((".csv", ".tsv", ".txt")) or storage.size(path) < 2 * RANGE_BYTES:
        return [], False
    cuts, offset, lines, blanks, rest, is_ascii = [(0, 0, 0)], 0, 0, 0, b"", True
    with storage.open_file(path) as file:
        while more := file.read(RANGE_BYTES // _BLOCKS_IN_A_RANGE):
            block = rest + more
            codes = np.frombuffer(block, np.uint8)
            ends, quotes = (np.flatnonzero(codes == ord(mark)) for mark in '\n"')
            # A zero byte is a sign of UTF-16, whose line breaks take two bytes.
            is_odd = b"\0" in block or len(rest) > MAX_LINE_BYTES
            if is_odd or (np.searchsorted(quotes, ends) % 2).any():
                return [], False
            if offset - cuts[-1][0] >= RANGE_BYTES:
                cuts.append((offset, lines, blanks))
            whole, is_ascii = block.rfind(b"\n") + 1, is_ascii and block.isascii()
            offset, lines, rest = offset + whole, lines + len(ends), block[whole:]
            starts = np.append(0, ends + 1)[:-1]
            doubtful = starts[np.isin(codes[starts], list(b" \t,;|\r\n"))]
            blanks += sum(bool(_BLANK.match(block, start)) for start in doubtful)
    stops = [*(cut[0] for cut in cuts[1:]), offset + len(rest)]
    pairs = zip(cuts, stops, strict=True)
    return [ByteRange(start, stop - start, *before) for (start, *before), stop in pairs], is_ascii
