"""The stages of a job. Each checks what it can before it imports TensorFlow or Beam."""

from collections.abc import Sequence
from dataclasses import dataclass

from churncast.actions import Plan, choose_customers
from churncast.evaluation import METRICS, Metrics, choose_segments
from churncast.inputs import checked_horizon, request_for
from churncast.judging import REPORT, add_baseline, last_plan, write_metrics, write_report
from churncast.lists import CURRENT_LIST, keep_unrecorded_list, publish_list
from churncast.promotions.model import is_promotion_model
from churncast.promotions.model import load as load_promotion_model
from churncast.stale import PREDICTIONS, replacing_the_model, retire
from churncore import storage
from churncore.config import Config
from churncore.config_file import Given, load_config
from churncore.console import note
from churncore.drafts import claim, drafting, is_claimed, locked, write_whole
from churncore.errors import ChurncastError
from churncore.manifest import (
    CHURNED,
    SET_ASIDE,
    Folders,
    Summary,
    model_at,
    read_manifest,
    read_result,
    read_summary,
)
from churncore.outlook import OUTLOOK
from churncore.request import Request, WithOutlook
from churncore.runners import Runner
from churncore.tables.joined import joined
from churncore.tables.sources import open_attributes, open_source, source_of
from preprocessor.first_pass import Job
from serving.destinations import Destination


@dataclass(frozen=True)
class Run:
    """What a whole job made."""

    summary: Summary
    metrics: Metrics | None
    """None where there is no test split."""
    model: str
    predictions: str
    report: str


@dataclass(frozen=True)
class Decided:
    """A plan, and where its list and its report are."""

    plan: Plan
    actions: str
    report: str | None
    kept: str
    """The dated copy of the list, which no later command replaces."""


def run(config: Config | Given, beam_flags: Sequence[str] = ()) -> Run:
    """Preprocess, train, evaluate, predict and report, from a config file or its contents."""
    config = load_config(config)
    data, runner, project = config.data, Runner.of(config.beam, beam_flags), config.cloud.project
    if runner.only_stages:
        raise ChurncastError("A template holds one pipeline. Stage `preprocess` or `predict`.")
    output = config.predictions or storage.join(config.output, PREDICTIONS)
    destination = Destination.checked(output, data.source, runner, project, config.overwrite)
    _check_places(config, runner)
    with locked(config.output):
        names = METRICS, REPORT, OUTLOOK, *([] if config.predictions else [PREDICTIONS])
        metrics_file, _, outlook, *_ = (claim(config.output, name) for name in names)
        keep_unrecorded_list(config)
        source = source_of(data, project)
        summary = _preprocess(source, config, runner)
        model = train(config)
        plan = choose_customers(config, source, _mixed(config)).plan if config.decision else None
        if plan is None or plan != last_plan(config):
            retire(config.output, CURRENT_LIST)
        if config.predictions and not storage.lies_in(
            output, storage.join(config.output, PREDICTIONS)
        ):
            retire(config.output, [PREDICTIONS])
        if summary.splits["test"].rows:
            metrics = write_metrics(config, plan)
        else:
            metrics = None
            note("The test split is empty, so the model is not evaluated.")
            write_whole(metrics_file, '{"rows": 0}\n')
        request = WithOutlook(**dict(request_for(config)), outlook=outlook)
        _predict(model, source, data.customers, destination, request, runner)
        return Run(summary, metrics, model, output, write_report(config, summary, plan))


def preprocess(config: Config, beam_flags: Sequence[str] = ()) -> Summary | None:
    """Write the records. There is no summary if the job is only staged, as a template."""
    runner = Runner.of(config.beam, beam_flags)
    _check_places(config, runner)
    if runner.only_stages:
        if config.data.source:  # A query would be run and billed.
            Job.configured(config.data.source, config)
        from preprocessor import pipeline

        pipeline.stage(config, runner)
        return None
    with locked(config.output):
        keep_unrecorded_list(config)
        return _preprocess(source_of(config.data, config.cloud.project), config, runner)


def train(config: Config) -> str:
    """Train on the records, and give the model's folder."""
    records, folders = storage.join(config.output, "data"), Folders.within(config.output)
    with locked(config.output):
        summary = read_summary(records, config)
        choose_segments(summary.manifest(), {}, config.segments)
        if config.decision and config.decision.horizon:
            checked_horizon(config.decision.horizon, summary.manifest(), "decision.horizon")

        from trainer import training

        with replacing_the_model(config):
            training.train(records, summary, folders, config)
        add_baseline(config, summary)
    return folders.model


def evaluate(config: Config) -> Metrics:
    """Score the model on the test split, and write `metrics.json` and the report."""
    with locked(config.output):
        summary, plan = read_summary(storage.join(config.output, "data"), config), last_plan(config)
        metrics = write_metrics(config, plan)
        if read_manifest(Folders.within(config.output).model).baseline is None:
            add_baseline(config, summary)
        write_report(config, summary, plan)
    return metrics


def decide(config: Config | Given) -> Decided:
    """Write `actions.csv` and `decision.json` with their dated copies, and update the report."""
    config = load_config(config)
    if config.decision is None:
        raise ChurncastError(
            "The config needs a section such as `decision: {value: 400, cost: 10, save_rate: 0.3}`."
        )
    manifest = read_manifest(Folders.within(config.output).model)
    with locked(config.output):
        keep_unrecorded_list(config)
        actions, *_ = [claim(config.output, name) for name in CURRENT_LIST]
        choice = choose_customers(
            config, source_of(config.data, config.cloud.project), _mixed(config)
        )
        for text in choice.notes:
            note(text)
        kept = publish_list(choice, config.output)
        summary = read_result(Summary, storage.join(config.output, "data", "summary.json"))
        current = summary and summary.fingerprint() == manifest.trained_on
        report = write_report(config, summary, choice.plan) if summary and current else None
    return Decided(choice.plan, actions, report, kept)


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
    if not is_promotion_model(model):
        _predict(model, source, customers, destination, request, runner)
        return
    if runner.is_remote:
        raise ChurncastError(
            "A promotion model is scored in this process, so leave out Beam's flags."
        )
    parts = open_source(source, destination.project)
    promotion = load_promotion_model(model)
    attributes = open_attributes(
        customers, promotion.response.manifest.table.columns.id, destination.project
    )
    with drafting(destination.draft):
        destination.write(promotion.table(joined(parts, attributes), request).to_batches())


def serve(model: str, host: str, port: int) -> None:
    """Answer HTTP requests until stopped."""
    folder, manifest = model_at(model)

    from serving import http
    from serving.network import load_network

    http.serve(load_network(folder, manifest), host, port)


def _check_places(config: Config, runner: Runner) -> None:
    """What can be known before a query is run and billed."""
    source, output = config.data.source, config.output
    runner.refuse_local(source, output, config.data.customers)
    storage.check_reachable(output)
    if storage.is_file(output) or (source and storage.lies_in(output, source)):
        raise ChurncastError(f"output, {output}, must be a folder outside the source.")


def _preprocess(source: str, config: Config, runner: Runner) -> Summary:
    job = Job.configured(source, config)
    for name in config.decision.columns if config.decision and not config.data.transactions else ():
        job.first_part.require(name)

    from preprocessor import pipeline

    pipeline.preprocess(job, config, runner)
    summary = read_summary(storage.join(config.output, "data"))
    if not summary.log:
        retire(config.output, [CHURNED])
    for text in summary.remarks():
        note(text)
    if summary.dropped and is_claimed(config.output, SET_ASIDE):
        which = "Those that need mending" if summary.log else "Those rows"
        note(f"{which} are in {storage.join(config.output, SET_ASIDE)}.")
    return summary


def _mixed(config: Config) -> list[str]:
    """The segments whose mix a plan shows."""
    manifest = read_manifest(Folders.within(config.output).model)
    return [feature.name for feature in choose_segments(manifest, {}, config.segments)]


def _predict(
    model: str,
    source: str,
    customers: str | None,
    destination: Destination,
    request: Request,
    runner: Runner,
) -> None:
    runner.refuse_local(model, source, customers)
    folder, manifest = model_at(model)

    from serving import batch

    job = batch.Job(folder, request.applied_to(manifest), request, source, destination, customers)
    batch.predict(job, runner)
