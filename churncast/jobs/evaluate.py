"""`churncast evaluate`: a model's scores on the test split, and its report."""

from churncast.evaluation.model_scores import Metrics
from churncast.jobs.model_results import add_drift_reference, last_plan, write_metrics, write_report
from churncore.artifacts.manifest import Folders, read_manifest
from churncore.artifacts.summary import read_summary
from churncore.config import Config
from churncore.io import storage
from churncore.io.atomic import locked


def evaluate(config: Config) -> Metrics:
    """Score the model on the test split, and write `metrics.json` and the report."""
    with locked(config.output):
        summary, plan = read_summary(storage.join(config.output, "data"), config), last_plan(config)
        metrics = write_metrics(config, plan)
        if read_manifest(Folders.within(config.output).model).baseline is None:
            add_drift_reference(config, summary)
        write_report(config, summary, plan)
    return metrics
