"""TFRecords as a table, and as observations."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from churncore.errors import ChurncastError
from churncore.observations import Observations
from churncore.records import OUTCOME_FIELDS, feature_fields
from churncore.schema import CENSOR_TIME, DURATION, ENTRY, EVENT, ID, Schema
from churncore.values.text import as_category

_RECORDS_AT_ONCE = 16_384


def read_records(files: Sequence[str], schema: Schema | None) -> Iterator[Observations]:
    """The records' observations, in order. With no schema they have only their outcomes."""
    fields = OUTCOME_FIELDS | (feature_fields(schema) if schema else {})
    wanted = {key: tf.io.FixedLenFeature([], f.dtype, f.default) for key, f in fields.items()}
    records = tf.data.TFRecordDataset(tf.constant(files, tf.string), buffer_size=1 << 20)
    parse = tf.autograph.experimental.do_not_convert(lambda some: tf.io.parse_example(some, wanted))
    parsed = records.batch(_RECORDS_AT_ONCE).prefetch(2).map(parse)
    try:
        for values in parsed.prefetch(2).as_numpy_iterator():
            yield Observations(pa.record_batch({key: _column(key, values[key]) for key in fields}))
    except tf.errors.InvalidArgumentError as error:
        raise ChurncastError(
            f"{files[0]} does not have this model's features: {_cause(error)}"
        ) from None
    except tf.errors.OpError as error:
        raise ChurncastError(f"{files[0]} cannot be read as records: {_cause(error)}") from None


def _column(key: str, values: np.ndarray) -> pa.Array:
    if key in (ENTRY, DURATION, CENSOR_TIME):
        return pa.array(values.astype(float))
    if key == EVENT:
        return pa.array(values != 0)
    if values.dtype != object:
        return pa.array(values)
    text = pa.array(values, pa.binary()).cast(pa.string())
    return text if key == ID else as_category(text)


def _cause(error: tf.errors.OpError) -> str:
    """TensorFlow's message without the names of its operations."""
    lines = [line.rpartition("}}")[2].strip() for line in str(error.message).splitlines()]
    causes = [line for line in lines if line and not line.startswith(("[[", "]]", "Error in user"))]
    return causes[0].partition("[Op:")[0] if causes else type(error).__name__
