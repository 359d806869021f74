"""How a table's columns become observations. Records and models both store this."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from churncore.config import Columns, DecimalMark

# The columns of observations and the features of a record, besides the customer's own features.
ID, ENTRY, DURATION, EVENT, CENSOR_TIME = "id", "entry", "duration", "event", "censor_time"
LABELS = "labels"

Kind = Literal["number", "category"]


class Stored(BaseModel):
    """Something kept as JSON beside records or a model."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Feature(Stored):
    """A column that the model learns from."""

    name: str
    """The column's name in the training table."""
    key: str
    """Its name in records and in the SavedModel, which takes only identifiers."""
    kind: Kind


class Schema(Stored):
    """The config's columns, with all that was left open decided."""

    columns: Columns
    features: list[Feature]
    decimals: dict[str, DecimalMark] = {}
    """The decimal mark of each text column that holds numbers."""

    def keys(self, kind: Kind) -> list[str]:
        """The keys of the features of one kind, in the model's order."""
        return [feature.key for feature in self.features if feature.kind == kind]

    @property
    def names(self) -> list[str]:
        """Every column that is read."""
        columns = self.columns
        named = (columns.id, *columns.outcome.columns.values(), *(f.name for f in self.features))
        return list(dict.fromkeys(name for name in named if name is not None))

    def with_dates(self, **dates: object) -> "Schema":
        """This schema with other values of `as_of` or `observed_from`."""
        assert self.columns.subscriptions is not None
        outcome = self.columns.subscriptions.model_copy(update=dates)
        columns = self.columns.model_copy(update={"subscriptions": outcome})
        return self.model_copy(update={"columns": columns})


def keyed_features(kinds: Iterable[tuple[str, Kind]]) -> list[Feature]:
    """Features with distinct keys. A name that is a plain identifier is its own key."""
    taken = {ID, ENTRY, DURATION, EVENT, CENSOR_TIME, LABELS, "self"}
    features = []
    for name, kind in kinds:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        key = re.sub(r"\W+", "_", letters).strip("_")
        while key.lower() in taken or keyword.iskeyword(key) or not key[:1].isalpha():
            key = f"feature_{key}"
        taken.add(key.lower())
        features.append(Feature(name=name, key=key, kind=kind))
    return features
