"""Cells as text."""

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
    """A column as numbers. A cell that is missing or unreadable is NaN."""

    values: Floats
    unreadable: Bools


def as_text(column: pa.Array) -> pa.Array:
    """Any column as trimmed text, with nothing for a null."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def is_missing(text: pa.Array) -> pa.Array:
    """Which cells of trimmed text stand for no value."""
    return pc.is_in(pc.utf8_lower(text), pa.array(MISSING_WORDS))


def as_category(column: pa.Array) -> pa.Array:
    """Any column as a dictionary of trimmed text, with accents stored one way."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    text = pa.concat_arrays([as_text(coded.dictionary), _BLANK])
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pa.array([unicodedata.normalize("NFC", value) for value in text.to_pylist()])
    return pa.DictionaryArray.from_arrays(coded.indices.fill_null(len(text) - 1), text, safe=False)


def parse_distinct(column: pa.Array, parse: Callable[[str], float | None]) -> Parsed:
    """Parse each distinct cell once. `parse` gives NaN for missing and None for unreadable."""
    coded = as_category(column)
    results: list[Any] = [parse(text) for text in coded.dictionary.to_pylist()]
    indices = coded.indices.to_numpy()
    unreadable = np.array([result is None for result in results], bool)
    return Parsed(np.array(results, float)[indices], unreadable[indices])
