"""Reading preprocessed TFRecords back as observations."""

import struct
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from churncore.artifacts.records import (
    crcs_of,
    masked,
    observation_fields,
)
from churncore.artifacts.summary import SplitName, Summary
from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import (
    CENSOR_TIME,
    DURATION,
    ENTRY,
    Schema,
)
from churncore.parsing.text import as_category
from serving.inputs.examples import parse_examples

_RECORDS_AT_ONCE = 8192
_FEWEST_FILES = 12
_BYTES_AT_ONCE, _LONGEST_RECORD = 1 << 22, 1 << 28
_HEAD = struct.Struct("<Q4x")


def read_records(files: Sequence[str], schema: Schema, every: int = 1) -> Iterator[Observations]:
    """Read TFRecord files as batches of observations, in order.

    Args:
        files: The files, local or at `gs://`.
        schema: The features that the records hold.
        every: Keep one record in this many.

    Raises:
        ChurncastError: A file is damaged, or its records do not fit the schema.
    """
    records = islice(chain.from_iterable(map(_records_in, files)), 0, None, max(every, 1))
    batches = iter(lambda: list(islice(records, _RECORDS_AT_ONCE)), [])
    yield from ordered_map(lambda batch: parse_records(batch, schema, files[0]), batches)


def _records_in(path: str) -> Iterator[bytes]:
    """Yield a file's records. Each stands between its length and its checksum."""
    left_over, problem = b"", ""
    try:
        with storage.open_file(path) as file:
            while not problem and (chunk := file.read(_BYTES_AT_ONCE)):
                records, left_over, problem = _split(left_over + chunk)
                yield from () if problem else records
    except FileNotFoundError:
        problem = "it is not there"
    if problem or left_over:
        raise ChurncastError(
            f"{path} cannot be read as records: {problem or 'it ends within a record'}.\n"
            "If it is damaged or cut short, run `churncast preprocess` again."
        )


def _split(data: bytes) -> tuple[list[bytes], bytes, str]:
    """Return the whole records that some bytes start with, the rest, and any sign of damage."""
    records, checksums, place, size = [], [], 0, 0
    while (start := place + _HEAD.size) <= len(data):
        (size,) = _HEAD.unpack_from(data, place)
        if (end := start + size) + 4 > len(data):
            break
        records.append(data[start:end])
        checksums.append(data[end : end + 4])
        place = end + 4
    is_intact = masked(crcs_of(records)).tobytes() == b"".join(checksums) and size < _LONGEST_RECORD
    return records, data[place:], "" if is_intact else "a record does not match its checksum"


def sample_records(
    folder: str, summary: Summary, split: SplitName, most: int, every_file: bool = False
) -> list[Observations]:
    """Read an evenly spread sample of one split, of up to about `most` rows, as batches.

    Of a large split it reads only some files, unless `every_file` is set. That is quicker, but
    leaves gaps in whatever the input was sorted by.
    """
    files, rows = summary.paths(folder, split), summary.splits[split].rows
    # Files follow the input's order, which may be by date, so a few of them would not do.
    enough = max(_FEWEST_FILES, -(-len(files) * 2 * most // max(rows, 1)))
    count = len(files) if every_file else min(len(files), enough)
    picked = [files[(2 * number + 1) * len(files) // (2 * count)] for number in range(count)]
    every = round(rows * count / max(len(files), 1) / most)
    return list(read_records(picked, summary.table, every)) if rows else []


def parse_records(
    examples: Sequence[bytes], schema: Schema, origin: str = "instances"
) -> Observations:
    """Parse serialized `tf.train.Example`s into observations.

    Raises:
        ChurncastError: They do not fit the schema. The message names them as `origin`.
    """
    fields = observation_fields(schema)
    try:
        columns = parse_examples(examples, fields)
    except ValueError as error:
        raise ChurncastError(f"{origin} does not fit this model: {error}.") from None
    columns |= {key: columns[key].cast(pa.float64()) for key in (ENTRY, DURATION, CENSOR_TIME)}
    columns |= {key: as_category(columns[key]) for key in schema.keys("category")}
    observations = Observations(pa.record_batch(columns))
    if not (np.isfinite(observations.duration) & (observations.duration >= 0)).all():
        raise ChurncastError(f"{origin} has a `duration` that is missing or negative.")
    return observations
