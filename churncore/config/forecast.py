"""The `forecast` section: what `churncast forecast` projects, and under which scenarios."""

from typing import Annotated, Literal

from pydantic import Field

from churncore.config.section import Product, Section, Share

RECENT = "recent"
Arrivals = Annotated[float, Field(ge=0)]
NewCustomers = Annotated[
    Arrivals | list[Arrivals] | Literal["recent"] | str, Field(union_mode="left_to_right")
]


class Scenario(Section):
    """A change to the forecast. Each has a name of your choice, and may combine these keys."""

    churn_lower_by: Annotated[float, Field(ge=-10, le=1)] = 0
    """The share by which everyone's churn rate falls, such as 0.1. Below 0, it rises."""
    campaign: bool = False
    """Contact the customers on the list that `decide` last wrote, at its save rate."""
    new_customer_mix: dict[str, dict[str, Share]] = {}
    """For a feature, the share of some values among new customers: `{plan: {yearly: 0.5}}`."""
    features: dict[str, str] = {}
    """Values that everyone is given: `{plan: yearly}`. This shows a link, and proves no cause."""


class Forecast(Section):
    """What `churncast forecast` projects."""

    PATHS = ("new_customers",)
    NOT_PATHS = (RECENT,)

    revenue: Product | None = None
    """What a customer brings in a month: a number, a column or a product."""
    revenue_per: str | None = None
    """If `revenue` is for another period: `year`, `quarter`, or a column of billing periods."""
    months: Annotated[int, Field(ge=1, le=60)] = 12
    """How far ahead to look."""
    new_customers: NewCustomers | None = None
    """How many join each month: a number, a list, a table by month, or `recent`."""
    value_months: Annotated[int, Field(ge=1, le=600)] = 36
    """How far ahead a customer's lifetime and value are counted."""
    discount_rate: Share = 0.1
    """For a year, in a customer's value."""
    scenarios: dict[Annotated[str, Field(min_length=1, max_length=60)], Scenario] = {}

    @property
    def columns(self) -> list[str]:
        """The columns that `revenue` refers to."""
        return [factor for factor in self.revenue or () if isinstance(factor, str)]
