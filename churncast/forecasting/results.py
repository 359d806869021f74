"""The contents of `forecast.json`, from which the tables and the report's section are made."""

from datetime import date

from churncore.outcomes.schema import Stored

FORECAST, COHORTS, VALUES, STORED = "forecast.csv", "cohorts.csv", "values.csv", "forecast.json"
BY_SEGMENT, SCENARIOS = "forecast_by_segment.csv", "forecast_scenarios.csv"
FORECAST_FILES = FORECAST, BY_SEGMENT, SCENARIOS, COHORTS, VALUES, STORED


class Band(Stored):
    """A figure today and at the end of each month, with its 90% band."""

    mean: list[float]
    low: list[float]
    high: list[float]


class Projection(Stored):
    """What becomes of some customers."""

    customers: Band
    revenue: Band | None
    """Their revenue for a month, or None if the config names none."""


class MonthlyTotals(Stored):
    """Expected customers and monthly revenue, today and at the end of each month."""

    customers: list[float]
    revenue: list[float] | None

    def __add__(self, other: MonthlyTotals) -> MonthlyTotals:
        def added(own: list[float], others: list[float] | None) -> list[float]:
            return [a + b for a, b in zip(own, others or (), strict=True)]

        revenue = self.revenue and added(self.revenue, other.revenue)
        return MonthlyTotals(customers=added(self.customers, other.customers), revenue=revenue)


class PastForecast(Stored):
    """The forecast as it could have been made on an earlier date, and what happened."""

    months_ago: int
    dates: list[date]
    forecast: Projection
    actual: MonthlyTotals


class ScenarioResult(Stored):
    """Today's and new customers together, under a scenario."""

    totals: MonthlyTotals
    changes_features: bool


class Cohorts(Stored):
    """Retention by signup month and age. Each list has an entry for each cohort."""

    names: list[str]
    sizes: list[float]
    retention: list[list[float]]
    """The share who are still customers at each age in months, from 0."""
    observed_until: list[int]
    """The last age that all of the cohort have reached. Later ones are forecast."""


class SegmentValue(Stored):
    """Sums of `values.csv` over some customers."""

    customers: float
    lifetime: float | None
    """The mean, in months. For a log, None."""
    purchases: float | None
    """For a log: the sum."""
    value: float | None
    extrapolated: float


class MonthlyForecast(Stored):
    """The forecast of customers and revenue, which a transaction log does not have."""

    dates: list[date] | None
    total: Projection
    segments: dict[str, dict[str, Projection]]
    """By column, and then by value."""
    extrapolated: list[float]
    """For today and each month: the share of the remaining customers who are past the data."""
    growth: float
    """The yearly change in the revenue of those who stay, as a share."""
    new: MonthlyTotals | None
    scenarios: dict[str, ScenarioResult]
    past: list[PastForecast]
    cohorts: Cohorts | None
    notes: list[str] = []
    """What the forecast rests on, and what was wrong in the revenue."""

    @property
    def with_new(self) -> MonthlyTotals:
        """Today's and any new customers together, which is what a scenario is compared with."""
        revenue = self.total.revenue.mean if self.total.revenue else None
        todays = MonthlyTotals(customers=self.total.customers.mean, revenue=revenue)
        return todays + self.new if self.new else todays


class StoredForecast(Stored):
    """Everything that `churncast forecast` found, apart from single customers' values."""

    model: str
    """The `Manifest.identity` of the model."""
    as_of: date | None
    monthly: MonthlyForecast | None
    value_months: int
    value: SegmentValue
    segment_values: dict[str, dict[str, SegmentValue]]
