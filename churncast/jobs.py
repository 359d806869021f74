"""The stages of a job. Each checks what it can before it imports TensorFlow or Beam."""

import os
from collections.abc import Mapping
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
from churncore.drafts import write_whole
from churncore.errors import ChurncastError
from churncore.manifest import (
    MANIFEST,
    Summary,
    as_json,
    read_manifest,
    read_summary,
    result_folder,
)
from churncore.observations import concatenate
from churncore.request import Request
from churncore.tables.sources import open_source, source_files
from churncore.tables.writing import writer_for
from preprocessor.first_pass import Job

_BATCHES_SHUFFLED = 16


@dataclass(frozen=True)
class Run:
    """What a whole job made."""

    summary: Summary
    metrics: Metrics | None
    """None where there is no test split."""
    model: str
    predictions: str


def run(config: Config | Mapping[str, Any] | str | os.PathLike[str]) -> Run:
    """Preprocess, train, evaluate and predict, from a config file or its contents."""
    if isinstance(config, Mapping):
        config = validated(Config, config, "config")
    elif not isinstance(config, Config):
        config = load_config(config)
    predictions = storage.join(config.output, "predictions.csv")
    _refuse_overwriting(config.data.source, predictions)
    summary = preprocess(config)
    model = train(config)
    if summary.splits["test"].rows:
        metrics = evaluate(config)
    else:
        metrics = None
        note("The test split is empty, so the model is not evaluated.")
        write_whole(storage.join(config.output, "metrics.json"), '{"rows": 0}\n')
    data = config.data
    request = Request(as_of=summary.as_of, date_format=data.date_format, decimal=data.decimal)
    predict(model, data.source, predictions, request)
    return Run(summary, metrics, model, predictions)


def preprocess(config: Config) -> Summary:
    """Write the records."""
    parts = open_source(config.data.source)
    job = Job.of(parts, config.data.columns, config)

    from preprocessor import pipeline

    summary = pipeline.preprocess(parts, job, config)
    for text in summary.remarks():
        note(text)
    if summary.dropped:
        note(f"Those rows are in {storage.join(config.output, 'set_aside.csv')}.")
    return summary


def train(config: Config) -> str:
    """Train on the records, and give the model's folder."""
    records = storage.join(config.output, "data")
    summary = read_summary(records, config)

    from trainer import training

    return training.train(records, summary, config.output, config)


def evaluate(config: Config) -> Metrics:
    """Score the model on the test split, and write `metrics.json`."""
    records, model = (storage.join(config.output, name) for name in ("data", "model"))
    summary, manifest = read_summary(records, config), read_manifest(model)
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
    write_whole(storage.join(config.output, "metrics.json"), as_json(metrics))
    return metrics


def predict(model: str, source: str, output: str, request: Request) -> None:
    """Write a prediction for every row of `source` to the file `output`."""
    model = result_folder(model, "model", MANIFEST)
    manifest = read_manifest(model)
    writer_for(output)
    _refuse_overwriting(source, output)

    from serving import batch

    batch.predict(model, manifest, source, output, request)


def _refuse_overwriting(source: str, output: str) -> None:
    if os.path.realpath(output) in map(os.path.realpath, source_files(source)):
        raise ChurncastError(f"{output} is part of the input. Choose another place for the output.")
