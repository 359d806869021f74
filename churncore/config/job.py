"""The top level of a config file, and its `cloud` section."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from churncore.config.data import Data
from churncore.config.decision import Decision
from churncore.config.forecast import Forecast
from churncore.config.learning import Settings, Tuning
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
    accelerator_type: str | None = None
    """A GPU for each training machine, such as `NVIDIA_TESLA_T4`."""
    workers: Count = 1
    """Machines in a training or a batch prediction job."""
    parallel_trials: Count = 2
    """Tuning trials at a time."""
    serving_machine_type: str = "n1-standard-2"
    """For endpoints and batch prediction."""


class Backtest(Section):
    """How `churncast backtest` replays the past."""

    PATHS = ("scores",)

    dates: Annotated[int, Field(ge=1, le=24)] = 4
    """How many past dates to train and score on."""
    scores: str | None = None
    """A table of your own past scores: the id, `as_of`, and `score` or each `churn_<h>`."""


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
    cloud: Cloud = Cloud()
    beam: dict[str, Any] = {}
    """Beam's pipeline options, such as `runner`."""
    predictions: str | None = None
    """Where `run` writes them: a file or a table. Default: `predictions.csv` in `output`."""
    overwrite: bool = False
    """Replace a BigQuery table of predictions that is already there."""
    output: str = "runs/churn"
    """The folder for records, the model and its results."""

    @model_validator(mode="after")
    def _lists_single_customers(self) -> Self:
        if self.decision and self.data and self.data.weight:
            raise ValueError("a `decision` lists single customers, so it cannot use data.weight")
        return self


class PromotionJob(Config):
    """The config of a job that analyses a promotion experiment.

    It needs no `data` section, and may share a file with a churn job.
    """

    data: Data | None = None  # type: ignore[assignment]
    promotions: Promotions
