"""Cells as text."""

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
    """A column as numbers. A cell that is missing or unreadable is NaN."""

    values: Floats
    unreadable: Bools


def as_text(column: pa.Array) -> pa.Array:
    """Any column as trimmed text, with nothing for a null."""
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def is_missing(text: pa.Array) -> pa.Array:
    """Which cells of trimmed text stand for no value."""
    return pc.is_in(pc.utf8_lower(text), pa.array(MISSING_WORDS))


def composed(text: pa.Array) -> pa.Array:
    """Text with each accented letter stored in one way, Unicode's NFC."""
    accented = pc.invert(pc.string_is_ascii(text))
    if not accented.true_count:
        return text
    values = (unicodedata.normalize("NFC", value) for value in text.filter(accented).to_pylist())
    return pc.replace_with_mask(text, accented, pa.array(values, pa.string()))


def as_category(column: pa.Array) -> pa.Array:
    """Any column as a dictionary of trimmed text, with accents stored one way."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    text = composed(pa.concat_arrays([as_text(coded.dictionary), _BLANK]))
    return pa.DictionaryArray.from_arrays(coded.indices.fill_null(len(text) - 1), text, safe=False)


def parse_distinct(column: pa.Array, parse: Callable[[str], float | None]) -> Parsed:
    """Parse each distinct cell once. `parse` gives NaN for missing and None for unreadable."""
    coded = as_category(column)
    results: list[Any] = [parse(text) for text in coded.dictionary.to_pylist()]
    indices = coded.indices.to_numpy()
    unreadable = np.array([result is None for result in results], bool)
    return Parsed(np.array(results, float)[indices], unreadable[indices])


def name_words(name: str) -> str:
    """The words in a column's name, such as `Is_Active` or `isActive`, as in `is active`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
