"""Preprocessing as a Beam pipeline. Each element is a part of the table, read as Arrow batches."""

from functools import partial

from churncore.artifacts.summary import data_settings
from churncore.config import Config
from churncore.execution.beam_options import Runner
from churncore.execution.flow import Flow
from churncore.io import storage
from churncore.io.atomic import AtomicWrite, atomic_write
from churncore.io.tables.reading import has_large_text, resolve_source
from preprocessor.in_memory import plan_preprocessing
from preprocessor.profiling.scan import PreprocessingJob
from preprocessor.records.summary import merge_record_counts
from preprocessor.records.write import publish, write_records


def preprocess(source: str, config: Config, runner: Runner) -> None:
    """Run the pipeline, writing the records and `summary.json` to `<output>/data` atomically.

    Args:
        source: The config's source, or the result of its query.
        config: The job's config.
        runner: Where to run. A remote worker, and not this machine, opens large text files.
    """
    open_job = partial(PreprocessingJob.configured, source, config)
    is_large = runner.is_remote and has_large_text(config.data.locations)
    job = None if is_large else open_job()
    with atomic_write(_records_folder(config)) as staging, runner.flow() as flow:
        _add_steps(flow, job or flow.at_each_launch("Open the source", open_job), staging, config)


def stage(config: Config, runner: Runner) -> None:
    """Save the preprocessing pipeline as a template instead of running it.

    Each launch of the template runs the source's query, if it has one, and opens the source anew.
    """
    with runner.beam_flow() as flow:
        job = flow.at_each_launch("Open the source", partial(_open_job, config))
        staging = flow.at_each_launch(
            "Start a draft", partial(AtomicWrite, _records_folder(config))
        )
        _add_steps(flow, job, staging, config)


def _add_steps(flow: Flow, job: PreprocessingJob, staging: AtomicWrite, config: Config) -> None:
    parts, plan = plan_preprocessing(flow, job, config.data, flow.field(staging, "folder"))
    record_counts = flow.gather(
        "Second pass", write_records, merge_record_counts, parts, plan, staging
    )
    places = staging, config.output, data_settings(config)
    published = flow.call("Publish", publish, record_counts, plan, *places)
    flow.finish("Discard the draft", AtomicWrite.discard, published)


def _records_folder(config: Config) -> str:
    return storage.join(config.output, "data")


def _open_job(config: Config) -> PreprocessingJob:
    return PreprocessingJob.configured(resolve_source(config.data, config.cloud.project), config)
