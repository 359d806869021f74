"""The churn definition: what the event is, and how churn is read off a survival curve."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.io.tables.parts import Part
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Schema
from churncore.parsing.cells import CellReader
from churncore.parsing.profile import TableProfile
from churncore.spells.episodes import JoinedRows, Service, ServiceRows
from churncore.survival.curves import Curves, Remaining


@dataclass(frozen=True)
class Outcomes:
    """The survival outcomes of a batch of rows, in time since each customer's start.

    Each array has the shape (rows,).
    """

    entry: Floats
    """The time from which each customer was observed. It is 0 unless they entered late."""
    duration: Floats
    """The time of the event, or the time at which the customer was last seen."""
    event: Bools
    """Whether the event was observed. If not, the row is censored."""
    censor_time: Floats
    """The time up to which an event would have been seen, or NaN where that is unknown."""
    others: dict[str, Floats] = field(default_factory=dict)
    """Further columns of the observations, by key: a scheduled end, or those of a spell."""
    starts: tuple[Floats | float, Floats | float] = 0, 0
    """When each row's spell began, and when its own service did, if the table has dates."""


class Timeline(NamedTuple):
    """Where a table with dates stands on its axis of days or periods."""

    now: int
    followed_until: int
    """The time up to which outcomes are known."""
    observed_from: float
    """The time from which they are known, or minus infinity."""
    period_of: Callable[[Floats], Floats]
    """Puts days since 1970 on the axis."""
    lag: int = 0
    """How long after its own period an event counts as known."""

    def time_of_day(self, days: Floats) -> Floats:
        """Return the time from which events on these days may be used."""
        return self.period_of(days) + self.lag


class Moments(NamedTuple):
    """Labelled examples: past moments when a customer was active, and whether churn followed.

    The labels are for one horizon. Each array has the shape (moments,).
    """

    rows: Ints
    """The index of the observation that each moment belongs to."""
    tenure: Floats
    """How far along their survival curve the customer was at that moment."""
    ago: Floats
    """How long before the as-of date the moment was, or NaN where the data has no dates."""
    churned: Bools
    """Whether the customer churned within the horizon after that moment."""
    weight: Floats
    """The inverse-probability-of-censoring weight, or 1 where censoring times are known."""


@dataclass(frozen=True)
class Wording:
    """The words that reports use for a definition of churn."""

    churn: str
    """The verb for churning, which completes "are expected to ..."."""
    rows: str
    """The table heading for a count of rows."""
    events: str
    """The table heading for a count of events."""
    origin: str
    """What time is counted from, which completes "days since ..."."""
    survival: str
    """The label for the value of a survival curve."""
    bucket: str
    """The table heading for the bucket in which the event is predicted."""
    clock: str
    """The name of the quantity that the simplest baseline ranks customers by."""
    monthly_totals: str = ""
    """A sentence on how churners are assigned to months, if that needs explaining."""


class ChurnDefinition(ABC):
    """What churn means for one kind of input. Get a table's definition from `Schema.churn`.

    The network always models the time to an event. That event may be churn itself (a cancellation),
    or it may be activity whose absence is churn (a purchase). Downstream code calls this class's
    methods, so it never needs to know which.
    """

    wording: ClassVar[Wording]
    """The words that reports use for this definition."""
    clock_column: ClassVar[str]
    """The output column that says how long a customer has waited for the event."""
    tenure_column: ClassVar[str | None]
    """The output column with each customer's tenure, or None if curves always start today."""
    risk_sign: ClassVar[int]
    """1 if a higher survival curve means a higher risk of churn, and else -1."""
    has_lifetime: ClassVar[bool]
    """Whether the area under a survival curve is the customer's expected lifetime."""
    event_is_departure: ClassVar[bool] = True
    """Whether the event is leaving. If so, training will look for a calendar level."""
    curves_count_tenure: ClassVar[bool] = True
    """Whether a curve counts from the customer's start, so that renewals fall at fixed times."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    @abstractmethod
    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        """Parse the survival outcomes of a batch of rows.

        Args:
            cells: The batch's reader. Unusable rows are added to its `rejected`.
            labelled: True for training, which needs a row's whole outcome. False for scoring, where
                only tenure matters: an absent column then means that the customer has just started,
                or has not left.

        Returns:
            An outcome for every row. The values of rejected rows are meaningless.
        """

    def dated(
        self, profile: TableProfile, part: Part, as_of: date | None
    ) -> tuple[Schema, list[str]]:
        """Decide a table's as-of date, and whatever else must be known before its rows are joined.

        Args:
            profile: The profile of the table.
            part: The table's first part, which messages name.
            as_of: The date that the user set, or None to infer it from the table.

        Returns:
            The schema with those decisions, and notes for the user.
        """
        return self.schema, []

    def with_future_ends(self, profile: TableProfile) -> tuple[Schema, list[str]]:
        """Decide, from the profile of its spells, how a table to be scored treats future ends."""
        return self.schema, []

    def later_export_day(self, profile: TableProfile) -> date | None:
        """Return the day on which a table was taken, if it goes on past the as-of date."""
        return None

    def joins_rows(self, ids_repeat: bool) -> bool:
        """Whether a table's rows must be joined into spells. If so, the next two are needed."""
        return False

    def read_service(self, cells: CellReader, labelled: bool) -> Service:
        """Parse each row's own stretch of service. The arguments are those of `read`."""
        raise NotImplementedError

    def join(self, rows: ServiceRows, labelled: bool) -> JoinedRows:
        """Join all rows of some customers into spells, for training or else for scoring."""
        raise NotImplementedError

    def timeline(self) -> Timeline | None:
        """Return the table's place in time, or None if it has only times since each start."""
        return None

    def at_start(self, customers: Observations) -> Observations | None:
        """Return the rows with their features at tenure 0, if curves do not start there anyway."""
        return None

    def assumptions(self, present: Collection[str]) -> dict[str, str]:
        """Describe what scoring assumes about the outcome columns that an input lacks.

        Args:
            present: The names of the outcome columns that the input has.

        Returns:
            Under the keys `tenure` and `status`, text that completes "has no column ...". A key is
            left out if nothing is assumed about it.
        """
        return {}

    @abstractmethod
    def today(self, customers: Observations) -> Observations:
        """Return the observations as prediction needs them, with tenure so far as the duration."""

    def has_churned(self, active: Observations) -> Bools:
        """Return a mask of the customers who get a prediction but already count as churned."""
        return np.zeros(len(active), bool)

    @abstractmethod
    def clock_start(self, customers: Observations) -> Floats:
        """Return how long each customer had already waited for the event at their curve's start."""

    @abstractmethod
    def churn_within(self, remaining: Remaining, horizon: float) -> Floats:
        """Return each customer's probability of churning within `horizon` from now."""

    @abstractmethod
    def churn_given(self, no_event: Floats) -> Floats:
        """Convert the probability of no event within a horizon to that of churn within it."""

    @abstractmethod
    def churn_by_step(
        self, remaining: Remaining, active: Observations, ends: Floats
    ) -> Iterator[Floats]:
        """Yield the cumulative probability of churn at each step of a forecast.

        Args:
            remaining: The active customers' survival curves from now on.
            active: The same customers' observations.
            ends: The time from now at which each step ends, in increasing order.

        Yields:
            Probabilities, shape (customers,). Steps further ahead than the model can predict are
            left out, so there may be fewer than `ends`.
        """

    @abstractmethod
    def prediction_columns(
        self,
        curves: Curves,
        customers: Observations,
        scored: Bools,
        manifest: Manifest,
        start_curves: Curves,
    ) -> dict[str, pa.Array]:
        """Build every column of the predictions table except the id and the note.

        Args:
            curves: A survival curve for each scored row.
            customers: All rows of the batch.
            scored: A mask of the rows that could be scored, shape (rows,).
            manifest: The model's horizons, buckets and threshold.
            start_curves: The curves from the customers' start. See `at_start`.

        Returns:
            The columns by name, each as long as `customers`.
        """

    @abstractmethod
    def notes(self, customers: Observations, manifest: Manifest) -> pa.Array:
        """Return the `note` column: a remark on each row's prediction, or null if it needs none."""

    @abstractmethod
    def moments(self, outcomes: Observations, horizon: float, each: int) -> Moments:
        """Turn observations into labelled examples of churn within a horizon.

        Args:
            outcomes: The observations. Their features are not needed.
            horizon: How far ahead of each moment to look, in the unit of the durations.
            each: The most moments to take from one observation.

        Returns:
            The moments for which the outcome over the whole horizon is known.
        """

    def moments_on(self, outcomes: Observations, horizon: float, ago: float) -> Moments:
        """Return the labelled examples of one past date, which is among those of `moments`."""
        moments = self.moments(outcomes, horizon, each=1)
        return Moments(*(values[moments.ago == ago] for values in moments))

    @abstractmethod
    def clock_baseline(
        self, clock: Floats, kaplan_meier_churn: Floats, band_churn: Floats
    ) -> Floats:
        """Return the risk scores of the baseline that knows only tenure, or only recency.

        Args:
            clock: How long each customer has waited for the event.
            kaplan_meier_churn: Each customer's churn probability under the Kaplan-Meier curve.
            band_churn: The share that churned among training examples with a similar `clock`.
        """

    @abstractmethod
    def overall_outcome(self, sample: Observations) -> tuple[Observations, Bools, dict[str, str]]:
        """Reduce a sample to a yes-or-no outcome, against which single features are scored.

        Returns:
            The rows to use, a mask of those that churned, and other columns to score besides the
            features, as a mapping from display name to key in the observations.
        """
