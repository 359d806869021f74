"""The fields of a record, a `tf.train.Example`, shared by its writer and its readers.

Preprocessing writes records, and training and prediction read them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from churncore.outcomes.schema import (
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

T = TypeVar("T")
SUFFIX = ".tfrecord"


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


def observation_fields(schema: Schema) -> dict[str, Field]:
    """Return every field that an observation is read back from. That leaves out the labels."""
    keys = (STANDING, UNTIL) if schema.snapshots else _SPELL_FIELDS if schema.joined else ()
    return OUTCOME_FIELDS | {key: _SPELL_FIELDS[key] for key in keys} | feature_fields(schema)


def parsing_spec(fields: Mapping[str, Field], fixed_length: Callable[..., T]) -> dict[str, T]:
    """Build the feature spec that `tf.io.parse_example` needs to read these fields.

    Args:
        fields: The fields to read, by key.
        fixed_length: `tf.io.FixedLenFeature`, passed in since churncore does not import TensorFlow.
    """
    return {key: fixed_length(f.shape, f.dtype, f.default) for key, f in fields.items()}
