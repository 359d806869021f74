"""The `data` section: where the customers are, and what their columns mean."""

import re
from datetime import date
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from churncore.config.locations import Location, database_table, location_of
from churncore.config.section import Count, Product, Section, Share, unless_unset

DecimalMark = Literal[".", ","]
Days = Annotated[int, Field(ge=1, le=3650)]
Grace = Annotated[int, Field(ge=0, le=3650)]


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
    OTHER_ROLES: ClassVar[tuple[str, ...]] = ()
    """The remaining roles, such as the cause of leaving."""
    FEATURE_ROLES: ClassVar[tuple[str, ...]] = ()
    """The roles whose columns may be features as well."""

    @property
    def columns(self) -> dict[str, str]:
        """The names of the columns that define the outcome, by role."""
        roles = {*self.DATE_ROLES, *self.NUMBER_ROLES, *self.STATUS_ROLES, *self.OTHER_ROLES}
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

    DATE_ROLES = ("start", "end", "observed_from", "paid_until")
    TENURE_ROLES = ("start",)
    STATUS_ROLES = ("end", "active")
    TRAINING_ROLES = ("observed_from", "cause")
    OTHER_ROLES = ("cause", "notice")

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
    cause: str | None = unless_unset()
    """Column that says why a row ended. `not_churn` lists the causes that are no departure."""
    grace: Grace | None = unless_unset()
    """The longest gap, in days, between two rows of a customer that is no departure. Default: 1."""
    notice: str | None = unless_unset()
    """Column of dates or flags that marks those who have cancelled but are still served."""
    paid_until: str | None = unless_unset()
    """Column of the dates on which the current period ends, and so the service of those."""

    @property
    def days_unknown(self) -> int:
        """The last days, in which a long grace period lets no departure be known yet."""
        return self.grace if self.grace and self.grace > 1 else 0

    @model_validator(mode="after")
    def _notice_has_a_date(self) -> Self:
        if (self.notice is None) != (self.paid_until is None):
            raise ValueError("give both `notice` and `paid_until`, or neither")
        return self


class Durations(InputKind):
    """Customers with a length of stay and a flag for those who have left."""

    NUMBER_ROLES = ("duration", "entry", "censor_time")
    TENURE_ROLES = ("duration",)
    STATUS_ROLES = ("event",)
    TRAINING_ROLES = ("entry", "censor_time", "cause")
    OTHER_ROLES = ("cause",)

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
    cause: str | None = unless_unset()
    """Column that says why they left. `not_churn` lists the causes that are no departure."""


class Periods(InputKind):
    """A row for each customer and month or week. Times are in those periods."""

    DATE_ROLES = TENURE_ROLES = ("time",)
    NUMBER_ROLES = FEATURE_ROLES = ("amount",)
    OTHER_ROLES = ("active", "event", "cause")
    TRAINING_ROLES = ("cause",)

    time: str
    """Column of each row's month or week, as any date within it."""
    amount: str | None = None
    """Column of revenue. A customer with none in a period is not active in it."""
    active: str | None = None
    """Column that says whether they are a customer in the period."""
    event: str | None = None
    """Column that marks the last period of those who have left."""
    cause: str | None = None
    """Column that says, on their last active row, why they left."""
    unit: Literal["months", "weeks"] | None = None
    """The length of a period. Default: as the dates show."""
    grace: Grace = 0
    """How many periods in a row a customer may miss without having left."""
    as_of: date | None = None
    """A date in the last whole period. Default: the last period, unless it lacks many rows."""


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
    order_columns: list[str] | None = unless_unset()
    """Columns whose empty cells take the value of the order's line above. Default: as found."""
    status: str | Literal[False] | None = unless_unset()
    """Column that marks failed and void rows, or `false` to keep them. Default: as found."""
    is_log: bool = unless_unset(False)
    """Set it if the rows are purchases, though they look like a monthly table or paid periods."""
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

    @model_validator(mode="after")
    def _order_columns_have_an_order(self) -> Self:
        if self.order_columns and self.order is None:
            raise ValueError("`order_columns` are filled within each order, so name `order` too")
        return self

    @property
    def factors(self) -> list[str]:
        """The names of the columns that are multiplied to give `amount`."""
        return [factor for factor in self.amount or () if isinstance(factor, str)]

    @property
    def columns(self) -> dict[str, str]:
        """The names of the columns that define a transaction, by role."""
        named = self.model_dump(include={"time", "order"}, exclude_none=True)
        return named | dict(zip(self.NUMBER_ROLES, self.factors, strict=False))


class Events(Section):
    """A table of dated events, such as usage, tickets or invoices."""

    PATHS = ("source",)

    source: str | None = None
    """As `data.source`. With `table` or `query`, the default is the database there."""
    table: str | None = unless_unset()
    """The table in that database."""
    query: str | None = unless_unset()
    """SQL, in place of `table`. It may use `data.parameters`."""
    time: str
    """Column of dates. With `durations`, of times since the customer's start."""
    id: str | None = None
    """Column that names the customer. Default: the name in `data.id`."""
    where: Annotated[str, Field(min_length=1, max_length=10_000)] | None = None
    """A SQL condition that this table's rows must meet."""
    exclude: list[str] = []
    """Columns never to learn from."""


class Columns(Section):
    """What the columns of a table mean."""

    id: str | None = None
    """Column that names the customer. Default: the row's position."""
    subscriptions: Subscriptions | None = None
    durations: Durations | None = None
    transactions: Transactions | None = unless_unset()
    periods: Periods | None = unless_unset()
    events: dict[Annotated[str, Field(pattern=r"^\w[\w -]*$")], Events] = unless_unset({})
    """Tables of what customers did and when, each under a name of your choice."""
    where: Annotated[str, Field(min_length=1, max_length=10_000)] | None = unless_unset()
    """A SQL condition that the source's rows must meet, such as `plan <> 'trial'`."""
    weight: str | None = unless_unset()
    """Column that says how many customers each row stands for."""
    not_churn: list[str] = unless_unset([])
    """Values of `cause`, such as `paused`, after which the customer still counts as active."""
    placeholder_ids: list[str] | None = unless_unset()
    """Ids that stand for no customer, such as `guest`. Default: any with far too many rows."""
    no_date: list[str] = unless_unset([])
    """Cells that stand for no date, besides the usual ones."""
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
                "`durations: {duration: ..., event: ...}`, `periods: {time: ...}` and "
                "`transactions: {time: ...}`"
            )
        if (self.transactions or self.periods or self.events) and self.id is None:
            raise ValueError("name the `id` column, which says whose each row is")
        if self.not_churn and "cause" not in self.outcome.columns:
            raise ValueError("`not_churn` lists values of the `cause` column, so name that too")
        if self.weight and self.transactions:
            raise ValueError("`weight` is for a table of customers, and not for a log")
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
        return getattr(self.outcome, "unit", "days") or ""

    @property
    def number_columns(self) -> list[str]:
        """The columns of numbers that have a role."""
        return [*self.outcome.number_columns, *([self.weight] if self.weight else [])]

    @property
    def roles(self) -> dict[str, str]:
        """Map each role, such as `id`, `start` or `weight`, to its column's name."""
        named = {"id": self.id, **self.outcome.columns, "weight": self.weight}
        return {role: name for role, name in named.items() if name}

    @property
    def as_of(self) -> date | None:
        """The day on which the data was taken, if it has dates and that day is known."""
        return getattr(self.outcome, "as_of", None)


class Data(Columns):
    """Where the customers are, and what their columns mean."""

    PATHS = ("source", "customers")

    source: str | None = None
    """A file, folder or glob, here or at `gs://`; `bq://project.dataset.table`; or a database."""
    table: str | None = None
    """The table to read, if `source` is a database such as `postgresql://host/shop`."""
    query: str | None = None
    """SQL for that database, in place of `table`. With no `source`, it is for BigQuery."""
    parameters: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Parameter] = {}
    """Values for the query's `@names`."""
    maximum_bytes_billed: Count | None = None
    """The most that the query may scan."""
    customers: Location | None = None
    """A table of customer attributes, which is joined by `id`: a path, or `{url:, table:}`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.source is None and (self.table or not self.query):
            raise ValueError("give a `source`, or a `query` for BigQuery")
        location = self.location or "bq://"
        if self.id is None and (location.startswith("bq://") or database_table(location)):
            raise ValueError("name the `id` column, since a database's rows have no position")
        if unnamed := [name for name in self.events if name not in self.event_sources]:
            raise ValueError(f"events.{unnamed[0]} needs a `source`")
        if self.id is None and self.customers:
            raise ValueError("name the `id` column, by which `customers` is joined")
        return self

    @property
    def columns(self) -> Columns:
        """The settings that say what the columns mean, without those that locate the data."""
        paths: Any = {"events": {"__all__": {"source", "table", "query"}}}
        return Columns(**self.model_dump(include=set(Columns.model_fields), exclude=paths))

    @property
    def location(self) -> str | None:
        """Where the source's rows are, or None if they are those of a BigQuery query."""
        return self.source and location_of(self.source, self.table, self.query, self.parameters)

    @property
    def locations(self) -> list[str]:
        """Where every input is, apart from a BigQuery query."""
        return list(filter(None, (self.location, self.customers, *self.event_sources.values())))

    @property
    def event_sources(self) -> dict[str, str]:
        """Where each table of events is, by its name."""
        own = database_table(self.source or "")
        return {
            name: location_of(source, events.table, events.query, self.parameters)
            for name, events in self.events.items()
            if (source := events.source or (own and own.database))
        }
