"""The `decision` section: what contacting a customer costs, and what keeping one is worth."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from churncore.config.section import Product, Section, Share

Amount = Annotated[float, Field(ge=0)]
_Rate = Annotated[float, Field(gt=0, le=1)]
Size = Annotated[int, Field(ge=0)]


class Lifetime(Section):
    """A customer's worth as a margin over the lifetime that the model expects of them, if kept."""

    margin: Product
    """What they bring in each period."""
    per: Literal["day", "week", "month", "year"] | Annotated[float, Field(gt=0)]
    """That period: by name, or in the model's unit of time."""
    discount_rate: Share = 0.1
    """For a year. Where the model's unit is unknown, it is for each period."""
    limit: Annotated[float, Field(gt=0)] | None = None
    """How far ahead the lifetime is counted. Default: the end of the model's grid."""


def _form(value: Any) -> str:
    """Tell pydantic which of its two forms a setting is written in."""
    # The brackets keep these tags out of error messages, which show only identifiers as keys.
    return "(mapping)" if isinstance(value, dict | Lifetime) else "(plain)"


class Decision(Section):
    """What a contact costs and earns, and how many can be made."""

    PATHS = ("effects", "suppress")

    horizon: Annotated[float, Field(gt=0)] | None = None
    """The time within which a contact prevents churn. Default: the first of `horizons`."""
    value: Annotated[
        Annotated[Lifetime, Tag("(mapping)")] | Annotated[Product, Tag("(plain)")],
        Discriminator(_form),
    ]
    """What keeping a customer is worth: a number, a column, a product, or `{margin: , per: }`."""
    cost: Annotated[
        Annotated[dict[str, Product], Tag("(mapping)")] | Annotated[Product, Tag("(plain)")],
        Discriminator(_form),
    ]
    """What a contact costs: a number, a column or a product; or one for each cause."""
    save_rate: Annotated[
        Annotated[dict[str, Share], Tag("(mapping)")] | Annotated[_Rate | None, Tag("(plain)")],
        Discriminator(_form),
    ] = None
    """The share of leavers whom a contact keeps, or one for each cause. A holdout measures it."""
    effects: str | None = None
    """In place of `save_rate`: a promotion model, or a table of each id's `effect` on staying."""
    budget: Amount | None = None
    """The most that the contacts may cost."""
    capacity: Size | None = None
    """The most contacts."""
    max_fpr: Share | None = None
    """The largest share of those who would stay anyway that may be contacted."""
    caps: dict[str, Size | dict[str, Size]] = {}
    """By column: the most contacts for each of its values, or for those that are listed."""
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the chosen who are left alone, at random, so that the effect can be measured."""
    campaign: str = ""
    """Any name. The same customers are held out of every list until it changes."""
    suppress: str | list[str] = []
    """Ids never to contact: a list, or a table that has the id column."""
    actionable: list[str] | None = None
    """What reasons may name: features, tables of events, `tenure` and `renewal`. Default: all."""

    @property
    def worth(self) -> list[float | str]:
        """The factors (numbers and column names) of `value`, or of its margin if a `Lifetime`."""
        return self.value.margin if isinstance(self.value, Lifetime) else self.value

    @property
    def columns(self) -> list[str]:
        """The numeric columns that `value` and `cost` refer to."""
        return [factor for factor in (*self.worth, *self._cost_factors) if isinstance(factor, str)]

    @property
    def _cost_factors(self) -> list[float | str]:
        products = self.cost.values() if isinstance(self.cost, dict) else [self.cost]
        return [factor for product in products for factor in product]

    @model_validator(mode="after")
    def _has_one_effect(self) -> Self:
        if (self.save_rate is None) == (self.effects is None):
            raise ValueError("give exactly one of `save_rate` (above 0, at most 1) and `effects`")
        if any(isinstance(factor, float) and factor <= 0 for factor in self.worth):
            raise ValueError("value must be above 0")
        if any(isinstance(factor, float) and factor < 0 for factor in self._cost_factors):
            raise ValueError("cost must be 0 or more")
        return self
