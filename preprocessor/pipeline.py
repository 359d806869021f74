"""Preprocessing as a Beam pipeline. Each element is a part of the table, read as Arrow batches."""

import apache_beam as beam

from churncore import storage
from churncore.config import Config
from churncore.drafts import Draft, drafting
from churncore.manifest import data_settings
from churncore.runners import Runner
from preprocessor.first_pass import Job
from preprocessor.second_pass import publish, write_records
from preprocessor.steps import planned
from preprocessor.tally import merge_tallies


def preprocess(job: Job, config: Config, runner: Runner) -> None:
    """Write the records and `summary.json` to the output folder's `data`."""
    with drafting(storage.join(config.output, "data")) as draft, runner.flow(beam) as flow:
        parts, plan = planned(flow, job, draft.folder)
        tally = flow.gather("Second pass", write_records, merge_tallies, parts, plan, draft)
        places = draft, config.output, data_settings(config)
        published = flow.call("Publish", publish, tally, plan, *places)
        flow.finish("Discard the draft", Draft.discard, published)
