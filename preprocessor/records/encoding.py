"""Encodes observations as TFRecords of `tf.train.Example`, a whole column at a time.

Every row's numbers have the same layout in the protocol buffer, so they are copied into a template.
The bytes that precede a string depend only on its length, so they are built once for each length.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.artifacts.records import BYTES_LIST, FLOAT_LIST, INT64_LIST, crcs_of, masked
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import LABELS

_ROWS_AT_ONCE = 2048  # few enough to stay in the processor's cache
_NOTHING = pa.scalar(b"")


def encode_records(observations: Observations, intervals: Sequence[float]) -> Iterator[bytes]:
    """Encode observations as the contents of a TFRecord file, with one Example for each.

    Args:
        observations: The rows to encode. Each column becomes a feature of the Example.
        intervals: The upper edges of the time grid, on which the labels are built.

    Yields:
        Chunks of bytes, to be written one after another.
    """
    batch = observations.batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    texts = [name for name, column in columns.items() if not pa.types.is_primitive(column.type)]
    text_entries = _joined(*(_text_entries(name, columns.pop(name)) for name in texts))
    numbers = {name: np.asarray(column) for name, column in columns.items()}
    cells, fields = _number_entries(numbers, 2 * len(intervals))

    sizes = pa.array(_lengths(text_entries) + fields.itemsize).dictionary_encode()
    frames = [_frame(size) for size in sizes.dictionary.to_pylist()]
    heads = pa.array((head for head, _ in frames), pa.binary()).take(sizes.indices)
    corrections = np.array([correction for _, correction in frames], "<u4")[sizes.indices]
    outcomes = observations.outcomes().batch

    checksum = b""
    for first in range(0, len(batch), _ROWS_AT_ONCE):
        rows, count = slice(first, first + _ROWS_AT_ONCE), min(_ROWS_AT_ONCE, len(batch) - first)
        for name, values in numbers.items():
            fields[name][:count] = values[rows]
        labels = Observations(outcomes[rows]).labels(intervals)
        fields[LABELS][:count] = labels.view(fields.dtype[LABELS])[:, 0]
        records = _joined(heads[rows], text_entries[rows], cells[:count])
        sums = masked(crcs_of(records.to_numpy(zero_copy_only=False)) ^ corrections[rows])

        # Each record's checksum goes in the gap at the head of the next.
        _, offsets, data = records.buffers()
        starts = np.frombuffer(offsets, np.int32, count + 1)
        np.ndarray(starts[-1] - 3, "<u4", data, strides=1)[starts[1:-1]] = sums[:-1]
        yield from (checksum, data[4 : starts[-1]])
        checksum = sums[-1].tobytes()
    yield checksum


def _number_entries(columns: dict[str, np.ndarray], labels: int) -> tuple[pa.Array, np.ndarray]:
    """Build a reusable buffer of protobuf map entries for the numeric columns and the labels.

    Args:
        columns: The numeric and boolean columns, by name.
        labels: The number of label values in a row.

    Returns:
        Two views of the same memory: a binary array with an element for each row, and a structured
        array through which the values are filled in.
    """
    # A flag is an int64, which then fits in one byte.
    types = {name: np.dtype("u1" if v.dtype == bool else "<f4") for name, v in columns.items()}
    template = b""
    layout: Any = {}
    # As plain bytes, a row's labels are copied at once though they are not aligned.
    for name, dtype in (types | {LABELS: np.dtype((np.void, 4 * labels))}).items():
        template += _entry_prefix(
            name, INT64_LIST if dtype.itemsize == 1 else FLOAT_LIST, dtype.itemsize
        )
        layout[name] = (dtype, len(template))
        template += bytes(dtype.itemsize)
    data = np.tile(np.frombuffer(template, np.uint8), _ROWS_AT_ONCE)
    offsets = np.arange(_ROWS_AT_ONCE + 1, dtype=np.int32) * np.int32(len(template))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), _ROWS_AT_ONCE, buffers), data.view(np.dtype(layout))


def _text_entries(name: str, column: pa.Array) -> pa.Array:
    """Return each row's serialised map entry for a text column."""
    if pa.types.is_dictionary(column.type):
        return _text_entries(name, column.dictionary).take(column.indices)
    values = column.cast(pa.binary())
    sizes = pc.binary_length(values).dictionary_encode()
    prefixes = (_entry_prefix(name, BYTES_LIST, size) for size in sizes.dictionary.to_pylist())
    return _joined(pa.array(prefixes, pa.binary()).take(sizes.indices), values)


@lru_cache(maxsize=1 << 16)
def _entry_prefix(name: str, kind: int, size: int) -> bytes:
    """Return the bytes of a `Features.feature` entry that precede its `size` bytes of values."""
    prefix = _tag(1, size)
    prefix = _tag(kind, len(prefix) + size) + prefix
    prefix = _tag(1, len(name)) + name.encode() + _tag(2, len(prefix) + size) + prefix
    return _tag(1, len(prefix) + size) + prefix


def _tag(field: int, size: int) -> bytes:
    """Return the start of a length-delimited field: its number, and its size as a varint."""
    encoded = [field << 3 | 2]
    while size > 0x7F:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*encoded, size])


@lru_cache(maxsize=1 << 16)
def _frame(size: int) -> tuple[bytes, int]:
    """Return the header for a record with `size` bytes of entries, and its checksum correction.

    The header is a gap for the previous record's checksum, the Example's length, that length's
    checksum, and the Example's own tag. A CRC is linear, so one over the header and the entries
    differs from the Example's by a constant, the correction. That saves copying every Example once
    more.
    """
    tag = _tag(1, size)
    length = struct.pack("<Q", len(tag) + size)
    head = bytes(4) + length + masked(crcs_of([length])).tobytes()
    framed, bare = crcs_of([head + tag + bytes(size), tag + bytes(size)])
    return head + tag, int(framed ^ bare)


def _lengths(column: pa.Array) -> Ints:
    return np.asarray(pc.binary_length(column))


def _joined(*columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, _NOTHING)
