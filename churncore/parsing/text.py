"""Text helpers that the parsers share: trimming, missing values and Unicode normalisation."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats

MISSING_WORDS = (
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "null",
    "none",
    "<na>",
    "-",
    "?",
    ".",
    r"\n",
)
_BLANK = pa.array([""])


@dataclass(frozen=True)
class Parsed:
    """A column parsed into numbers.

    Attributes:
        values: The numbers, shape (rows,), with NaN where a cell is missing or unreadable.
        unreadable: Which cells hold something that could not be parsed, shape (rows,).
    """

    values: Floats
    unreadable: Bools


def as_text(column: pa.Array) -> pa.Array:
    """Convert a column of any type to trimmed text. A null becomes the empty string."""
    text = column if column.type == _BLANK.type else column.cast("string")
    text = text if _needs_no_trimming(text) else pc.utf8_trim_whitespace(text)
    return text.fill_null("") if text.null_count else text


def _needs_no_trimming(text: pa.Array) -> bool:
    """Whether one scan of a column's bytes shows nothing to trim: all are ASCII, none a space.

    It is false for a slice or a chunked column, whose bytes are not one whole buffer.
    """
    if isinstance(text, pa.ChunkedArray):
        return False
    _, offsets, data = text.buffers()
    if not data or text.offset or np.frombuffer(offsets, np.int32)[len(text)] != data.size:
        return False
    return bool(np.frombuffer(data, np.int8).min() > ord(" "))  # Non-ASCII is negative.


def is_missing(text: pa.Array) -> pa.Array:
    """Return a mask of the cells of trimmed text that mean "no value", such as `N/A`."""
    return pc.is_in(pc.utf8_lower(text), pa.array(MISSING_WORDS))


def to_nfc(text: pa.Array) -> pa.Array:
    """Normalise text to Unicode's NFC, so that each accented letter has one encoding."""
    is_ascii = pc.string_is_ascii(text)
    if not is_ascii.false_count:
        return text
    accented = pc.invert(is_ascii)
    values = (unicodedata.normalize("NFC", value) for value in text.filter(accented).to_pylist())
    return pc.replace_with_mask(text, accented, pa.array(values, pa.string()))


def as_category(column: pa.Array) -> pa.Array:
    """Dictionary-encode any column as trimmed NFC text. A null becomes the empty string."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    text = to_nfc(pa.concat_arrays([as_text(coded.dictionary), _BLANK]))
    indices = coded.indices.fill_null(len(text) - 1) if coded.null_count else coded.indices
    return pa.DictionaryArray.from_arrays(indices, text, safe=False)


def parse_distinct(column: pa.Array, parse: Callable[[str], float | None]) -> Parsed:
    """Parse a column by calling `parse` once for each distinct cell.

    Args:
        column: A column of any type.
        parse: Takes a cell's trimmed text. Returns its value, NaN if the cell is missing, or None
            if it is unreadable.
    """
    coded = as_category(column)
    results: list[Any] = [parse(text) for text in coded.dictionary.to_pylist()]
    indices = coded.indices.to_numpy()
    unreadable = np.array([result is None for result in results], bool)
    return Parsed(np.array(results, float)[indices], unreadable[indices])


def name_words(name: str) -> str:
    """Split a column name into lower-case words: `Is_Active` and `isActive` give `is active`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
