"""When two ids name the same customer. Everything that matches or hashes an id comes here."""

from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from churncore.values.text import as_text, composed

# 17.000 could be seventeen thousand, so it is left as it is.
_WITH_A_ZERO_FRACTION = r"^(?:(-?\d+)(?:\.00?|\.0{4,}|,0)|(-?\d{4,})\.000)$"
_WITH_AN_EXPONENT = r"^-?\d(\.\d+)?e\+\d\d?$"
_ROUNDED_BY_A_SPREADSHEET = r"^\d([.,]\d+)?E\+\d\d$"
# From here on, a float cannot hold every whole number.
_EXACT_FLOATS = {pa.float32(): 2**24, pa.float64(): 2**53}


def id_text(ids: pa.Array) -> pa.Array:
    """Ids of any type as text, which is equal exactly when they name the same customer.

    A whole number is its digits, whether it was stored as an integer, a float or a decimal, or
    written as `17.0`. Outer spaces and the way that accents are encoded do not matter. A null
    becomes the empty text.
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
    return text if characters.isascii() else composed(text)


def loose_id_text(ids: pa.Array) -> pa.Array:
    """As `id_text`, but also without what a spreadsheet may change in a list of ids.

    That is case, leading zeros, and the apostrophe that marks a cell as text.
    """
    return pc.utf8_ltrim(pc.utf8_lower(id_text(ids)), "'0")


def first_rounded_id(ids: pa.Array) -> str | None:
    """An id that has lost its last digits, and so cannot be matched, or None if there is none."""
    if ids.type in _EXACT_FLOATS:
        rounded = pc.greater(pc.abs(ids), float(_EXACT_FLOATS[ids.type]))
    else:
        rounded = pc.match_substring_regex(as_text(ids), _ROUNDED_BY_A_SPREADSHEET)
    row = pc.index(rounded, True).as_py()
    return None if row < 0 else str(ids[row].as_py())


def is_fractional(kind: pa.DataType) -> bool:
    """Whether a type of number can have a fraction, as pandas' floats and BigQuery's NUMERIC."""
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def in_digits(numbers: pa.Array) -> pa.Array:
    """Floats or decimals as text, with no exponent and no trailing zeros. Nulls stay null."""
    if pa.types.is_floating(numbers.type):
        numbers = numbers.cast(pa.float64())
        with suppress(pa.ArrowInvalid):  # It is raised unless all are whole.
            return numbers.cast(pa.int64()).cast(pa.string())
    text = _without_exponents(pc.utf8_lower(numbers.cast(pa.string())))
    return pc.replace_substring_regex(text, r"^(0)e-\d+$|(\.\d*[1-9])0*$|\.0*$", r"\1\2")


def _without_exponents(text: pa.Array) -> pa.Array:
    found = pc.match_substring_regex(text, _WITH_AN_EXPONENT).fill_null(False)
    digits = (f"{Decimal(number):f}" for number in text.filter(found).to_pylist())
    return pc.replace_with_mask(text, found, pa.array(digits, pa.string()))
