"""TFRecords as a table, and as observations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from churncore import storage
from churncore.errors import ChurncastError
from churncore.manifest import SplitName, Summary
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.records import OUTCOME_FIELDS, feature_fields
from churncore.schema import CENSOR_TIME, DURATION, ENTRY, EVENT, ID, Schema
from churncore.values.text import as_category

_RECORDS_AT_ONCE = 8192
_FEWEST_FILES = 12


def read_records(files: Sequence[str], schema: Schema, every: int = 1) -> Iterator[Observations]:
    """The observations in every so many records, in order."""
    with storage.local_copies(files) as paths:
        records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), buffer_size=1 << 18)
        records = records.shard(every, 0) if every > 1 else records
        batches = records.batch(_RECORDS_AT_ONCE).prefetch(2)
        try:
            yield from ordered_map(lambda some: parse_records(some, schema, files[0]), batches)
        except tf.errors.OpError as error:
            raise ChurncastError(
                f"{files[0]}{', or a file after it,' * (len(files) > 1)} cannot be read as "
                f"records: {_cause(error)}\nIf it is cut short, run `churncast preprocess` again."
            ) from None


def sample_records(
    folder: str, summary: Summary, split: SplitName, most: int
) -> list[Observations]:
    """At most about so many of a split's observations, from all over it."""
    files, rows = summary.paths(folder, split), summary.splits[split].rows
    # Files follow the input's order, which may be by date, so a few of them would not do.
    count = min(len(files), max(_FEWEST_FILES, -(-len(files) * 2 * most // max(rows, 1))))
    picked = [files[(2 * number + 1) * len(files) // (2 * count)] for number in range(count)]
    every = round(rows * count / max(len(files), 1) / most)
    return list(read_records(picked, summary.table, every)) if rows else []


def parse_records(examples: Any, schema: Schema, origin: str = "instances") -> Observations:
    """Serialized Examples as observations."""
    fields = OUTCOME_FIELDS | feature_fields(schema)
    wanted = {key: tf.io.FixedLenFeature([], f.dtype, f.default) for key, f in fields.items()}
    try:
        values = tf.io.parse_example(examples, wanted)
        columns = {key: _column(key, values[key].numpy()) for key in fields}
    except (tf.errors.InvalidArgumentError, pa.ArrowInvalid, UnicodeError) as error:
        raise ChurncastError(f"{origin} does not fit this model: {_cause(error)}") from None
    observations = Observations(pa.record_batch(columns))
    if not (np.isfinite(observations.duration) & (observations.duration >= 0)).all():
        raise ChurncastError(f"{origin} has a `duration` that is missing or negative.")
    return observations


def _column(key: str, values: np.ndarray) -> pa.Array:
    if key in (ENTRY, DURATION, CENSOR_TIME):
        return pa.array(values.astype(float))
    if key == EVENT:
        return pa.array(values != 0)
    if values.dtype != object:
        return pa.array(values)
    text = pa.array(values, pa.binary()).cast(pa.string())
    return text if key == ID else as_category(text)


def _cause(error: Exception) -> str:
    """TensorFlow's message without the names of its operations."""
    lines = [line.rpartition("}}")[2].strip() for line in str(error).splitlines()]
    causes = [line for line in lines if line and not line.startswith(("[[", "]]", "Error in user"))]
    return causes[0].partition("[Op:")[0] if causes else type(error).__name__
