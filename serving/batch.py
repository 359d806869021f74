"""Batch prediction as a Beam pipeline. Each element is a part of the input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from churncore.console import note, progress
from churncore.drafts import Draft, drafting
from churncore.errors import ChurncastError, unwrapped
from churncore.manifest import Manifest
from churncore.parallel import ordered_map
from churncore.records import SUFFIX
from churncore.request import Request
from churncore.runners import Runner
from churncore.schema import ID, Schema
from churncore.survey import Survey, merge_surveys
from churncore.tables.parts import Part
from churncore.tables.pieces import write_piece
from churncore.tables.sources import open_source, source_files
from serving.destinations import Destination
from serving.inputs import input_names, input_schema, survey_input
from serving.network import Network, load_network
from serving.predictions import (
    Account,
    input_notes,
    merge_accounts,
    predict_observations,
    predict_rows,
)
from serving.record_files import read_records

T = TypeVar("T")

_FILES_IN_A_PART = 32


@dataclass(frozen=True)
class Job:
    """What every worker needs."""

    model: str
    manifest: Manifest
    request: Request
    source: str
    destination: Destination


def predict(job: Job, runner: Runner) -> None:
    """Write a prediction for every row of the source, in its order."""
    files = source_files(job.source)
    records = [file for file in files if file.lower().endswith((SUFFIX, f"{SUFFIX}s"))]
    if records and job.request.as_of:
        raise ChurncastError("Records hold tenures, not dates, so --as-of cannot apply.")
    with (
        drafting(job.destination.draft),
        unwrapped(),
        runner.arguments() as arguments,
        beam.Pipeline(argv=arguments) as pipeline,
    ):
        _ = (
            (_from_records(pipeline, records, job) if records else _from_table(pipeline, job))
            | "Merge accounts" >> beam.CombineGlobally(merge_accounts).without_defaults()
            | "Publish" >> beam.Map(_publish, job)
            # Behind a shuffle, this runs only once publishing can no longer be retried.
            | "Settle" >> beam.Reshuffle()
            | "Discard the draft" >> beam.Map(Draft.discard)
        )


def _from_table(pipeline: beam.Pipeline, job: Job) -> Any:
    whole = open_source(job.source, job.destination.project)
    parts = [p for part in whole for p in part.divided(input_names(job.manifest.table, part))]
    numbered = pipeline | "Parts" >> beam.Create(list(enumerate(parts)))
    schema = AsSingleton(
        numbered
        | "Drop numbers" >> beam.Values()
        | "Survey" >> beam.Map(survey_input, job.manifest.table)
        | "Merge surveys" >> beam.CombineGlobally(merge_surveys).without_defaults()
        | "Decide formats" >> beam.Map(_decide, whole[0], job)
    )
    return numbered | "Score" >> beam.Map(_score_part, schema, job, whole[0].file != whole[-1].file)


def _from_records(pipeline: beam.Pipeline, files: list[str], job: Job) -> Any:
    parts = [files[at : at + _FILES_IN_A_PART] for at in range(0, len(files), _FILES_IN_A_PART)]
    numbered = pipeline | "Parts" >> beam.Create(list(enumerate(parts)))
    return numbered | "Score" >> beam.Map(_score_records, job)


def _decide(survey: Survey, part: Part, job: Job) -> Schema:
    schema = input_schema(survey, job.manifest.table, part, job.request)
    for text in input_notes(schema, part):
        note(text)
    return schema


def _score_part(numbered: tuple[int, Part], schema: Schema, job: Job, several: bool) -> Account:
    index, part = numbered
    batches = part.read(input_names(schema, part))
    return _score(
        index, batches, lambda rows, net: predict_rows(rows, schema, net, job.request, several), job
    )


def _score_records(numbered: tuple[int, list[str]], job: Job) -> Account:
    index, files = numbered
    schema = job.manifest.table
    name = schema.columns.id or ID
    batches = read_records(files, schema)
    return _score(
        index, batches, lambda some, net: predict_observations(some, net, job.request, name), job
    )


def _score(
    index: int,
    batches: Iterable[T],
    predict_batch: Callable[[T, Network], tuple[pa.RecordBatch, Account]],
    job: Job,
) -> Account:
    network = load_network(job.model, job.manifest)

    def score(numbered: tuple[int, T]) -> Account:
        batch, account = predict_batch(numbered[1], network)
        advance(len(batch), "")
        return replace(
            account, pieces=(write_piece(job.destination.draft.folder, index, numbered[0], batch),)
        )

    with progress("Predicting", None, "rows") as advance:
        return merge_accounts(ordered_map(score, enumerate(batches)))


def _publish(account: Account, job: Job) -> Draft:
    account.refuse_if_empty(job.source)
    job.destination.write(account.pieces)
    for text in account.notes(job.manifest):
        note(text)
    return job.destination.draft
