"""Batch prediction as a Beam pipeline. Each element is a part of the input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import apache_beam as beam
import pyarrow as pa

from churncore.console import note, progress
from churncore.drafts import Draft, drafting, write_whole
from churncore.errors import ChurncastError
from churncore.manifest import Manifest, as_json, read_manifest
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

    @property
    def folder(self) -> str:
        """Where workers leave their pieces."""
        return self.destination.draft.folder


def predict(job: Job, runner: Runner) -> None:
    """Write a prediction for every row of the source in its order, or for a log's customers."""
    schema, has_records = job.manifest.table, bool(_record_groups(job))
    if has_records:
        job.request.refuse_dates()
    elif runner.only_stages:
        _opened(job)  # A source that is not there is refused now, and not at the first launch.
    request = job.request
    with drafting(job.destination.draft), runner.flow(beam) as flow:
        if runner.only_stages:
            job = flow.at_each_launch("Start", partial(_relaunched, job))
        if has_records:
            table, groups = None, flow.call("List the records", _record_groups, job)
            account = flow.gather("Score", _score_records, merge_accounts, groups, job)
        else:
            source, folder = flow.call("Open", _opened, job), flow.field(job, "folder")
            table = read_input(flow, source, schema, request, folder)
            parts = flow.field(table, "parts")
            account = flow.gather("Score", _score_part, merge_accounts, parts, table, job)
        published = flow.call("Publish", _publish, account, table, job)
        flow.finish("Discard the draft", Draft.discard, published)


def _relaunched(job: Job) -> Job:
    """A template's job with a draft of its own, if its model is still the one that was staged."""
    if read_manifest(job.model).identity != job.manifest.identity:
        raise ChurncastError(
            f"{job.model} has been trained again since the template was staged. Stage it again."
        )
    return replace(job, destination=job.destination.with_a_new_draft())


def _opened(job: Job) -> Source:
    return Source.at(job.source, job.customers, job.manifest.table, job.destination.project)


def _record_groups(job: Job) -> list[list[str]]:
    """The source's TFRecord files, a few for each worker."""
    files = [f for f in source_files(job.source) if f.lower().endswith((SUFFIX, f"{SUFFIX}s"))]
    return [files[at : at + _FILES_IN_A_PART] for at in range(0, len(files), _FILES_IN_A_PART)]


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
        piece = keep(batch, job.folder, "predictions", index, numbered[0])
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
