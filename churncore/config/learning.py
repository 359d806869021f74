"""The config sections for the model, training and tuning, whatever the data source."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from churncore.config.section import MAX_INTERVALS, Count, Section, Threshold, Times
from churncore.errors import suggestion


class Split(Section):
    """Shares of the customers kept out of training, chosen by a seeded hash of the id."""

    validation: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """For early stopping and tuning."""
    test: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """For evaluation alone. A log is tested on a date, so for it only 0, no test, differs."""
    out_of_time: date | None = None
    """Train on what was known on this day, and test on what came after. A log always does so."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test must add up to less than 1")
        return self


class ModelSettings(Section):
    """The network. What is left unset follows the data's size."""

    kind: Literal["flexible", "proportional"] = "flexible"
    """`proportional` is one risk score on a free baseline."""
    members: Annotated[int, Field(ge=1, le=64)] | None = None
    """How many networks are averaged."""
    hidden: Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(max_length=8)] | None = None
    """Widths of the hidden layers. `[]` gives an additive model."""
    waves: Annotated[float, Field(ge=0, le=1)] | None = None
    """Share of the first layer's units that are periodic. The others are ReLUs."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Share of hidden units dropped in training."""
    l2: Annotated[float, Field(ge=0)] | None = None
    """Weight of half the squared weights, against the likelihood summed over the rows."""
    ramps: Annotated[int, Field(ge=0, le=32)] | None = None
    """Piecewise-linear pieces in the encoding of each number."""


class Training(Section):
    """The schedule. What is left unset follows the data's size."""

    epochs: Count | None = None
    """The most passes over the training split."""
    batch_size: Count | None = None
    """Rows in each step."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """Adam's step size."""
    early_stopping: bool = True
    """Keep the weights that did best on held-out customers, and stop when they stop improving."""


class CalibrationSettings(Section):
    """How the model's probabilities are made to hold for all customers."""

    recalibrate: bool = True
    """Correct the hazards on the validation split, if that surely helps."""
    leaver_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Where the table was sampled by outcome: the share of leavers among all customers."""


_TUNABLE: dict[str, type[Section]] = {"model": ModelSettings, "training": Training}


class Learning(Section):
    """The settings for training a model on preprocessed records."""

    model: ModelSettings = ModelSettings()
    training: Training = Training()
    calibration: CalibrationSettings = CalibrationSettings()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the split and the training. It has no say in a campaign's holdout."""

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with new values for dotted keys under `model` or `training`."""
        sections = {name: getattr(self, name).model_dump() for name in _TUNABLE}
        for key, value in settings.items():
            section, _, name = key.partition(".")
            sections[section][name] = value
        updated = {name: _TUNABLE[name](**values) for name, values in sections.items()}
        return self.model_copy(update=updated)


class Range(Section):
    """A range of values for tuning to search, from `low` to `high`."""

    low: float
    high: float
    log: bool = False
    """Search evenly on a log scale."""

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 on a log scale")
        return self


class Tuning(Section):
    """The search of `churncast tune`."""

    trials: Count = 20
    """How many sets of settings to try. The first is the config as it stands."""
    space: Annotated[
        dict[str, Range | Annotated[list[Any], Field(min_length=1)]], Field(min_length=1)
    ] = {
        "model.hidden": [[64], [128], [64, 64], [96, 48], [128, 96]],
        "model.waves": [0, 0.25, 0.5],
        "model.l2": Range(low=0.1, high=30, log=True),
        "model.dropout": [0, 0.1, 0.3, 0.5],
        "model.ramps": [2, 4, 8, 16],
        "training.learning_rate": Range(low=1e-3, high=2e-2, log=True),
    }
    """For keys under `model` and `training`: a list of choices, or `{low: , high: , log: }`."""

    @model_validator(mode="after")
    def _holds_valid_settings(self) -> Self:
        keys = self.tunable()
        for key, choice in self.space.items():
            if key not in keys:
                raise ValueError(f"space: unknown key {key!r}. {suggestion(key, keys)}")
            for value in choice if isinstance(choice, list) else (choice.low, choice.high):
                try:
                    Learning().changed({key: value})
                except ValidationError as error:
                    problem = error.errors()[0]["msg"]
                    raise ValueError(f"space: {key} cannot be {value}. {problem}") from None
        return self

    @staticmethod
    def tunable() -> list[str]:
        """Return the dotted keys that `space` may contain, such as `model.l2`."""
        return [f"{name}.{key}" for name, kind in _TUNABLE.items() for key in kind.model_fields]

    @staticmethod
    def is_whole(key: str) -> bool:
        """Whether the setting with this dotted key takes only integers."""
        return key in ("model.members", "model.ramps", "training.epochs", "training.batch_size")


class Settings(Learning):
    """All settings that shape a model and its predictions, without any file locations."""

    intervals: Annotated[int, Field(ge=1, le=MAX_INTERVALS)] | Times = 24
    """The model's grid: about how many intervals, or a list of their upper edges."""
    buckets: Times | None = None
    """Edges of the ranges of time to leave. Default: any listed intervals, or by the data."""
    horizons: Times | None = None
    """How far ahead risks look. Default: any listed buckets, a log's window, or round times."""
    threshold: Threshold = 0.5
    """A customer's bucket is the first in which their survival falls to this."""
    split: Split = Split()
