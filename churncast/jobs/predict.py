"""`churncast predict`: a prediction for every row of a table."""

from collections.abc import Sequence

from churncast.promotions.uplift.model import is_promotion_model
from churncast.promotions.uplift.model import load as load_promotion_model
from churncore.artifacts.manifest import model_at
from churncore.config import Config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.io import storage
from churncore.io.atomic import atomic_write
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.join import joined
from churncore.io.tables.reading import open_attributes, open_source
from serving.batch import pipeline as batch
from serving.batch.destinations import Destination
from serving.batch.job import PredictionJob

PREDICTIONS = "predictions.csv"


@one_snapshot()
def predict(
    model: str,
    source: str,
    output: str,
    request: Request,
    beam_flags: Sequence[str] = (),
    overwrite: bool = False,
    customers: str | None = None,
    append: bool = False,
) -> None:
    """Write a prediction for every row of `source` to a file or a table.

    Args:
        model: The folder of a churn model or of a promotion model.
        source: The table, log or TFRecords to score.
        output: A .csv, .parquet or .jsonl file, a `bq://` table, or `DATABASE#TABLE`.
        request: The horizons, threshold, as-of date and other prediction options.
        beam_flags: Beam's own flags. A promotion model cannot use a remote runner.
        overwrite: Whether to replace a table that is already there.
        customers: The table of attributes, if the model was trained with one.
        append: Whether to add the rows to a SQL table, under their as-of date.
    """
    runner = Runner(tuple(beam_flags))
    inputs = list(filter(None, (source, customers, *request.events.values())))
    project = runner.option("project")
    destination = Destination.checked(output, inputs, runner, project, overwrite, append)
    if not is_promotion_model(model):
        folder, manifest = model_at(model)
        manifest = request.applied_to(manifest)
        run_prediction(
            PredictionJob(folder, manifest, request, source, destination, customers), runner
        )
        return
    if runner.is_remote:
        raise ChurncastError(
            "A promotion model is scored in this process, so leave out Beam's flags."
        )
    parts = open_source(source, destination.project)
    promotion = load_promotion_model(model)
    attributes = open_attributes(customers, promotion.response.id, destination.project)
    with atomic_write(destination.draft):
        destination.write(
            promotion.table(joined(parts, attributes), request).to_batches(), request.as_of
        )


def run_prediction(job: PredictionJob, runner: Runner) -> None:
    """Run a batch prediction job, after checking that the runner's workers can reach its inputs."""
    runner.refuse_local(job.model, job.source, job.customers, *job.request.events.values())

    batch.predict(job, runner)


def destination_of(config: Config, runner: Runner) -> Destination:
    """Return where a config's predictions go, after checking that they can be written there."""
    return Destination.checked(
        config.predictions or storage.join(config.output, PREDICTIONS),
        config.data.locations,
        runner,
        config.cloud.project,
        config.overwrite,
        config.append,
    )
