"""Parsing numbers as people write them: decimal commas, thousands, currencies and percents."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools
from churncore.config import DecimalMark
from churncore.parsing.text import Parsed, as_text, is_missing

_SPACE = r"[ \x{a0}\x{202f}]"
_CURRENCY = (
    r"(?:(?:US|CA?|AU?|NZ|HK|R)?\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|kr|zł)"
)
_LARGEST = float(np.finfo(np.float32).max)


def number_pattern(decimal: DecimalMark) -> str:
    """Return a regular expression that matches a whole cell holding a number with this mark."""
    mark, other = (r"\.", ",") if decimal == "." else (",", r"\.")
    group = rf"(?:{other}|'|’|{_SPACE})"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    digits = rf"(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
    before, after = rf"{_CURRENCY}{_SPACE}?", rf"(?:{_SPACE}?(?:{_CURRENCY}|%))?"
    signed = rf"(?:[-+−]?(?:{before})?|{before}[-+−]){digits}{after}"
    bracketed = rf"(?:{before})?\((?:{before})?{digits}{after}\)"
    trailing_minus = rf"(?:{before})?{digits}(?:{after}[-−]|[-−]{after})"
    return f"^(?:{signed}|{bracketed}|{trailing_minus})$"


def currencies_in(column: pa.Array) -> set[str]:
    """Return the currency signs and codes that are written in a column's cells."""
    if is_numeric(column.type):
        return set()
    found = pc.extract_regex(as_text(column), f"(?P<currency>{_CURRENCY})").drop_null()
    return set(pc.unique(found.field("currency")).to_pylist())


def is_numeric(kind: pa.DataType) -> bool:
    """Whether an Arrow type is an integer, a float or a decimal."""
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def parse_numbers(column: pa.Array, decimal: DecimalMark) -> Parsed:
    """Parse a column of any type as numbers.

    As in a spreadsheet, `12%` is 0.12 and `(12)` is -12. Booleans become 0 and 1, and time spans
    become days. A number too large for float32 is unreadable.

    Args:
        column: The cells to parse.
        decimal: The decimal mark, which matters only if the column is text.
    """
    if is_numeric(column.type) or pa.types.is_boolean(column.type):
        return _finite(column)
    if pa.types.is_duration(column.type):
        return _finite(spans_as_days(column))
    text = as_text(column)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            filled = pc.cast(pc.binary_length(text), pa.bool_())
            return _finite(text if pc.all(filled).as_py() else pc.if_else(filled, text, None))

    valid = pc.match_substring_regex(text, number_pattern(decimal))
    missing = is_missing(text)
    text = pc.if_else(valid, text, None)
    bare = pc.replace_substring_regex(text, rf"{_CURRENCY}|[^-−(0-9eE+{decimal}]", "")
    for written, plain in (("−", "-"), ("(", "-"), (",", ".")):
        bare = pc.replace_substring(bare, written, plain)
    bare = pc.replace_substring_regex(bare, "^(.*)-$", r"-\1")
    scale = pc.if_else(pc.match_substring(text, "%"), 100.0, 1.0)
    numbers = _finite(pc.divide(bare.cast(pa.float64()), scale))
    return Parsed(numbers.values, numbers.unreadable | ~_bools(pc.or_(valid, missing)))


def spans_as_days(spans: pa.Array) -> pa.Array:
    """Convert a column of time spans to floats, in days."""
    return pc.divide(spans, pa.scalar(86_400, pa.duration("s")))


def _finite(column: pa.Array) -> Parsed:
    """Cast a column to floats, marking values beyond the range of float32 as unreadable."""
    floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    values = floats.to_numpy(zero_copy_only=False)
    huge = np.abs(values) > _LARGEST
    return Parsed(np.where(huge, np.nan, values) if np.count_nonzero(huge) else values, huge)


def _bools(mask: pa.Array) -> Bools:
    return np.asarray(mask.to_numpy(zero_copy_only=False))
