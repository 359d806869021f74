"""The base class of all config sections, and the field types that they share."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from churncore.errors import suggestion

MAX_INTERVALS = 500


def _increasing(times: list[float]) -> list[float]:
    if sorted(set(times)) != times or len({f"{time:g}" for time in times}) < len(times):
        raise ValueError("list the times in increasing order, each once")
    return times


def _factors(value: Any) -> Any:
    """Normalise a `Product` setting to a list, splitting text such as `quantity * price`."""
    if isinstance(value, str):
        return [factor.strip() for factor in value.replace(" × ", " * ").split(" * ")]
    return value if isinstance(value, list) else [value]


def unless_unset(default: Any = None) -> Any:
    """Declare a field that is left out of stored JSON while it has its default value.

    Files that were written without the field then keep their checksums.
    """
    return Field(default, exclude_if=lambda value: value == default)


Times = Annotated[
    list[Annotated[float, Field(gt=0, lt=1e12)]],
    Field(min_length=1, max_length=MAX_INTERVALS),
    AfterValidator(_increasing),
]
Threshold = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Product = Annotated[
    list[Annotated[float | str, Field(union_mode="left_to_right")]],
    BeforeValidator(_factors),
    Field(min_length=1, max_length=4),
]
"""A number or a column, or several multiplied, as in `quantity * price`."""


class Section(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    PATHS: ClassVar[tuple[str, ...]] = ()
    """The keys that hold paths, which are resolved relative to the config file."""
    NOT_PATHS: ClassVar[tuple[str, ...]] = ()
    """The words that those keys may hold instead."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return values
