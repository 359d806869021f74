"""Batch prediction as a Beam pipeline. Each element is a part of the input."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from churncore.artifacts.json_files import as_json
from churncore.artifacts.manifest import read_manifest
from churncore.artifacts.records import SUFFIX
from churncore.artifacts.totals import customer_risks, totals_of
from churncore.console import note, progress
from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.execution.parallel import ordered_map
from churncore.feature_sources.inputs import Input, Source, input_names
from churncore.io.atomic import AtomicWrite, atomic_write, write_atomically
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.reading import has_large_text, source_files
from churncore.io.tables.spill import SpilledBatch, spill_batch
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID
from churncore.survival.predictor import Predictor
from serving.batch.job import PredictionJob
from serving.inputs.record_files import read_records
from serving.models.loading import load_predictor
from serving.predictions import (
    Scored,
    ScoringLog,
    id_name_in,
    merge_scoring_logs,
    predictions,
    score,
    score_rows,
)

_FILES_IN_A_PART = 32


def predict(job: PredictionJob, runner: Runner) -> None:
    """Build and run the pipeline that writes the job's predictions.

    The output has a row for each row of the source, in order, or for each active customer of a log.
    """
    schema, has_records = job.manifest.table, bool(_record_groups(job))
    if has_records:
        job.request.refuse_dates()
    elif runner.is_template:
        _opened(job)  # A source that is not there is refused now, and not at the first launch.
    request, records = job.request, job.records
    inputs = job.source, job.customers, *request.events.values()
    with atomic_write(job.destination.draft), runner.flow() as flow:
        if runner.is_template:
            job = flow.at_each_launch("Start", partial(_relaunched, job))
        elif runner.is_remote and has_large_text(inputs):  # Then a worker opens them.
            job = flow.at_each_launch("Start", partial(replace, job))
        if has_records:
            table, groups = None, flow.call("List the records", _record_groups, job)
            scoring_log = flow.gather("Score", _score_records, merge_scoring_logs, groups, job)
        else:
            source, folder = flow.call("Open", _opened, job), flow.field(job, "folder")
            if records:
                table = schema.feature_source.reopen(flow, source, records, folder)
            else:
                table = schema.feature_source.open(flow, source, request, folder)
            parts = flow.field(table, "parts")
            scoring_log = flow.gather("Score", _score_part, merge_scoring_logs, parts, table, job)
        shards = flow.call("Plan the files", _shards, scoring_log, job)
        files = flow.gather("Write", _write_shard, _all_files, shards, job)
        published = flow.call("Publish", _publish, scoring_log, files, table, job)
        flow.finish("Discard the draft", AtomicWrite.discard, published)


def _relaunched(job: PredictionJob) -> PredictionJob:
    """Give one launch of a template its own staging folder, after checking the model's identity."""
    if read_manifest(job.model).identity != job.manifest.identity:
        raise ChurncastError(
            f"{job.model} has been trained again since the template was staged. Stage it again."
        )
    return replace(job, destination=job.destination.with_new_staging())


def _opened(job: PredictionJob) -> Source:
    return Source.at(
        job.source, job.customers, job.manifest.table, job.destination.project, job.request.events
    )


def _record_groups(job: PredictionJob) -> list[list[str]]:
    """List the source's TFRecord files in groups, each of which is one worker's task."""
    files = [f for f in source_files(job.source) if f.lower().endswith((SUFFIX, f"{SUFFIX}s"))]
    return [files[at : at + _FILES_IN_A_PART] for at in range(0, len(files), _FILES_IN_A_PART)]


def _score_part(index: int, part: Part, table: Input, job: PredictionJob) -> ScoringLog:
    """Score one part of a table, and stage its predictions and any extract."""
    predictor = load_predictor(job.model, job.manifest)
    extra = job.extract[0].columns(table) if job.extract else []

    def predict_batch(number: int, rows: Rows) -> ScoringLog:
        scored, rejected = score_rows(rows, table, predictor)
        if job.extract:
            extract, folder = job.extract
            spill_batch(extract.of(rows, scored), folder, "", index, number)
        return rejected + _stage_predictions(
            scored, predictor, id_name_in(rows, table.schema), job, index, number
        )

    return _over_batches(predict_batch, part.read(input_names(table.schema, part, extra)))


def _score_records(index: int, files: list[str], job: PredictionJob) -> ScoringLog:
    """Score one group of TFRecord files, and stage its predictions."""
    predictor, schema = load_predictor(job.model, job.manifest), job.manifest.table

    def predict_batch(number: int, observations: Observations) -> ScoringLog:
        scored = score(observations, schema, predictor)
        return _stage_predictions(scored, predictor, schema.columns.id or ID, job, index, number)

    return _over_batches(predict_batch, read_records(files, schema))


def _over_batches[T](
    predict_batch: Callable[[int, T], ScoringLog], batches: Iterable[T]
) -> ScoringLog:
    """Call `predict_batch` on each numbered batch in parallel, and merge the scoring logs."""

    def counted(numbered: tuple[int, T]) -> ScoringLog:
        scoring_log = predict_batch(*numbered)
        advance(scoring_log.rows, "")
        return scoring_log

    with progress("Predicting", None, "rows") as advance:
        return merge_scoring_logs(ordered_map(counted, enumerate(batches)))


def _stage_predictions(
    scored: Scored, predictor: Predictor, id_name: str, job: PredictionJob, part: int, number: int
) -> ScoringLog:
    """Write a batch's predictions to the staging folder, and return its scoring log."""
    batch, scoring_log = predictions(scored, predictor, job.request, id_name)
    totals = None
    if job.totals:
        active = scored.observations.where(scored.is_active)
        totals = totals_of(customer_risks(scored.active_curves, active, job.manifest), job.manifest)
    piece = spill_batch(batch, job.folder, "predictions", part, number)
    return replace(scoring_log, pieces=(piece,), totals=totals)


def _shards(scoring_log: ScoringLog, job: PredictionJob) -> list[list[SpilledBatch]]:
    scoring_log.unscored.refuse_if_all(scoring_log.rows, job.source)
    return job.destination.shards(scoring_log.pieces)


def _write_shard(number: int, pieces: list[SpilledBatch], job: PredictionJob) -> list[str]:
    return job.destination.write_shard(number, pieces)


def _all_files(lists: Iterable[list[str]]) -> list[str]:
    return [name for names in lists for name in names]


def _publish(
    scoring_log: ScoringLog, files: list[str], table: Input | None, job: PredictionJob
) -> AtomicWrite:
    """Write the output and totals, log the notes, and return the atomic write to clean up."""
    as_of = table.schema.as_of if table else None
    job.destination.write(scoring_log.pieces, as_of or job.request.as_of, files)
    if job.totals and scoring_log.totals:
        write_atomically(job.totals, as_json(scoring_log.totals))
    for text in (*(table.notes if table else ()), *scoring_log.notes(job.manifest)):
        note(text)
    return job.destination.draft
