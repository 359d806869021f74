"""`churncast score`: scoring a config's source with its current model, and looking for drift."""

from dataclasses import dataclass

from churncast.jobs.predict import PREDICTIONS, destination_of, run_prediction
from churncast.monitoring.monitor import MonitoringResult, monitor
from churncast.opening import request_after_training, request_for
from churncore.artifacts.manifest import Folders, read_manifest
from churncore.config import Config
from churncore.errors import without_passwords
from churncore.execution.beam_options import Runner
from churncore.io.atomic import claim, locked
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import resolve_source
from serving.batch.job import PredictionJob


@dataclass(frozen=True)
class Scoring:
    """The result of `score`."""

    predictions: str
    """The file or table that holds the predictions."""
    monitoring: MonitoringResult


@one_snapshot()
def score(config: Config) -> Scoring:
    """Write today's predictions where `run` writes them, and then check the input for drift."""
    model, runner = Folders.within(config.output).model, Runner.of(config.beam)
    manifest, destination = read_manifest(model), destination_of(config, runner)
    request = request_after_training(config).model_copy(
        update=config.model_dump(include={"horizons", "threshold"})
    )
    customers = config.data.customers
    with locked(config.output):
        if not config.predictions:
            claim(config.output, PREDICTIONS)
        source = resolve_source(config.data, config.cloud.project)
        manifest = request.applied_to(manifest)
        job = PredictionJob(model, manifest, request, source, destination, customers)
        run_prediction(job, runner)
        monitoring = monitor(model, source, customers, request_for(config), config.cloud.project)
    return Scoring(without_passwords(destination.name), monitoring)
