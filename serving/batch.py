"""Batch prediction as a Beam pipeline. Each element is a part of the input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import apache_beam as beam
import pyarrow as pa

from churncore.console import note, progress
from churncore.drafts import Draft, drafting, write_whole
from churncore.manifest import Manifest, as_json
from churncore.parallel import ordered_map
from churncore.records import SUFFIX
from churncore.request import Request, WithOutlook
from churncore.runners import Runner
from churncore.schema import ID
from churncore.tables.parts import Part
from churncore.tables.pieces import keep
from churncore.tables.sources import source_files
from serving.destinations import Destination
from serving.inputs import Input, Source, input_names, read_input
from serving.network import Network, load_network
from serving.predictions import (
    Account,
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
    customers: str | None = None


def predict(job: Job, runner: Runner) -> None:
    """Write a prediction for every row of the source in its order, or for a log's customers."""
    files, schema = source_files(job.source), job.manifest.table
    records = [file for file in files if file.lower().endswith((SUFFIX, f"{SUFFIX}s"))]
    with drafting(job.destination.draft) as draft, runner.flow(beam) as flow:
        if records:
            job.request.refuse_dates()
            parts = [
                records[at : at + _FILES_IN_A_PART]
                for at in range(0, len(records), _FILES_IN_A_PART)
            ]
            table, account = None, flow.gather("Score", _score_records, merge_accounts, parts, job)
        else:
            source = Source.at(job.source, job.customers, schema, job.destination.project)
            table = read_input(flow, source, schema, job.request, draft.folder)
            account = flow.gather(
                "Score", _score_part, merge_accounts, flow.field(table, "parts"), table, job
            )
        published = flow.call("Publish", _publish, account, table, job)
        flow.finish("Discard the draft", Draft.discard, published)


def _score_part(index: int, part: Part, table: Input, job: Job) -> Account:
    batches = part.read(input_names(table.schema, part))
    return _score(
        index, batches, lambda rows, net: predict_rows(rows, table, net, job.request), job
    )


def _score_records(index: int, files: list[str], job: Job) -> Account:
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
        piece = keep(batch, job.destination.draft.folder, "predictions", index, numbered[0])
        return replace(account, pieces=(piece,))

    with progress("Predicting", None, "rows") as advance:
        return merge_accounts(ordered_map(score, enumerate(batches)))


def _publish(account: Account, table: Input | None, job: Job) -> Draft:
    account.unscored.refuse_if_all(account.rows, job.source)
    job.destination.write(account.pieces)
    if isinstance(job.request, WithOutlook) and account.outlook:
        write_whole(job.request.outlook, as_json(account.outlook))
    for text in (*(table.notes if table else ()), *account.notes(job.manifest)):
        note(text)
    return job.destination.draft
