"""The settings of a job."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from churncore.errors import suggestion

MAX_INTERVALS = 500

DecimalMark = Literal[".", ","]


def _increasing(times: list[float]) -> list[float]:
    if sorted(set(times)) != times or len({f"{time:g}" for time in times}) < len(times):
        raise ValueError("list the times in increasing order, each once")
    return times


def _date_if_iso(value: str | float | date) -> str | float | date:
    is_iso = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    return date.fromisoformat(str(value)) if is_iso else value


Times = Annotated[
    list[Annotated[float, Field(gt=0, lt=1e12)]],
    Field(min_length=1, max_length=MAX_INTERVALS),
    AfterValidator(_increasing),
]
Threshold = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Parameter = Annotated[str | int | float | date, AfterValidator(_date_if_iso)]


class Section(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return values


class Subscriptions(Section):
    """Customers with a start date and, if they have left, an end date. Times are in days."""

    start: str
    """Column of start dates."""
    end: str
    """Column of end dates, empty for those still active."""
    active: str | None = None
    """Column that says who is still active. It is checked against the end date."""
    as_of: date | None = None
    """The day on which the data was taken. Default: the latest start, or end of a leaver."""
    observed_from: Annotated[date | str | None, Field(union_mode="left_to_right")] = None
    """The date, or a column of dates, from which an end would have been recorded."""

    @property
    def unit(self) -> str:
        """The unit of every time."""
        return "days"

    @property
    def columns(self) -> dict[str, str]:
        """The columns that define the outcome, by role."""
        roles = self.model_dump(include={"start", "end", "active", "observed_from"})
        return {role: name for role, name in roles.items() if isinstance(name, str)}


class Durations(Section):
    """Customers with a length of stay and a flag for those who have left."""

    duration: str
    """Column of times from the start until leaving, or until now."""
    event: str
    """Column that says who has left."""
    entry: str | None = None
    """Column of the times from which each customer was observed."""
    unit: str = ""
    """The unit of every time, such as `months`. It picks round default buckets."""

    @property
    def columns(self) -> dict[str, str]:
        """The columns that define the outcome, by role."""
        return self.model_dump(exclude={"unit"}, exclude_none=True)


class Columns(Section):
    """What the columns of a table mean."""

    id: str | None = None
    """Column that names the customer. Default: the row's position."""
    subscriptions: Subscriptions | None = None
    durations: Durations | None = None
    features: list[str] | None = None
    """Columns to learn from. Default: every usable column that is not in `exclude`."""
    exclude: list[str] = []
    """Columns never to learn from."""
    categorical: list[str] = []
    """Columns of numbers that are really codes."""
    left_values: list[str] = []
    """Words in the `event` or `active` column that mean that the customer has left."""
    active_values: list[str] = []
    """Words in that column that mean still active."""
    date_format: str | None = None
    """Such as `%d/%m/%Y`. Needed only where the dates are ambiguous."""
    decimal: DecimalMark | None = None
    """The decimal mark. Needed only where the numbers are ambiguous."""
    max_bad_share: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of bad rows past which a job stops."""

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        if (self.subscriptions is None) == (self.durations is None):
            raise ValueError(
                "give exactly one of `subscriptions: {start: ..., end: ...}` "
                "and `durations: {duration: ..., event: ...}`"
            )
        if len(set(self.outcome.columns.values())) < len(self.outcome.columns):
            raise ValueError(f"each of {', '.join(self.outcome.columns)} needs its own column")
        return self

    @property
    def outcome(self) -> Subscriptions | Durations:
        """Whichever kind of outcome was given."""
        outcome = self.subscriptions or self.durations
        assert outcome is not None
        return outcome


class Data(Columns):
    """Where the customers are, and what their columns mean."""

    source: str | None = None
    """A file, a folder, a glob, or `bq://project.dataset.table`."""
    query: str | None = None
    """BigQuery SQL, in place of `source`."""
    parameters: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Parameter] = {}
    """Values for the query's `@names`."""
    maximum_bytes_billed: Count | None = None
    """The most that the query may scan."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.source is None) == (self.query is None):
            raise ValueError("give exactly one of `source` and `query`")
        if self.id is None and (self.source or "bq://").startswith("bq://"):
            raise ValueError("name the `id` column, since BigQuery's rows have no position")
        return self

    @property
    def columns(self) -> Columns:
        """The meanings alone."""
        return Columns(**self.model_dump(include=set(Columns.model_fields)))


class Split(Section):
    """Shares of the customers kept out of training, chosen by a seeded hash of the id."""

    validation: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """For early stopping and tuning."""
    test: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """For evaluation alone."""
    out_of_time: date | None = None
    """Train on what was known on this day, and test on what happened after it."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test must add up to less than 1")
        return self


class Model(Section):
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


_TUNABLE: dict[str, type[Section]] = {"model": Model, "training": Training}


class Learning(Section):
    """How a model is learnt from records."""

    model: Model = Model()
    training: Training = Training()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the split and the training."""

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """A copy with other values for keys such as `model.l2`."""
        sections = {name: getattr(self, name).model_dump() for name in _TUNABLE}
        for key, value in settings.items():
            section, _, name = key.partition(".")
            sections[section][name] = value
        return self.model_copy(update={n: _TUNABLE[n](**values) for n, values in sections.items()})


class Range(Section):
    """The values from `low` to `high`."""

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
                    fault = error.errors()[0]["msg"]
                    raise ValueError(f"space: {key} cannot be {value}. {fault}") from None
        return self

    @staticmethod
    def tunable() -> list[str]:
        """The keys that a space may have."""
        return [f"{name}.{key}" for name, kind in _TUNABLE.items() for key in kind.model_fields]

    @staticmethod
    def is_whole(key: str) -> bool:
        """Whether a key takes only whole numbers."""
        return key in ("model.members", "model.ramps", "training.epochs", "training.batch_size")


class Settings(Learning):
    """Everything about a model that does not say where files are."""

    intervals: Annotated[int, Field(ge=1, le=MAX_INTERVALS)] | Times = 24
    """The model's grid: about how many intervals, or a list of their upper edges."""
    buckets: Times | None = None
    """Edges of the predicted class. Default: the intervals if listed, else a few round values."""
    horizons: Times | None = None
    """Where curves are read out. Default: the bucket edges."""
    threshold: Threshold = 0.5
    """A customer's bucket is the first in which their survival falls to this."""
    split: Split = Split()


class Cloud(Section):
    """Where Google Cloud jobs run, and on what."""

    project: str | None = None
    """The project that is billed. Default: that of the credentials."""
    region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z]+)+\d+$")] = "us-central1"
    name: str = "churncast"
    """What jobs, models and endpoints are called."""
    image: str | None = None
    """A container image built from the Dockerfile."""
    service_account: str | None = None
    machine_type: str = "n1-standard-8"
    accelerator_type: str | None = None
    """A GPU for each training machine, such as `NVIDIA_TESLA_T4`."""
    workers: Count = 1
    """Machines in a training or a batch prediction job."""
    parallel_trials: Count = 2
    serving_machine_type: str = "n1-standard-2"


class Config(Settings):
    """A whole job."""

    data: Data
    tuning: Tuning = Tuning()
    cloud: Cloud = Cloud()
    beam: dict[str, Any] = {}
    """Beam's pipeline options, such as `runner`."""
    predictions: str | None = None
    """Where `run` writes them: a file or a table. Default: `predictions.csv` in `output`."""
    overwrite: bool = False
    """Replace a BigQuery table of predictions that is already there."""
    output: str = "runs/churn"
    """The folder for records, the model and its results."""
