"""Observations as TFRecords of `tf.train.Example`, a column at a time.

Every row's numbers have the same layout in the protocol buffer, so they are copied into a template.
The bytes before a text depend only on its length, so they are made once for each length.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.labels import build_labels
from churncore.observations import Observations
from churncore.schema import LABELS

_ROWS_AT_ONCE = 8192  # few enough to stay in the processor's cache
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_NOTHING = pa.scalar(b"")


def encode_records(observations: Observations, intervals: Sequence[float]) -> Iterator[pa.Buffer]:
    """The bytes of a TFRecord file with an Example for each observation."""
    batch = observations.batch
    texts = {
        name: _text_entries(name, column)
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
        if column.type == pa.string() or pa.types.is_dictionary(column.type)
    }
    numbers = {name: np.asarray(batch[name]) for name in batch.schema.names if name not in texts}
    outcomes = observations.entry, observations.duration, observations.event
    for first in range(0, len(batch), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        entry, duration, event = (column[rows] for column in outcomes)
        values = {name: column[rows] for name, column in numbers.items()}
        values[LABELS] = build_labels(entry, duration, event, intervals)
        entries = [*(column[rows] for column in texts.values()), _number_entries(values)]
        lengths = sum(_lengths(column) for column in entries)
        yield _framed(_joined(_by_length(lengths, partial(_tag, 1)), *entries))


def _number_entries(columns: dict[str, np.ndarray]) -> pa.Array:
    """Each row's map entries for these columns. A flag is an int64, which fits in one byte."""
    template, fields = b"", {}
    for name, values in columns.items():
        flag = values.dtype == bool
        dtype = np.dtype(("u1" if flag else "<f4", values.shape[1:]))
        template += _entry_prefix(name, _INT64_LIST if flag else _FLOAT_LIST, dtype.itemsize)
        fields[name] = (dtype, len(template))
        template += bytes(dtype.itemsize)
    count = len(columns[LABELS])
    cells = np.tile(np.frombuffer(template, np.uint8), count)
    rows = cells.view(np.dtype(fields))
    for name, values in columns.items():
        rows[name] = values
    return _binary(cells, count)


def _text_entries(name: str, column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _text_entries(name, column.dictionary).take(column.indices)
    values = column.cast(pa.binary())
    return _joined(_by_length(_lengths(values), partial(_entry_prefix, name, _BYTES_LIST)), values)


@lru_cache(maxsize=1 << 16)
def _entry_prefix(name: str, kind: int, size: int) -> bytes:
    """All of an entry of `Features.feature` that comes before its `size` bytes of values."""
    prefix = _tag(1, size)
    prefix = _tag(kind, len(prefix) + size) + prefix
    prefix = _tag(1, len(name)) + name.encode() + _tag(2, len(prefix) + size) + prefix
    return _tag(1, len(prefix) + size) + prefix


def _tag(field: int, size: int) -> bytes:
    """The start of a length-delimited field: its number, and its size as a varint."""
    encoded = [field << 3 | 2]
    while size > 0x7F:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*encoded, size])


def _framed(examples: pa.Array) -> pa.Buffer:
    """Each Example behind its length and the length's checksum, and before its own checksum."""
    checksums = _checksums(examples.to_numpy(zero_copy_only=False))
    lengths = _lengths(examples)
    records = _joined(_by_length(lengths, _header), examples, _binary(checksums, len(examples)))
    return records.buffers()[2][: int(lengths.sum()) + 16 * len(examples)]


@lru_cache(maxsize=1 << 16)
def _header(length: int) -> bytes:
    packed = struct.pack("<Q", length)
    return packed + _checksums([packed]).tobytes()


def _checksums(values: Sequence[bytes]) -> Ints:
    crc = np.fromiter(map(google_crc32c.value, values), "<u4", len(values))
    return ((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8)


def _by_length(lengths: Ints, make: Callable[[int], bytes]) -> pa.Array:
    coded = pa.array(lengths).dictionary_encode()
    return pa.array(map(make, coded.dictionary.to_pylist()), pa.binary()).take(coded.indices)


def _lengths(column: pa.Array) -> Ints:
    return np.asarray(pc.binary_length(column))


def _joined(*columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, _NOTHING)


def _binary(values: np.ndarray, count: int) -> pa.Array:
    """An array's bytes, cut into `count` equal values without a copy."""
    offsets = np.arange(count + 1, dtype=np.int32) * np.int32(values.nbytes // count)
    return pa.Array.from_buffers(pa.binary(), count, [None, *map(pa.py_buffer, (offsets, values))])
