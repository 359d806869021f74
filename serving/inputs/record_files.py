"""Reading preprocessed TFRecords back as observations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from churncore.artifacts.manifest import SplitName, Summary
from churncore.artifacts.records import (
    observation_fields,
    parsing_spec,
)
from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import (
    CENSOR_TIME,
    DURATION,
    ENTRY,
    EVENT,
    ID,
    Schema,
)
from churncore.parsing.text import as_category

_RECORDS_AT_ONCE = 8192
_FEWEST_FILES = 12


def read_records(files: Sequence[str], schema: Schema, every: int = 1) -> Iterator[Observations]:
    """Read TFRecord files as batches of observations, in order.

    Args:
        files: The files, local or at `gs://`.
        schema: The features that the records hold.
        every: Keep one record in this many.

    Raises:
        ChurncastError: A file is damaged, or its records do not fit the schema.
    """
    with storage.local_copies(files) as paths:
        records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), buffer_size=1 << 18)
        records = records.shard(every, 0) if every > 1 else records
        batches = records.batch(_RECORDS_AT_ONCE).prefetch(2)
        try:
            yield from ordered_map(lambda batch: parse_records(batch, schema, files[0]), batches)
        except tf.errors.OpError as error:
            subject = f"{files[0]}, or a file after it," if len(files) > 1 else files[0]
            raise ChurncastError(
                f"{subject} cannot be read as "
                f"records: {_cause(error)}\nIf it is cut short, run `churncast preprocess` again."
            ) from None


def sample_records(
    folder: str, summary: Summary, split: SplitName, most: int
) -> list[Observations]:
    """Read an evenly spread sample of one split, of up to about `most` rows, as batches."""
    files, rows = summary.paths(folder, split), summary.splits[split].rows
    # Files follow the input's order, which may be by date, so a few of them would not do.
    count = min(len(files), max(_FEWEST_FILES, -(-len(files) * 2 * most // max(rows, 1))))
    picked = [files[(2 * number + 1) * len(files) // (2 * count)] for number in range(count)]
    every = round(rows * count / max(len(files), 1) / most)
    return list(read_records(picked, summary.table, every)) if rows else []


def parse_records(examples: Any, schema: Schema, origin: str = "instances") -> Observations:
    """Parse serialized `tf.train.Example`s into observations.

    Raises:
        ChurncastError: They do not fit the schema. The message names them as `origin`.
    """
    fields = observation_fields(schema)
    wanted = parsing_spec(fields, tf.io.FixedLenFeature)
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
    """Convert one parsed field to the Arrow type that observations use for it."""
    if key in (ENTRY, DURATION, CENSOR_TIME):
        return pa.array(values.astype(float))
    if key == EVENT:
        return pa.array(values != 0)
    if values.dtype != object:
        return pa.array(values)
    text = pa.array(values, pa.binary()).cast(pa.string())
    return text if key == ID else as_category(text)


def _cause(error: Exception) -> str:
    """Extract the cause from a TensorFlow error, without the names of its operations."""
    lines = [line.rpartition("}}")[2].strip() for line in str(error).splitlines()]
    causes = [line for line in lines if line and not line.startswith(("[[", "]]", "Error in user"))]
    return causes[0].partition("[Op:")[0] if causes else type(error).__name__
