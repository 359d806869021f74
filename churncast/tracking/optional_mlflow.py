"""What jobs call to use MLflow, which is imported only if the config names a tracking URI."""

from churncast.evaluation.model_scores import Metrics
from churncore.config import Config


def check_tracking(config: Config) -> None:
    """Raise `ChurncastError`, before any work is done, if the config's MLflow does not answer."""
    if config.tracking.mlflow:
        from churncast.tracking import mlflow_runs

        mlflow_runs.experiment_of(config.tracking)


def track(config: Config, metrics: Metrics | None, files: list[str]) -> None:
    """Log the current model to MLflow with its metrics and result files, if the config asks."""
    if config.tracking.mlflow:
        from churncast.tracking import mlflow_runs

        mlflow_runs.log_model(config, metrics.model_dump(mode="json") if metrics else {}, files)
