"""Parsing serialized `tf.train.Example`s into Arrow columns, without TensorFlow.

All records are walked together, one entry of their feature map at a time. The bytes before an
entry's value are the same in most records, so they are decoded once for each distinct form.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Ints
from churncore.artifacts.records import BYTES_LIST, FLOAT_LIST, INT64_LIST, Field

_LISTS = {"string": BYTES_LIST, "float32": FLOAT_LIST, "int64": INT64_LIST}
_WITH_A_LENGTH = 2  # The wire type of a nested message, or of packed values.
_NOT_AN_EXAMPLE = "a record is not a tf.train.Example"


class _Entry(NamedTuple):
    """One entry of a feature map. Places are offsets into the data."""

    key: str
    kind: int
    values: int
    """Where its first value starts."""
    is_single: bool
    end: int


def parse_examples(examples: Sequence[bytes], fields: Mapping[str, Field]) -> dict[str, pa.Array]:
    """Read fields that hold one value each. An integer is read only as a flag: 0, or not.

    Raises:
        ValueError: A record is malformed, lacks a required field, or has one of another type.
    """
    data, sizes = b"".join(examples), np.fromiter(map(len, examples), int, len(examples))
    ends = np.cumsum(sizes)
    places = ends - sizes
    # Each field's first byte and length in each record, or -1.
    spans = {key: np.full((2, len(examples)), -1) for key in fields}
    try:
        rows: Ints = np.flatnonzero(sizes)
        while len(rows):
            first = int(places[rows[0]])
            _, body, end = _field(data, first)
            alike = _alike(data, places[rows], ends[rows], first, body)
            if (sizes[rows[alike]] != end - first).any():
                raise ValueError(_NOT_AN_EXAMPLE)
            places[rows[alike]] += body - first
            rows = rows[~alike]
        while len(rows := np.flatnonzero(places < ends)):
            while len(rows):
                rows = _read_entry(data, rows, places, ends, fields, spans)
    except IndexError, UnicodeError:
        raise ValueError(_NOT_AN_EXAMPLE) from None
    if (places > ends).any():
        raise ValueError(_NOT_AN_EXAMPLE)
    return {key: _column(data, key, field, *spans[key]) for key, field in fields.items()}


def _read_entry(
    data: bytes,
    rows: Ints,
    places: Ints,
    ends: Ints,
    fields: Mapping[str, Field],
    spans: dict[str, Ints],
) -> Ints:
    """Read the next entry of the first row and of all that are alike. Return the other rows."""
    first, starts = int(places[rows[0]]), places[rows]
    entry = _entry(data, first)
    alike = _alike(data, starts, ends[rows], first, entry.values)
    read, starts = rows[alike], starts[alike]
    if entry.key in fields and entry.kind:
        if entry.kind != _LISTS[fields[entry.key].dtype] or not entry.is_single:
            raise ValueError(f"{entry.key!r} must hold one {fields[entry.key].dtype} value")
        spans[entry.key][0, read] = starts + (entry.values - first)
        spans[entry.key][1, read] = entry.end - entry.values
    places[read] = starts + (entry.end - first)
    return rows[~alike]


def _alike(data: bytes, starts: Ints, ends: Ints, first: int, last: int) -> Bools:
    """Return a mask of the records that go on with the bytes from `first` to `last`.

    Raises:
        ValueError: Those bytes run past the end of the first record, whose own they must be.
    """
    if last > ends[0]:
        raise ValueError(_NOT_AN_EXAMPLE)
    windows = np.ndarray(len(data) - (last - first) + 1, f"S{last - first}", data, strides=1)
    return np.asarray(
        (windows[starts.clip(max=len(windows) - 1)] == windows[first])
        & (starts + (last - first) <= ends)
    )


def _entry(data: bytes, place: int) -> _Entry:
    _, body, end = _field(data, place)
    _, name, after = _field(data, body)
    key = data[name:after].decode()
    feature = _field(data, after)[1] if after < end else end
    kind, listed, _ = _field(data, feature) if feature < end else (0, end, end)
    if listed == end:  # An empty list counts as a missing field.
        return _Entry(key, 0, end, True, end)
    values, first_end = listed + 1, end
    if data[listed] & 7 == _WITH_A_LENGTH:
        _, values, first_end = _field(data, listed)
    if kind == FLOAT_LIST:
        first_end = values + 4
    elif kind == INT64_LIST:
        first_end = _varint(data, values)[1]
    return _Entry(key, kind, values, first_end == end, end)


def _field(data: bytes, place: int) -> tuple[int, int, int]:
    """Return the number of a field that has a length, and where its contents start and end."""
    size, start = _varint(data, place + 1)
    if data[place] & 7 != _WITH_A_LENGTH or start + size > len(data):
        raise ValueError(_NOT_AN_EXAMPLE)
    return data[place] >> 3, start, start + size


def _varint(data: bytes, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value, place = value | (data[place] & 0x7F) << shift, place + 1
        if data[place - 1] < 0x80:
            return value, place
    raise ValueError(_NOT_AN_EXAMPLE)


def _column(data: bytes, key: str, field: Field, starts: Ints, sizes: Ints) -> pa.Array:
    is_given = starts >= 0
    if field.default is None and not is_given.all():
        raise ValueError(f"a record has no {key!r}")
    starts, sizes = starts.clip(0), sizes.clip(0)
    raw = np.frombuffer(data or bytes(1), np.uint8)
    if field.dtype == "string":
        offsets = np.append(0, np.cumsum(sizes))
        text = raw[np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])]
        buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)]
        return pa.Array.from_buffers(pa.binary(), len(starts), buffers).cast(pa.string())
    if field.dtype == "int64":
        return pa.array(is_given & (raw[starts] != 0))
    values = np.full(len(starts), field.default, np.float32)
    values[is_given] = np.ndarray(max(len(data) - 3, 0), "<f4", data, strides=1)[starts[is_given]]
    return pa.array(values)
