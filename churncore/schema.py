"""How a table's columns become observations. Records and models both store this."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict

from churncore.config import Columns, DecimalMark, Transactions
from churncore.config.section import unless_unset

# The columns of observations and the features of a record, besides the customer's own features.
ID, ENTRY, DURATION, EVENT, CENSOR_TIME = "id", "entry", "duration", "event", "censor_time"
LABELS = "labels"
# Observations that are to be scored may have this too. No feature's key starts with an underscore.
SCHEDULED_END = "_scheduled_end"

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
    log: "Schema | None" = unless_unset()
    """Where the table is snapshots of a transaction log: how that log is read."""

    @property
    def transactions(self) -> Transactions | None:
        """The log's settings, if the event is the next transaction and not leaving."""
        return (self.log or self).columns.transactions

    @property
    def windows(self) -> list[float]:
        """The log's window, or nothing."""
        window = self.transactions and self.transactions.window
        return [float(window)] if window else []

    @property
    def as_of(self) -> date | None:
        """The day on which the data was taken, if it has dates."""
        dated = self.columns.subscriptions or self.transactions
        return dated.as_of if dated else None

    def keys(self, kind: Kind) -> list[str]:
        """The keys of the features of one kind, in the model's order."""
        return [feature.key for feature in self.features if feature.kind == kind]

    @property
    def names(self) -> list[str]:
        """Every column that is read."""
        columns = self.columns
        named = (columns.id, *columns.outcome.columns.values(), *(f.name for f in self.features))
        return list(dict.fromkeys(name for name in named if name is not None))

    def with_outcome(self, **settings: object) -> "Schema":
        """This schema with other settings, such as `as_of`, for its subscriptions or its log."""
        kind = "transactions" if self.columns.transactions else "subscriptions"
        outcome = getattr(self.columns, kind).model_copy(update=settings)
        return self.model_copy(update={"columns": self.columns.model_copy(update={kind: outcome})})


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
