"""The `promotions` section: an experiment, and what its columns mean."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from churncore.config.data import DecimalMark
from churncore.config.decision import Amount
from churncore.config.section import Product, Section


class Staying(Section):
    """An outcome that is known only in part: still being a customer at a horizon."""

    duration: str
    """Column of times from the offer until leaving, or until now."""
    event: str
    """Column that says who has left."""
    horizon: Annotated[float, Field(gt=0)] | None = None
    """Default: as far as every arm has been followed."""


def _form(value: Any) -> str:
    """Tell pydantic which of its two forms the `outcome` setting is written in."""
    return "(staying)" if isinstance(value, dict | Staying) else "(column)"


class Promotions(Section):
    """An experiment in which some customers got an offer."""

    PATHS = ("source", "test", "actions")

    source: str
    """A table with a row for each customer, or for each customer and period."""
    id: str | None = None
    """Column that names the customer. Default: the row's position."""
    outcome: (
        Annotated[
            Annotated[Staying, Tag("(staying)")] | Annotated[str, Tag("(column)")],
            Discriminator(_form),
        ]
        | None
    ) = None
    """Column of what the offer should raise, or `{duration: , event: , horizon: }`."""
    treatment: str | None = None
    """Column of arms. Without it, a row is treated where its discount is above 0."""
    control: str | None = None
    """The arm that got no offer. A yes/no column needs none."""
    arm: str | None = None
    """The arm to target with, if there are several. Default: the best in the training rows."""
    discount: Product | None = None
    """What the offer costs: a column, or a number for each treated row."""
    value: Annotated[float, Field(gt=0)] | None = None
    """What one unit of the outcome is worth. Default: 1."""
    period: str | None = None
    """Column of weeks or the like. With it, each customer's own ROI is estimated."""
    features: list[str] | None = None
    """Columns known before the offer, to target by. Default: all that the offer has not changed."""
    budget: Amount | None = None
    """The most that the next offers may cost."""
    wanted_effect: Annotated[float, Field(gt=0)] | None = None
    """The effect that the next holdout should be able to find. Default: the one measured."""
    test: str | None = None
    """A table of held-out rows. Default: a fifth of the customers."""
    actions: str | None = None
    """A list from `churncast decide`. `source` is then a later export."""
    as_of: date | None = None
    """The day on which that export was taken. Default: its latest date."""
    decimal: DecimalMark | None = None
    """The decimal mark. Needed only where the numbers are ambiguous."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.actions:
            given = {
                "id",
                "outcome",
                "treatment",
                "control",
                "period",
                "test",
            } & self.model_fields_set
            if given:
                raise ValueError(
                    f"`actions` says who was contacted and when, so leave out `{min(given)}`"
                )
        elif self.outcome is None:
            raise ValueError("name the `outcome` column")
        elif not self.treatment and not any(
            isinstance(factor, str) for factor in self.discount or ()
        ):
            raise ValueError(
                "a discount that never varies cannot say who was treated. Name the `treatment` "
                "column, or a `discount` column"
            )
        if self.test == self.source:
            raise ValueError("`test` must hold other rows than `source`")
        if self.period and not self.id:
            raise ValueError("name the `id` column, whose history the periods make")
        if self.control is not None and not self.treatment:
            raise ValueError("`control` is a value of the `treatment` column, so name that too")
        return self
