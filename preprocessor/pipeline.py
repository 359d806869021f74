"""Preprocessing as a Beam pipeline. Each element is a part of the table, read as Arrow batches."""

from functools import partial

import apache_beam as beam

from churncore import storage
from churncore.config import Config
from churncore.drafts import Draft, drafting
from churncore.flows import BeamFlow
from churncore.manifest import data_settings
from churncore.runners import Runner
from churncore.tables.sources import source_of
from preprocessor.first_pass import Job
from preprocessor.second_pass import publish, write_records
from preprocessor.steps import planned
from preprocessor.tally import merge_tallies


def preprocess(job: Job, config: Config, runner: Runner) -> None:
    """Write the records and `summary.json` to the output folder's `data`."""
    with drafting(_records(config)) as draft, runner.flow(beam) as flow:
        _add_steps(flow, job, draft, config)


def stage(config: Config, runner: Runner) -> None:
    """Save the same pipeline as a template. Each launch runs any query, and opens the source."""
    with runner.flow(beam) as flow:
        job = flow.at_each_launch("Open the source", partial(_opened, config))
        draft = flow.at_each_launch("Start a draft", partial(Draft, _records(config)))
        _add_steps(flow, job, draft, config)


def _add_steps(flow: BeamFlow, job: Job, draft: Draft, config: Config) -> None:
    parts, plan = planned(flow, job, config.data, flow.field(draft, "folder"))
    tally = flow.gather("Second pass", write_records, merge_tallies, parts, plan, draft)
    places = draft, config.output, data_settings(config)
    published = flow.call("Publish", publish, tally, plan, *places)
    flow.finish("Discard the draft", Draft.discard, published)


def _records(config: Config) -> str:
    return storage.join(config.output, "data")


def _opened(config: Config) -> Job:
    return Job.configured(source_of(config.data, config.cloud.project), config)
