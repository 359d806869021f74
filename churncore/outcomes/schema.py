"""The schema: how a table's columns become observations. Records and models both store it."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, timedelta
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from churncore.config import Columns, DecimalMark, Transactions
from churncore.config.section import unless_unset
from churncore.events.tenure_features import TENURE_FEATURES
from churncore.outcomes.kinds import Seams, seams_of
from churncore.parsing.units import days_in

if TYPE_CHECKING:
    from churncore.feature_sources.source import FeatureSource
    from churncore.outcomes.definition import ChurnDefinition
    from churncore.splits.policy import SplitPolicy

# The keys that observations and TFRecords have besides those of the features.
ID, ENTRY, DURATION, EVENT, CENSOR_TIME = "id", "entry", "duration", "event", "censor_time"
LABELS = "labels"
# Only observations for scoring have these keys. The underscore keeps them apart from any feature's.
SCHEDULED_END, SINCE_TRAINING = "_scheduled_end", "_since_training"
WEIGHT = "_weight"
# Observations and records have this if the schema has causes: an index into them, or NaN.
CAUSE = "_cause"
# Observations and records have these where customers have several rows. `Episodes` describes them.
STANDING, UNTIL, LABELLED_UNTIL, SPELL_DURATION, SPELL_EVENT = SPELL_KEYS = (
    "_standing",
    "_until",
    "_labelled_until",
    "_spell_duration",
    "_spell_event",
)
# Observations to be scored by a model of snapshots have these.
TENURE, AT_START = "_tenure", "_at start {}"

Kind = Literal["number", "category"]


class Stored(BaseModel):
    """The base for immutable values that are saved as JSON beside the records or a model."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Feature(Stored):
    """A column that the model learns from."""

    name: str
    """The column's name in the training table."""
    key: str
    """The feature's name in records and in the SavedModel, which accepts only identifiers."""
    kind: Kind


class FeatureSet(Stored):
    """A list of features and the formats needed to parse them, without any outcome."""

    features: list[Feature]
    decimals: dict[str, DecimalMark] = {}
    """The decimal mark of each text column that holds numbers."""

    def keys(self, kind: Kind) -> list[str]:
        """Return the keys of the features of one kind, in the model's order."""
        return [feature.key for feature in self.features if feature.kind == kind]

    def names(self, kind: Kind) -> list[str]:
        """Return the column names of the features of one kind, in the model's order."""
        return [feature.name for feature in self.features if feature.kind == kind]


class Copies(Stored):
    """How a row that stands for several customers becomes as many observations."""

    scale: float
    """The observations for each unit of weight. It is 1 unless that would give too many or few."""
    are_separate: bool
    """Whether they go to the splits one by one, as separate customers."""


class EventColumns(Stored):
    """The columns of one table of events that features are built from."""

    name: str
    """The table's name under `data.events`."""
    numbers: list[str]
    categories: dict[str, list[str]]
    """For each column of categories, the values that get features of their own."""
    dates: list[str]
    """Second dates, such as when an invoice was paid."""
    measured_by: str | None = None
    """For a table in long form: the category that says what its numbers measure."""
    first_time: float | None = None
    """When the table begins, if it has dates. Nothing is known of anyone before that."""


class SnapshotPlan(Stored):
    """How customers are seen on past dates, where they have events or columns that change."""

    step: float
    """The time between a customer's snapshots, in the table's unit."""
    windows: list[float]
    """How far features look back, from the shortest to the longest."""
    cycles: dict[str, float]
    """The lengths of the billing cycles that may matter, by name."""
    tables: list[EventColumns]
    share: float = 1
    """The share of the snapshots that training takes, where all would be too many."""
    derived: list[str] = []
    """The names of the features that are built, and so are no columns of the input."""
    own_dates: bool = unless_unset(False)
    """Whether the table's rows are the snapshots, each dated by its `observed_from`."""


class Schema(Stored):
    """How to read a table: the config's columns, plus all that was inferred from the data."""

    columns: Columns
    features: list[Feature]
    decimals: dict[str, DecimalMark] = {}
    """The decimal mark of each text column that holds numbers."""
    log: Schema | None = unless_unset()
    """If the table holds snapshots of a transaction log, the schema of that log."""
    known_ahead: tuple[float, ...] = unless_unset(())
    """For each of the `NOTICE_BANDS`, the share of departures already scheduled on `as_of`."""
    joined: Literal["spells", "histories"] | None = unless_unset()
    """Set if ids repeat in the training table: `histories` if many rows continue another."""
    copies: Copies | None = unless_unset()
    """Set if the table has a `weight` column."""
    snapshots: SnapshotPlan | None = unless_unset()
    """Set if features change over time. Curves then start at a snapshot, and not at tenure 0."""
    causes: list[str] = unless_unset([])
    """The causes of leaving that each get a risk, as identifiers. There are none, or several."""

    @property
    def kind(self) -> str:
        """The kind of input, as its config key, such as `subscriptions`."""
        return (self.log or self).columns.kind

    @property
    def churn(self) -> ChurnDefinition:
        """The definition of churn for this kind of input."""
        return self._seams.churn(self)

    @property
    def feature_source(self) -> FeatureSource:
        """The feature source, which turns this kind of input into rows of features."""
        return self._seams.feature_source(self)

    @property
    def split_policy(self) -> SplitPolicy:
        """The policy that assigns this kind of input's rows to training, validation and test."""
        return self._seams.split_policy(self)

    @property
    def _seams(self) -> Seams:
        has_spells = self.snapshots and not self.transactions
        return seams_of("snapshots" if has_spells else self.kind)

    @property
    def history(self) -> Schema:
        """The schema that has the tables of events and their plan: the log's, or else this one."""
        return self.log or self

    @property
    def event_features(self) -> list[str]:
        """The names of the features that are built from a table of customers' events."""
        derived = self.snapshots.derived if self.snapshots else []
        return [name for name in derived if name not in TENURE_FEATURES]

    @property
    def read_features(self) -> list[Feature]:
        """The features that are read from columns, and not computed from the row's spell."""
        computed = TENURE_FEATURES if self.snapshots else ()
        return [feature for feature in self.features if feature.name not in computed]

    def has_rows_like(self, other: Schema) -> bool:
        """Whether both turn one input into the same rows, with times in the same unit."""
        mine, theirs = ((one.kind, one._seams, one.columns.unit) for one in (self, other))
        return mine == theirs

    def without_snapshots(self) -> Schema:
        """Return the schema of the table of customers alone, without the derived features."""
        derived = set(self.snapshots.derived if self.snapshots else ())
        features = [feature for feature in self.features if feature.name not in derived]
        return self.model_copy(update={"features": features, "snapshots": None})

    @property
    def feature_set(self) -> FeatureSet:
        """The features, without the outcome."""
        return FeatureSet.model_construct(features=self.features, decimals=self.decimals)

    @property
    def transactions(self) -> Transactions | None:
        """The `data.transactions` settings, or None if the input is not a transaction log."""
        return (self.log or self).columns.transactions

    @property
    def windows(self) -> list[float]:
        """A list that holds the log's churn window in days, or is empty if there is none."""
        window = self.transactions and self.transactions.window
        return [float(window)] if window else []

    @property
    def as_of(self) -> date | None:
        """The day on which the data was exported, or None if it has no dates."""
        return (self.log or self).columns.as_of

    def keys(self, kind: Kind) -> list[str]:
        """Return the keys of the features of one kind, in the model's order."""
        return self.feature_set.keys(kind)

    @property
    def names(self) -> list[str]:
        """The names of all columns that are read: the id, the outcome and the features."""
        features = (feature.name for feature in self.read_features)
        return list(dict.fromkeys([*self.columns.roles.values(), *features]))

    def time_between(self, earlier: date, later: date) -> int:
        """Return the time from one date to another, in the table's unit."""
        return round((later - earlier).days / (days_in(self.columns.unit) or 1))

    def date_before(self, time: float) -> date | None:
        """Return the date that lies so long before the as-of date, if there is one."""
        days = round(time * (days_in(self.columns.unit) or 1))
        return self.as_of and self.as_of - timedelta(days=days)

    def with_outcome(self, **settings: object) -> Schema:
        """Return a copy with changed settings, such as `as_of`, under its `data.<kind>` section."""
        if self.log:
            return self.model_copy(update={"log": self.log.with_outcome(**settings)})
        outcome = {self.kind: self.columns.outcome.model_copy(update=settings)}
        return self.model_copy(update={"columns": self.columns.model_copy(update=outcome)})


def keyed_features(kinds: Iterable[tuple[str, Kind]]) -> list[Feature]:
    """Make features from (column name, kind) pairs, giving each a unique identifier as its key.

    A name that is a plain identifier is its own key, unless it is reserved or already taken.
    """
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
