"""Logging a trained model's settings, metrics and report to MLflow, and registering the model."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from churncast import __version__
from churncore.artifacts.json_files import flattened
from churncore.artifacts.manifest import MANIFEST, Folders
from churncore.config import Config, Tracking
from churncore.config.locations import with_environment
from churncore.console import note
from churncore.errors import ChurncastError, requires_extra, without_passwords
from churncore.io import storage
from churncore.io.atomic import copy_published

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
with requires_extra("mlflow"):
    import mlflow
    from mlflow.entities import Metric, Param


def experiment_of(tracking: Tracking) -> str:
    """Return the experiment's id, after creating it if need be. This shows that MLflow answers."""
    with _client(tracking) as client:
        if experiment := client.get_experiment_by_name(tracking.name):
            return str(experiment.experiment_id)
        # By default the files of a SQLite store would go to whichever folder is the working one.
        file = (tracking.mlflow or "").partition("sqlite:///")[2]
        files = (Path(file).resolve().parent / "mlruns").as_uri() if file else None
        return str(client.create_experiment(tracking.name, files))


def log_model(config: Config, metrics: Mapping[str, Any], files: list[str]) -> None:
    """Log the output folder's model as a new run, and register it as the model's next version.

    Args:
        config: The job's config, whose settings are logged unless they have their defaults.
        metrics: Test scores, which may be nested. Only the numbers are logged.
        files: The results to log beside the model, such as the report.
    """
    tracking = config.tracking
    settings = flattened(config.model_dump(mode="json", exclude_defaults=True))
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in settings.items()}
    params = [Param(_key(key), without_passwords(text)) for key, text in texts.items()]
    numbers = {key: v for key, v in flattened(metrics).items() if isinstance(v, int | float)}
    experiment = experiment_of(tracking)
    with tempfile.TemporaryDirectory() as local, _client(tracking) as client:
        copy_published(Folders.within(config.output).model, f"{local}/churncast", MANIFEST)
        mlflow.pyfunc.save_model(
            f"{local}/run/model",
            loader_module="churncast.tracking.pyfunc",
            data_path=f"{local}/churncast",
            pip_requirements=[f"churncast=={__version__}"],
        )
        for file in files:
            storage.copy(file, f"{local}/run/{file.rpartition('/')[2]}")
        run = client.create_run(experiment).info
        scores = [Metric(_key(key), value, run.start_time, 0) for key, value in numbers.items()]
        client.log_batch(run.run_id, scores, params)
        client.log_artifacts(run.run_id, f"{local}/run")
        client.set_terminated(run.run_id)
        if not client.search_registered_models(f"name = '{tracking.name}'"):
            client.create_registered_model(tracking.name)
        source = f"{run.artifact_uri}/model"
        version = client.create_model_version(tracking.name, source, run.run_id).version
    note(f"MLflow has the model as models:/{tracking.name}/{version}.")


@contextmanager
def _client(tracking: Tracking) -> Iterator[Any]:
    """Yield a client, and turn any failure of MLflow or of its database into one message."""
    uri = with_environment(tracking.mlflow or "")
    try:
        yield mlflow.MlflowClient(uri, uri)
    except Exception as error:
        raise ChurncastError(f"tracking.mlflow, {tracking.mlflow}: {error}") from None


def _key(name: str) -> str:
    """Replace the characters that MLflow does not allow in a name."""
    return re.sub(r"[^\w. -]", "_", name)[:250]
