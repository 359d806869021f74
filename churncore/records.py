"""The features of a record, a `tf.train.Example`. One stage writes them and two read them."""

from dataclasses import dataclass
from typing import Literal

from churncore.schema import CENSOR_TIME, DURATION, ENTRY, EVENT, ID, Schema

SUFFIX = ".tfrecord"


@dataclass(frozen=True)
class Field:
    """A feature of a record that holds one value."""

    dtype: Literal["float32", "int64", "string"]
    default: float | str | None = None
    """What an absent feature means. With none, it must be there."""


# A record of nothing but features is a customer who has just started.
OUTCOME_FIELDS = {
    ID: Field("string", ""),
    ENTRY: Field("float32", 0.0),
    DURATION: Field("float32", 0.0),
    EVENT: Field("int64", 0),
    CENSOR_TIME: Field("float32", float("nan")),
}


def feature_fields(schema: Schema) -> dict[str, Field]:
    """The customer's features, by key. A missing number is NaN and a missing category is empty."""
    return {f.key: Field("float32" if f.kind == "number" else "string") for f in schema.features}
