"""The top level of a config file, and its `cloud` section."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from churncore.config.data import Data
from churncore.config.decision import Decision
from churncore.config.forecast import Forecast
from churncore.config.learning import Settings, Tuning
from churncore.config.locations import Location, database_table
from churncore.config.promotions import Promotions
from churncore.config.section import Count, Section


class Cloud(Section):
    """Where Google Cloud jobs run, and on what."""

    project: str | None = None
    """The project that is billed. Default: that of the credentials."""
    region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z]+)+\d+$")] = "us-central1"
    """Where Vertex AI jobs run."""
    name: str = "churncast"
    """What jobs, models and endpoints are called."""
    image: str | None = None
    """A container image built from the Dockerfile. Vertex AI needs one."""
    service_account: str | None = None
    """What jobs run as. Default: Vertex AI's own."""
    machine_type: str = "n1-standard-8"
    """For training."""
    disk_gb: Annotated[int, Field(ge=100, le=64_000)] | None = None
    """The disk of each training machine, which must hold its records. Default: 100."""
    accelerator_type: str | None = None
    """A GPU for each training machine, such as `NVIDIA_TESLA_T4`."""
    workers: Count = 1
    """Machines in a training or a batch prediction job."""
    parallel_trials: Count = 2
    """Tuning trials at a time."""
    serving_machine_type: str = "n1-standard-2"
    """For endpoints and batch prediction."""
    max_replica_count: Count = 1
    """The most machines that an endpoint may grow to under load."""


class Backtest(Section):
    """How `churncast backtest` replays the past."""

    PATHS = ("scores",)

    dates: Annotated[int, Field(ge=1, le=24)] = 4
    """How many past dates to train and score on."""
    scores: str | None = None
    """A table of your own past scores: the id, `as_of`, and `score` or each `churn_<h>`."""


class Tracking(Section):
    """What is kept of each training, and when a new model replaces the current one."""

    keep: Annotated[int, Field(ge=0, le=1000)] = 3
    """How many earlier models stay in `history`, for `churncast rollback`."""
    only_if_not_worse: bool = False
    """Keep the current model if a new one is clearly worse on outcomes that neither has seen."""
    mlflow: str | None = None
    """An MLflow tracking URI, such as `sqlite:///mlflow.db`, to log and register each model in."""
    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$")] = "churncast"
    """What the MLflow experiment and the registered model are called."""


class Config(Settings):
    """The complete config of a churn job."""

    PATHS = ("output", "predictions", "warm_start")

    data: Data
    warm_start: str | None = None
    """A model folder to go on training from. Its features, grid and layers are kept."""
    decision: Decision | None = None
    promotions: Promotions | None = None
    segments: list[str] | None = None
    """Features that scores are broken down by. Default: the two most important short categories."""
    tuning: Tuning = Tuning()
    backtest: Backtest = Backtest()
    forecast: Forecast = Forecast()
    tracking: Tracking = Tracking()
    cloud: Cloud = Cloud()
    beam: dict[str, Any] = {}
    """Beam's pipeline options, such as `runner`."""
    predictions: Location | None = None
    """A file, a `bq://` table or `{url:, table:}`. Default: `predictions.csv` in `output`."""
    overwrite: bool = False
    """Replace a table of predictions that is already there."""
    append: bool = False
    """Add the predictions to a SQL table, with an `as_of` column. They replace that date's."""
    output: str = "runs/churn"
    """The folder for records, the model and its results."""

    @model_validator(mode="after")
    def _lists_single_customers(self) -> Self:
        if self.decision and self.data and self.data.weight:
            raise ValueError("a `decision` lists single customers, so it cannot use data.weight")
        return self

    @model_validator(mode="after")
    def _writes_to_a_table(self) -> Self:
        if (table := database_table(self.predictions or "")) and table.query:
            raise ValueError("`predictions` needs a `table` to write to, and not a `query`")
        return self

    @model_validator(mode="after")
    def _can_compare_models(self) -> Self:
        if self.tracking.only_if_not_worse and not (self.data and self.data.id and self.split.test):
            raise ValueError(
                "tracking.only_if_not_worse needs data.id and a test split, which keep the same "
                "customers out of every training"
            )
        return self


class PromotionJob(Config):
    """The config of a job that analyses a promotion experiment.

    It needs no `data` section, and may share a file with a churn job.
    """

    data: Data | None = None  # type: ignore[assignment]
    promotions: Promotions
