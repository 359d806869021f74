"""`churncast run`: every stage of a job, in one process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from churncast.contact_list.files import CURRENT_LIST, keep_unrecorded_list
from churncast.contact_list.plan import ContactPlan, choose_customers, prospect_extract
from churncast.contact_list.suppression import suppressed_ids
from churncast.evaluation.model_scores import METRICS, Metrics
from churncast.jobs.model_results import REPORT, last_plan, write_metrics, write_report
from churncast.jobs.predict import PREDICTIONS, destination_of, run_prediction
from churncast.jobs.preprocess import check_paths, write_records
from churncast.jobs.stale_results import retire
from churncast.jobs.train import replace_model
from churncast.opening import request_for
from churncast.report import printing
from churncast.tracking.optional_mlflow import check_tracking, track
from churncore.artifacts.manifest import read_manifest
from churncore.artifacts.summary import Summary
from churncore.artifacts.totals import TOTALS_FILE
from churncore.config import Config
from churncore.config.loading import Given, load_config
from churncore.console import note
from churncore.errors import ChurncastError, without_passwords
from churncore.execution.beam_options import Runner
from churncore.io import storage
from churncore.io.atomic import atomic_write, claim, locked, write_atomically
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import open_source, resolve_source
from churncore.outcomes.schema import ID
from serving.batch.job import PredictionJob


@dataclass(frozen=True)
class Run:
    """The result of `run`: what the job found, and the paths of what it wrote."""

    summary: Summary
    """What preprocessing found: the rows in each split, the events, features and time grid."""
    metrics: Metrics | None
    """The scores on the test split, or None if there is no test split."""
    model: str
    """The path of the model folder, which `churncast.load` opens."""
    predictions: str
    """The file or table that holds the predictions."""
    report: str
    """The path of the HTML report."""

    def __repr__(self) -> str:
        return printing.run_text(self)


@one_snapshot()
def run(config: Config | Given, beam_flags: Sequence[str] = ()) -> Run:
    """Preprocess, train, evaluate, predict and write the report, as `churncast run` does.

    Args:
        config: The path of a YAML config, or its contents as a dict. docs/config.md describes the
            keys. Relative paths start from the file's folder, or for a dict from the working
            directory.
        beam_flags: Beam's own flags, such as `["--runner", "DataflowRunner"]`.

    Returns:
        The data's `summary` and the test `metrics`, with the paths of the `model`, the
        `predictions` and the `report`.

    Raises:
        ChurncastError: The config or the data is wrong. The message says what to change.

    Examples:
        >>> import churncast
        >>> config = {
        ...     "data": {
        ...         "source": "configs/data/durations.csv",
        ...         "durations": {"duration": "tenure", "event": "churned"},
        ...     },
        ...     "model": {"members": 1},
        ...     "training": {"epochs": 2},
        ...     "output": "runs/first",
        ... }
        >>> result = churncast.run(config)
        >>> result.summary.rows, result.predictions
        (1500, 'runs/first/predictions.csv')
    """
    config = load_config(config)
    data, runner, project = config.data, Runner.of(config.beam, beam_flags), config.cloud.project
    if runner.is_template:
        raise ChurncastError(
            "A Dataflow template holds one pipeline, and `run` has several. Stage `preprocess` "
            "or `predict` by itself."
        )
    destination = destination_of(config, runner)
    output = destination.name
    check_paths(config, runner)
    check_tracking(config)
    with locked(config.output):
        names = METRICS, REPORT, TOTALS_FILE, *([] if config.predictions else [PREDICTIONS])
        metrics_file, _, totals_file, *_ = (claim(config.output, name) for name in names)
        keep_unrecorded_list(config)
        source = resolve_source(data, project)
        summary = write_records(source, config, runner)
        model = replace_model(config)
        job = PredictionJob(
            model,
            read_manifest(model),
            request_for(config),
            source,
            destination,
            data.customers,
            records=summary,
            totals=totals_file,
        )
        plan = _predict_and_plan(job, config, runner)
        if plan is None or plan != last_plan(config):
            retire(config.output, CURRENT_LIST)
        if not storage.lies_in(output, storage.join(config.output, PREDICTIONS)):
            retire(config.output, [PREDICTIONS])
        if summary.splits["test"].rows:
            metrics = write_metrics(config, plan)
        else:
            metrics = None
            note("The test split is empty, so the model is not evaluated.")
            write_atomically(metrics_file, '{"rows": 0}\n')
        report = write_report(config, summary, plan)
        track(config, metrics, [metrics_file, report])
        return Run(summary, metrics, model, without_passwords(output), report)


def _predict_and_plan(job: PredictionJob, config: Config, runner: Runner) -> ContactPlan | None:
    """Write the predictions, and plan contacts from the same scores if there is a `decision`."""
    if config.decision is None:
        run_prediction(job, runner)
        return None
    extract, project = prospect_extract(config, job.manifest), config.cloud.project
    suppressed = suppressed_ids(config.decision, config.data.id or ID, project)
    with atomic_write(storage.join(config.output, "prospects")) as staging:
        run_prediction(replace(job, extract=(extract, staging.folder)), runner)
        files = [storage.join(staging.folder, name) for name in storage.files_in(staging.folder)]
        first_part = open_source(job.source, project)[0]
        prospects = extract.gathered(list(files), first_part, config.data.decimal)
        return choose_customers(config, prospects, extract, suppressed).plan
