"""The fields of a record, a `tf.train.Example`, shared by its writer and its readers.

Preprocessing writes records, and training and prediction read them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import google_crc32c
import numpy as np

from churncore.arrays import Ints
from churncore.outcomes.schema import (
    CAUSE,
    CENSOR_TIME,
    DURATION,
    ENTRY,
    EVENT,
    ID,
    LABELLED_UNTIL,
    SPELL_DURATION,
    SPELL_EVENT,
    STANDING,
    UNTIL,
    FeatureSet,
    Schema,
)

SUFFIX = ".tfrecord"
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3
"""The numbers of the three fields of a `tf.train.Feature`."""


@dataclass(frozen=True)
class Field:
    """The type, default and shape of one field of a record."""

    dtype: Literal["float32", "int64", "string"]
    default: float | str | None = None
    """The value to use when a record lacks the field. None makes the field required."""
    shape: tuple[int, ...] = ()


# With these defaults, a record that has only features is a customer who has just started.
OUTCOME_FIELDS = {
    ID: Field("string", ""),
    ENTRY: Field("float32", 0.0),
    DURATION: Field("float32", 0.0),
    EVENT: Field("int64", 0),
    CENSOR_TIME: Field("float32", float("nan")),
}

# Records have these only if their table had several rows for a customer.
_SPELL_FIELDS = {
    STANDING: Field("float32", 0.0),
    UNTIL: Field("float32", float("nan")),
    LABELLED_UNTIL: Field("float32", float("nan")),
    SPELL_DURATION: Field("float32", float("nan")),
    SPELL_EVENT: Field("float32", 0.0),
}


def feature_fields(schema: Schema | FeatureSet) -> dict[str, Field]:
    """Return each feature's field, by key. Records hold NaN or "" for a missing value."""
    return {f.key: Field("float32" if f.kind == "number" else "string") for f in schema.features}


def cause_fields(schema: Schema) -> dict[str, Field]:
    """Return the field of the cause, which only the records of a schema with causes have."""
    return {CAUSE: Field("float32", float("nan"))} if schema.causes else {}


def observation_fields(schema: Schema) -> dict[str, Field]:
    """Return every field that an observation is read back from. That leaves out the labels."""
    keys = (STANDING, UNTIL) if schema.snapshots else _SPELL_FIELDS if schema.joined else ()
    return (
        OUTCOME_FIELDS
        | {key: _SPELL_FIELDS[key] for key in keys}
        | cause_fields(schema)
        | feature_fields(schema)
    )


def parsing_spec[T](fields: Mapping[str, Field], fixed_length: Callable[..., T]) -> dict[str, T]:
    """Build the feature spec that `tf.io.parse_example` needs to read these fields.

    Args:
        fields: The fields to read, by key.
        fixed_length: `tf.io.FixedLenFeature`, passed in since churncore does not import TensorFlow.
    """
    return {key: fixed_length(f.shape, f.dtype, f.default) for key, f in fields.items()}


def crcs_of(values: Sequence[bytes]) -> Ints:
    """Return the CRC-32C checksum of each value."""
    return np.fromiter(map(google_crc32c.value, values), "<u4", len(values))


def masked(crcs: Ints) -> Ints:
    """Apply the TFRecord format's mask to CRC-32C checksums."""
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)
