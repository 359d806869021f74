"""`churncast preprocess`: turning a table or a log into TFRecords for training."""

from collections.abc import Sequence

from churncast.contact_list.files import keep_unrecorded_list
from churncore.artifacts.summary import SET_ASIDE, Summary, read_summary
from churncore.config import Config
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.io import storage
from churncore.io.atomic import is_claimed, locked
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import resolve_source
from preprocessor import pipeline
from preprocessor.profiling.scan import PreprocessingJob


@one_snapshot()
def preprocess(config: Config, beam_flags: Sequence[str] = ()) -> Summary | None:
    """Write the TFRecords and return their summary, or None if a Beam template is only staged."""
    runner = Runner.of(config.beam, beam_flags)
    check_paths(config, runner)
    if runner.is_template:
        if config.data.location:  # A query would be run and billed.
            PreprocessingJob.configured(config.data.location, config)

        pipeline.stage(config, runner)
        return None
    with locked(config.output):
        keep_unrecorded_list(config)
        return write_records(resolve_source(config.data, config.cloud.project), config, runner)


def check_paths(config: Config, runner: Runner) -> None:
    """Check that the source and output paths can be used, before any query is run and billed."""
    source, output = config.data.source, config.output
    runner.refuse_local(*config.data.locations, output)
    storage.check_reachable(output)
    if storage.is_file(output) or (source and storage.lies_in(output, source)):
        raise ChurncastError(f"output, {output}, must be a folder outside the source.")


def write_records(source: str, config: Config, runner: Runner) -> Summary:
    """Preprocess `source` into TFRecords, log the choices that were made, and return the summary.

    `source` is a file or a table: any query in the config has already been run.
    """
    pipeline.preprocess(source, config, runner)
    summary = read_summary(storage.join(config.output, "data"))
    for text in summary.remarks():
        note(text)
    if summary.dropped and is_claimed(config.output, SET_ASIDE):
        note(f"Any rows that need mending are in {storage.join(config.output, SET_ASIDE)}.")
    return summary
