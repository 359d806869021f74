"""`churncast train`: training on the TFRecords, and writing the model folder."""

from churncast.evaluation.model_scores import choose_segments
from churncast.jobs.model_results import add_drift_reference
from churncast.jobs.stale_results import replacing_the_model
from churncast.opening import checked_horizon
from churncore.artifacts.manifest import Folders, read_summary
from churncore.config import Config
from churncore.io import storage
from churncore.io.atomic import locked


def train(config: Config) -> str:
    """Train on the TFRecords in the config's output folder, and return the model folder's path."""
    records, folders = storage.join(config.output, "data"), Folders.within(config.output)
    with locked(config.output):
        summary = read_summary(records, config)
        choose_segments(summary.manifest(), {}, config.segments)
        if config.decision and config.decision.horizon:
            checked_horizon(config.decision.horizon, summary.manifest(), "decision.horizon")

        from trainer import train as training

        with replacing_the_model(config):
            training.train(records, summary, folders, config, config.warm_start)
        add_drift_reference(config, summary)
    return folders.model
