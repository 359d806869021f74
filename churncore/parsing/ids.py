"""Normalising customer ids. All code that matches or hashes ids goes through this module."""

from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from churncore.parsing.text import as_text, to_nfc

# 17.000 could be seventeen thousand, so it is left as it is.
_WITH_A_ZERO_FRACTION = r"^(?:(-?\d+)(?:\.00?|\.0{4,}|,0)|(-?\d{4,})\.000)$"
_WITH_AN_EXPONENT = r"^-?\d(\.\d+)?e\+\d\d?$"
_ROUNDED_BY_A_SPREADSHEET = r"^\d([.,]\d+)?E\+\d\d$"
_WITH_THOUSANDS = r"^\d{1,3}(?:[,. '\x{a0}\x{202f}]\d{3})+$"
_SPREADSHEET_DIGITS = 15
# Above these limits, a float cannot hold every whole number.
_EXACT_FLOATS = {pa.float32(): 2**24, pa.float64(): 2**53}


def id_text(ids: pa.Array) -> pa.Array:
    """Convert ids of any type to text that is equal exactly when the customer is the same.

    A whole number becomes its digits, whether it was stored as an integer, a float or a decimal, or
    written as `17.0`. Outer spaces are trimmed, accents are normalised, and a null becomes the
    empty string.
    """
    if pa.types.is_dictionary(ids.type):
        return id_text(ids.dictionary).take(ids.indices).fill_null("")
    if is_fractional(ids.type):
        return in_digits(ids).fill_null("")
    text = as_text(ids)
    if pa.types.is_integer(ids.type) or not len(text):
        return text
    characters = text.buffers()[2].to_pybytes()
    if b"e+" in characters:
        text = _without_exponents(text)
    if b".0" in characters or b",0" in characters:
        text = pc.replace_substring_regex(text, _WITH_A_ZERO_FRACTION, r"\1\2")
    return text if characters.isascii() else to_nfc(text)


def loose_id_text(ids: pa.Array) -> pa.Array:
    """Like `id_text`, but also drop what a spreadsheet may change in a list of ids.

    That is case, leading zeros, thousands separators, and the `'` or `="..."` that marks text.
    """
    text = pc.replace_substring_regex(pc.utf8_lower(id_text(ids)), r'^="(.*)"$', r"\1")
    grouped = pc.match_substring_regex(text, _WITH_THOUSANDS)
    digits = pc.replace_substring_regex(text.filter(grouped), r"\D", "")
    return pc.utf8_ltrim(pc.replace_with_mask(text, grouped, digits), "'0")


def first_rounded_id(ids: pa.Array) -> str | None:
    """Return an example of an id that has lost its last digits, or None if there is none.

    A float or a spreadsheet rounds long ids, after which they cannot be matched.
    """
    if ids.type in _EXACT_FLOATS:
        rounded = pc.greater(pc.abs(ids), float(_EXACT_FLOATS[ids.type]))
    else:
        text = as_text(ids)
        rounded = pc.match_substring_regex(text, _ROUNDED_BY_A_SPREADSHEET)
        # A spreadsheet keeps 15 digits of a number, and writes zeros for the rest.
        long = text.filter(pc.match_substring_regex(text, rf"^\d{{{_SPREADSHEET_DIGITS + 1},}}$"))
        tails = "".join(pc.utf8_slice_codeunits(long[:100], _SPREADSHEET_DIGITS).to_pylist())
        if len(tails) >= 3 and not tails.strip("0"):
            return str(long[0].as_py())
    row = pc.index(rounded, True).as_py()
    return None if row < 0 else str(ids[row].as_py())


def is_fractional(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a float or a decimal, as ids from pandas or BigQuery can be."""
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def in_digits(numbers: pa.Array) -> pa.Array:
    """Format floats or decimals as text with no exponent or trailing zeros. Nulls stay null."""
    if pa.types.is_floating(numbers.type):
        numbers = numbers.cast(pa.float64())
        with suppress(pa.ArrowInvalid):  # The cast fails unless all values are whole.
            return numbers.cast(pa.int64()).cast(pa.string())
    text = _without_exponents(pc.utf8_lower(numbers.cast(pa.string())))
    return pc.replace_substring_regex(text, r"^(0)e-\d+$|(\.\d*[1-9])0*$|\.0*$", r"\1\2")


def _without_exponents(text: pa.Array) -> pa.Array:
    found = pc.match_substring_regex(text, _WITH_AN_EXPONENT).fill_null(False)
    digits = (f"{Decimal(number):f}" for number in text.filter(found).to_pylist())
    return pc.replace_with_mask(text, found, pa.array(digits, pa.string()))


def coded_ids(column: pa.Array) -> pa.DictionaryArray:
    """Return the ids as dictionary-encoded text, with "" for a missing id.

    Events repeat their ids many times, so each distinct id is converted to text only once.
    """
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    text = pa.concat_arrays([id_text(coded.dictionary), pa.array([""])])
    return pa.DictionaryArray.from_arrays(coded.indices.fill_null(len(text) - 1), text, safe=False)
