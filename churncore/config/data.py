"""The `data` section: where the customers are, and what their columns mean."""

import re
from datetime import date
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from churncore.config.section import Count, Product, Section, Share, unless_unset

DecimalMark = Literal[".", ","]
Days = Annotated[int, Field(ge=1, le=3650)]


def _date_if_iso(value: str | float | date) -> str | float | date:
    is_iso = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    return date.fromisoformat(str(value)) if is_iso else value


Parameter = Annotated[str | int | float | date, AfterValidator(_date_if_iso)]


class InputKind(Section):
    """Base class for the settings of a kind of input: subscriptions, durations, transactions.

    The kind's key under `data` is also the name of its module in `churncore.outcomes`.
    """

    # A role is a key, such as `start`, whose value names a column.
    DATE_ROLES: ClassVar[tuple[str, ...]] = ()
    NUMBER_ROLES: ClassVar[tuple[str, ...]] = ()
    TENURE_ROLES: ClassVar[tuple[str, ...]] = ()
    """The roles that tell how long a customer has stayed."""
    STATUS_ROLES: ClassVar[tuple[str, ...]] = ()
    """The roles that tell whether a customer has left."""
    TRAINING_ROLES: ClassVar[tuple[str, ...]] = ()
    """The roles that only training needs, and prediction does not."""

    @property
    def columns(self) -> dict[str, str]:
        """The names of the columns that define the outcome, by role."""
        roles = {*self.DATE_ROLES, *self.NUMBER_ROLES, *self.STATUS_ROLES}
        return {role: name for role, name in self if role in roles and isinstance(name, str)}

    @property
    def date_columns(self) -> list[str]:
        """The names of the date columns. The first holds a row's start or transaction date."""
        return [name for role, name in self.columns.items() if role in self.DATE_ROLES]

    @property
    def number_columns(self) -> list[str]:
        """The names of the columns that hold durations or amounts."""
        return [name for role, name in self.columns.items() if role in self.NUMBER_ROLES]


class Subscriptions(InputKind):
    """Customers with a start date and, if they have left, an end date. Times are in days."""

    DATE_ROLES = ("start", "end", "observed_from")
    TENURE_ROLES = ("start",)
    STATUS_ROLES = ("end", "active")
    TRAINING_ROLES = ("observed_from",)

    start: str
    """Column of start dates."""
    end: str
    """Column of end dates, empty for those still active."""
    active: str | None = None
    """Column that says who is still active. It is checked against the end date."""
    as_of: date | None = None
    """The day on which the data was taken. Default: the last on which dates come as usual."""
    observed_from: Annotated[date | str | None, Field(union_mode="left_to_right")] = None
    """The date, or a column of dates, from which an end would have been recorded."""
    scheduled_ends: bool | None = unless_unset()
    """Whether an end after `as_of` is a certain departure. Default: as the dates show."""


class Durations(InputKind):
    """Customers with a length of stay and a flag for those who have left."""

    NUMBER_ROLES = ("duration", "entry", "censor_time")
    TENURE_ROLES = ("duration",)
    STATUS_ROLES = ("event",)
    TRAINING_ROLES = ("entry", "censor_time")

    duration: str
    """Column of times from the start until leaving, or until now."""
    event: str
    """Column that says who has left."""
    entry: str | None = None
    """Column of the times from which each customer was observed."""
    censor_time: str | None = unless_unset()
    """Column of the times up to which an end would have been seen, for leavers too."""
    unit: str = ""
    """The unit of every time, such as `months`. It picks round default buckets."""


class Transactions(InputKind):
    """A log with a row for each purchase or line item. Times are in days."""

    DATE_ROLES = ("time",)
    NUMBER_ROLES = ("amount", "price", "third factor", "fourth factor")

    time: str
    """Column of dates or timestamps."""
    amount: Product | None = None
    """Column of amounts, or a product such as `quantity * price`. Returns are negative."""
    order: str | None = None
    """Column that groups line items into one transaction."""
    window: Days | None = None
    """The days without a transaction that count as churn. Default: as `windows` recommends."""
    lookback: Days | None = None
    """The days that features look back, and in which the active bought. Default: the window."""
    step: Days | None = None
    """The days between snapshots. Default: a quarter of the window, and at most 30."""
    as_of: date | None = None
    """The log's last whole day. Default: the last on which rows come as usual."""
    observed_from: date | None = None
    """The day from which the log is complete. Default: its first day."""

    @property
    def factors(self) -> list[str]:
        """The names of the columns that are multiplied to give `amount`."""
        return [factor for factor in self.amount or () if isinstance(factor, str)]

    @property
    def columns(self) -> dict[str, str]:
        """The names of the columns that define a transaction, by role."""
        named = self.model_dump(include={"time", "order"}, exclude_none=True)
        return named | dict(zip(self.NUMBER_ROLES, self.factors, strict=False))


class Columns(Section):
    """What the columns of a table mean."""

    id: str | None = None
    """Column that names the customer. Default: the row's position."""
    subscriptions: Subscriptions | None = None
    durations: Durations | None = None
    transactions: Transactions | None = unless_unset()
    features: list[str] | None = None
    """Columns to learn from. Default: every usable column that is not in `exclude`."""
    exclude: list[str] = []
    """Columns never to learn from."""
    categorical: list[str] = []
    """Columns of numbers that are really codes."""
    left_values: list[str] = []
    """Words in the `event` or `active` column that mean that the customer has left."""
    active_values: list[str] = []
    """Words there that mean still active. With one list, every other word is the other kind."""
    date_format: str | None = None
    """Such as `%d/%m/%Y`. Needed only where the dates are ambiguous."""
    decimal: DecimalMark | None = None
    """The decimal mark. Needed only where the numbers are ambiguous."""
    max_bad_share: Share = 0.01
    """The share of bad rows past which a job stops."""

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        if sum(isinstance(value, InputKind) for _, value in self) != 1:
            raise ValueError(
                "give exactly one of `subscriptions: {start: ..., end: ...}`, "
                "`durations: {duration: ..., event: ...}` and `transactions: {time: ...}`"
            )
        if self.transactions and self.id is None:
            raise ValueError("name the `id` column, which says whose each transaction is")
        if len(set(self.outcome.columns.values())) < len(self.outcome.columns):
            raise ValueError(f"each of {', '.join(self.outcome.columns)} needs its own column")
        return self

    @classmethod
    def kinds(cls) -> dict[str, type[InputKind]]:
        """Map each kind of input's key, such as `durations`, to its settings class."""
        return {
            key: kind
            for key, field in cls.model_fields.items()
            for kind in get_args(field.annotation)
            if isinstance(kind, type) and issubclass(kind, InputKind)
        }

    @property
    def kind(self) -> str:
        """The key of the kind of input that was given, such as `durations`."""
        return next(key for key, value in self.__dict__.items() if isinstance(value, InputKind))

    @property
    def outcome(self) -> InputKind:
        """The settings of the kind of input that was given, such as the `durations` section."""
        settings: InputKind = getattr(self, self.kind)
        return settings

    @property
    def unit(self) -> str:
        """The unit of all durations and horizons. It is days for an input that has dates."""
        return getattr(self.outcome, "unit", "days")

    @property
    def as_of(self) -> date | None:
        """The day on which the data was taken, if it has dates and that day is known."""
        return getattr(self.outcome, "as_of", None)


class Data(Columns):
    """Where the customers are, and what their columns mean."""

    PATHS = ("source", "customers")

    source: str | None = None
    """A file, a folder or a glob, here or at `gs://`; or `bq://project.dataset.table`."""
    query: str | None = None
    """BigQuery SQL, in place of `source`."""
    parameters: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Parameter] = {}
    """Values for the query's `@names`."""
    maximum_bytes_billed: Count | None = None
    """The most that the query may scan."""
    customers: str | None = None
    """A table of customer attributes, which is joined by `id`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.source is None) == (self.query is None):
            raise ValueError("give exactly one of `source` and `query`")
        if self.id is None and (self.source or "bq://").startswith("bq://"):
            raise ValueError("name the `id` column, since BigQuery's rows have no position")
        if self.id is None and self.customers:
            raise ValueError("name the `id` column, by which `customers` is joined")
        return self

    @property
    def columns(self) -> Columns:
        """The settings that say what the columns mean, without those that locate the data."""
        return Columns(**self.model_dump(include=set(Columns.model_fields)))
