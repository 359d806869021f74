"""Preprocessing as a Beam pipeline. Each element is a part of the table, read as Arrow batches."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from churncore import storage
from churncore.config import Config
from churncore.drafts import Draft, drafting
from churncore.errors import unwrapped
from churncore.manifest import data_settings
from churncore.runners import Runner
from churncore.tables.parts import Part
from preprocessor.duplicates import (
    find_suspects,
    merge_suspects,
    repeated_customers,
    without_single_rows,
)
from preprocessor.first_pass import Job, look_at, merge_findings
from preprocessor.plan import make_plan
from preprocessor.second_pass import publish, write_records
from preprocessor.tally import merge_tallies


def preprocess(parts: list[Part], job: Job, config: Config, runner: Runner) -> None:
    """Write the records and `summary.json` to the output folder's `data`."""
    parts = [piece for part in parts for piece in part.divided(job.names)]
    with (
        drafting(storage.join(config.output, "data")) as draft,
        unwrapped(),
        runner.arguments() as arguments,
        beam.Pipeline(argv=arguments) as pipeline,
    ):
        numbered = pipeline | "Parts" >> beam.Create(list(enumerate(parts)))
        plain = numbered | "Drop numbers" >> beam.Values()
        seen = plain | "First pass" >> beam.Map(look_at, job)
        if len(parts) == 1:
            # No other part can repeat these ids, and passing them all on takes a tenth of the job.
            seen |= "Forget single rows" >> beam.Map(without_single_rows)
        findings = (
            seen | "Merge findings" >> beam.CombineGlobally(merge_findings).without_defaults()
        )
        repeated = AsSingleton(findings | "Repeated customers" >> beam.Map(repeated_customers))
        suspects = AsSingleton(
            plain
            | "Hash their rows" >> beam.Map(find_suspects, repeated, job)
            | "Merge suspects" >> beam.CombineGlobally(merge_suspects).without_defaults()
        )
        plan = AsSingleton(findings | "Plan" >> beam.Map(make_plan, suspects, job))
        _ = (
            numbered
            | "Second pass" >> beam.Map(write_records, plan, draft)
            | "Merge tallies" >> beam.CombineGlobally(merge_tallies).without_defaults()
            | "Publish" >> beam.Map(publish, plan, draft, config.output, data_settings(config))
            # Behind a shuffle, this runs only once publishing can no longer be retried.
            | "Settle" >> beam.Reshuffle()
            | "Discard the draft" >> beam.Map(Draft.discard)
        )
