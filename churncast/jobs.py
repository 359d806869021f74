"""The stages of a job. Each checks what it can before it imports TensorFlow or Beam."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from churncast.evaluation import Metrics, evaluate_curves
from churncast.importance import permutation_importance
from churncore import storage
from churncore.config import Config
from churncore.config_file import load_config, validated
from churncore.console import note
from churncore.drafts import claim, is_claimed, write_whole
from churncore.errors import ChurncastError
from churncore.manifest import (
    MANIFEST,
    SET_ASIDE,
    Folders,
    Summary,
    as_json,
    read_manifest,
    read_summary,
    result_folder,
)
from churncore.observations import concatenate
from churncore.request import Request
from churncore.runners import Runner
from churncore.tables.sources import open_attributes, open_source, source_of
from preprocessor.first_pass import Job
from serving.destinations import Destination

_BATCHES_SHUFFLED = 16


@dataclass(frozen=True)
class Run:
    """What a whole job made."""

    summary: Summary
    metrics: Metrics | None
    """None where there is no test split."""
    model: str
    predictions: str


def run(
    config: Config | Mapping[str, Any] | str | os.PathLike[str], beam_flags: Sequence[str] = ()
) -> Run:
    """Preprocess, train, evaluate and predict, from a config file or its contents."""
    if isinstance(config, Mapping):
        config = validated(Config, config, "config")
    elif not isinstance(config, Config):
        config = load_config(config)
    data, runner, project = config.data, Runner.of(config.beam, beam_flags), config.cloud.project
    if runner.only_stages:
        raise ChurncastError("A template holds one pipeline. Stage `preprocess` or `predict`.")
    output = config.predictions or storage.join(config.output, "predictions.csv")
    destination = Destination.checked(output, data.source, runner, project, config.overwrite)
    source = source_of(data, project)
    summary = _preprocess(source, config, runner)
    assert summary is not None
    metrics_file = claim(config.output, "metrics.json")
    if not config.predictions:
        claim(config.output, "predictions.csv")
    model = train(config)
    if summary.splits["test"].rows:
        metrics = evaluate(config)
    else:
        metrics = None
        note("The test split is empty, so the model is not evaluated.")
        write_whole(metrics_file, '{"rows": 0}\n')
    _predict(model, source, data.customers, destination, request_for(config), runner)
    return Run(summary, metrics, model, output)


def request_for(config: Config) -> Request:
    """How a config's own source is read for prediction. A log's unfinished last day counts."""
    data, dated = config.data, config.data.subscriptions or config.data.transactions
    return Request(
        as_of=dated.as_of if dated else None, date_format=data.date_format, decimal=data.decimal
    )


def preprocess(config: Config, beam_flags: Sequence[str] = ()) -> Summary | None:
    """Write the records. There is no summary if the job is only staged, as a template."""
    source = source_of(config.data, config.cloud.project)
    return _preprocess(source, config, Runner.of(config.beam, beam_flags))


def job_for(source: str, config: Config) -> Job:
    """The config's columns, checked against its tables."""
    data, project = config.data, config.cloud.project
    attributes = open_attributes(data.customers, data.id, project)
    return Job.of(open_source(source, project), data.columns, config, attributes)


def _preprocess(source: str, config: Config, runner: Runner) -> Summary | None:
    runner.refuse_local(source, config.output, config.data.customers)
    storage.check_reachable(config.output)
    if storage.is_file(config.output) or storage.lies_in(config.output, source):
        raise ChurncastError(f"output, {config.output}, must be a folder outside the source.")
    job = job_for(source, config)

    from preprocessor import pipeline

    pipeline.preprocess(job, config, runner)
    if runner.only_stages:
        return None
    summary = read_summary(storage.join(config.output, "data"))
    for text in summary.remarks():
        note(text)
    if summary.dropped and is_claimed(config.output, SET_ASIDE):
        which = "Those that need mending" if summary.log else "Those rows"
        note(f"{which} are in {storage.join(config.output, SET_ASIDE)}.")
    return summary


def train(config: Config) -> str:
    """Train on the records, and give the model's folder."""
    records, folders = storage.join(config.output, "data"), Folders.within(config.output)
    summary = read_summary(records, config)

    from trainer import training

    training.train(records, summary, folders, config)
    return folders.model


def evaluate(config: Config) -> Metrics:
    """Score the model on the test split, and write `metrics.json`."""
    records, folders = storage.join(config.output, "data"), Folders.within(config.output)
    summary = read_summary(records, config)
    model = folders.backtest if "refit" in summary.splits else folders.model
    manifest = read_manifest(model)
    if not summary.splits["test"].rows:
        raise ChurncastError("The test split is empty. Raise split.test, and run again.")
    if manifest.trained_on != summary.fingerprint():
        raise ChurncastError(
            f"{model} was trained on other records, whose training split may hold these test "
            "customers. Run `churncast train` again."
        )
    manifest = Request(horizons=config.horizons).applied_to(manifest)

    from serving.network import load_network
    from serving.record_files import read_records

    network = load_network(model, manifest)
    outcomes, logs = [], []
    for some in read_records(summary.paths(records, "test"), manifest.table):
        logs.append(network.log_survival(network.inputs(some)))
        outcomes.append(some.outcomes())
    trained = concatenate(list(read_records(summary.paths(records, "train"), None)))
    metrics = evaluate_curves(concatenate(outcomes), np.hstack(logs), trained, manifest)
    if shards := summary.paths(records, "validation"):
        some = concatenate(list(islice(read_records(shards, manifest.table), _BATCHES_SHUFFLED)))
        importance = permutation_importance(network, some, config.seed)
        metrics = metrics.model_copy(update={"importance": importance})
    write_whole(claim(config.output, "metrics.json"), as_json(metrics))
    return metrics


def predict(
    model: str,
    source: str,
    output: str,
    request: Request,
    beam_flags: Sequence[str] = (),
    overwrite: bool = False,
    customers: str | None = None,
) -> None:
    """Write a prediction for every row of `source` to a file or a BigQuery table."""
    runner = Runner(tuple(beam_flags))
    destination = Destination.checked(output, source, runner, runner.option("project"), overwrite)
    _predict(
        result_folder(model, "model", MANIFEST), source, customers, destination, request, runner
    )


def _predict(
    model: str,
    source: str,
    customers: str | None,
    destination: Destination,
    request: Request,
    runner: Runner,
) -> None:
    runner.refuse_local(model, source, customers)
    manifest = request.applied_to(read_manifest(model))

    from serving import batch

    batch.predict(batch.Job(model, manifest, request, source, destination, customers), runner)


def serve(model: str, host: str, port: int) -> None:
    """Answer HTTP requests until stopped."""
    model = result_folder(model, "model", MANIFEST)
    manifest = read_manifest(model)

    from serving import http
    from serving.network import load_network

    http.serve(load_network(model, manifest), host, port)
