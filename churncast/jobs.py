"""The stages of a job. Each checks what it can before it imports TensorFlow or Beam."""

from collections.abc import Sequence
from dataclasses import dataclass

from churncast.actions import ACTIONS, PLAN, Plan, choose_customers
from churncast.baselines import baseline_of
from churncast.decisions.rules import Costs
from churncast.evaluation import METRICS, Metrics, Questions, choose_segments
from churncast.evaluation import evaluate as evaluate_network
from churncast.inputs import checked_horizon, request_for
from churncast.promotions.model import is_promotion_model
from churncast.promotions.model import load as load_promotion_model
from churncast.trained import Trained
from churncore import storage
from churncore.config import Config
from churncore.config_file import Given, load_config
from churncore.console import note
from churncore.drafts import claim, drafting, is_claimed, locked, write_whole
from churncore.errors import ChurncastError
from churncore.manifest import (
    MANIFEST,
    SET_ASIDE,
    Folders,
    Summary,
    as_json,
    model_at,
    read_manifest,
    read_result,
    read_summary,
)
from churncore.outlook import OUTLOOK, Outlook
from churncore.request import Request, WithOutlook
from churncore.runners import Runner
from churncore.tables.joined import joined
from churncore.tables.sources import open_attributes, open_source, source_of
from churncore.tables.writing import publish_table
from preprocessor.first_pass import Job
from serving.destinations import Destination

REPORT, _PREDICTIONS = "report.html", "predictions.csv"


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


def run(config: Config | Given, beam_flags: Sequence[str] = ()) -> Run:
    """Preprocess, train, evaluate, predict and report, from a config file or its contents."""
    config = load_config(config)
    data, runner, project = config.data, Runner.of(config.beam, beam_flags), config.cloud.project
    if runner.only_stages:
        raise ChurncastError("A template holds one pipeline. Stage `preprocess` or `predict`.")
    output = config.predictions or storage.join(config.output, _PREDICTIONS)
    destination = Destination.checked(output, data.source, runner, project, config.overwrite)
    _check_places(config, runner)
    with locked(config.output):
        names = METRICS, REPORT, OUTLOOK, *([] if config.predictions else [_PREDICTIONS])
        metrics_file, _, outlook, *_ = (claim(config.output, name) for name in names)
        source = source_of(data, project)
        summary = _preprocess(source, config, runner)
        assert summary is not None
        model = train(config)
        plan = choose_customers(config, source, _mixed(config)).plan if config.decision else None
        if summary.splits["test"].rows:
            metrics = _evaluate(config, plan)
        else:
            metrics = None
            note("The test split is empty, so the model is not evaluated.")
            write_whole(metrics_file, '{"rows": 0}\n')
        request = WithOutlook(**dict(request_for(config)), outlook=outlook)
        _predict(model, source, data.customers, destination, request, runner)
        return Run(summary, metrics, model, output, _report(config, summary, plan))


def preprocess(config: Config, beam_flags: Sequence[str] = ()) -> Summary | None:
    """Write the records. There is no summary if the job is only staged, as a template."""
    runner = Runner.of(config.beam, beam_flags)
    _check_places(config, runner)
    with locked(config.output):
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

        training.train(records, summary, folders, config)
        _add_baseline(config, summary)
    return folders.model


def evaluate(config: Config) -> Metrics:
    """Score the model on the test split, and write `metrics.json` and the report."""
    with locked(config.output):
        summary, plan = read_summary(storage.join(config.output, "data"), config), _plan(config)
        metrics = _evaluate(config, plan)
        if read_manifest(Folders.within(config.output).model).baseline is None:
            _add_baseline(config, summary)
        _report(config, summary, plan)
    return metrics


def decide(config: Config | Given) -> Decided:
    """Write `actions.csv` and `decision.json`, and bring the report up to date."""
    config = load_config(config)
    if config.decision is None:
        raise ChurncastError(
            "The config needs a section such as `decision: {value: 400, cost: 10, save_rate: 0.3}`."
        )
    manifest = read_manifest(Folders.within(config.output).model)
    with locked(config.output):
        actions, plan_file = (claim(config.output, name) for name in (ACTIONS, PLAN))
        choice = choose_customers(
            config, source_of(config.data, config.cloud.project), _mixed(config)
        )
        for text in choice.notes:
            note(text)
        table = choice.actions()
        publish_table(actions, table.schema, table.to_batches())
        write_whole(plan_file, as_json(choice.plan))
        summary = read_result(Summary, storage.join(config.output, "data", "summary.json"))
        current = summary and summary.fingerprint() == manifest.trained_on
        report = _report(config, summary, choice.plan) if summary and current else None
    return Decided(choice.plan, actions, report)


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


def _preprocess(source: str, config: Config, runner: Runner) -> Summary | None:
    job = Job.configured(source, config)
    for name in config.decision.columns if config.decision and not config.data.transactions else ():
        job.first_part.require(name)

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


def _add_baseline(config: Config, summary: Summary) -> None:
    from serving.network import load_network

    trained, (folder, manifest) = Trained.within(config.output, summary), model_at(config.output)
    customers, validation = (
        trained.sample("refit" if "refit" in summary.splits else "train"),
        trained.sample("validation"),
    )
    assert customers is not None
    horizon = (config.decision and config.decision.horizon) or manifest.horizons[0]
    unseen = (trained.network, validation) if validation else None
    baseline = baseline_of(load_network(folder, manifest), customers, unseen, horizon)
    write_whole(
        storage.join(folder, MANIFEST), as_json(manifest.model_copy(update={"baseline": baseline}))
    )


def _evaluate(config: Config, plan: Plan | None) -> Metrics:
    summary = read_summary(storage.join(config.output, "data"), config)
    if not summary.splits["test"].rows:
        raise ChurncastError("The test split is empty. Raise split.test, and run again.")
    decision = config.decision
    horizons = {
        *summary.manifest().horizons,
        *([decision.horizon] if decision and decision.horizon else []),
    }
    trained, path = (
        Trained.within(config.output, summary, sorted(horizons)),
        claim(config.output, METRICS),
    )
    questions = Questions(
        config.seed, config.segments, decision.max_fpr if decision else None, _costs(config, plan)
    )
    train = trained.sample("train")
    assert train is not None
    metrics = evaluate_network(
        trained.network, train, trained.sample("validation"), trained.batches("test"), questions
    )
    write_whole(path, as_json(metrics))
    return metrics


def _costs(config: Config, plan: Plan | None) -> Costs | None:
    """The config's costs where they are plain numbers, and else the average customer's."""
    match config.decision and (
        config.decision.value,
        config.decision.cost,
        config.decision.save_rate,
    ):
        case [float(value)], [float(cost)], float(save_rate):
            return Costs(value, cost, save_rate)
    return plan.costs if plan and config.decision else None


def _mixed(config: Config) -> list[str]:
    """The segments whose mix a plan shows."""
    manifest = read_manifest(Folders.within(config.output).model)
    return [feature.name for feature in choose_segments(manifest, {}, config.segments)]


def _plan(config: Config) -> Plan | None:
    """What `decide` last found, if it was with the present model."""
    plan = read_result(Plan, storage.join(config.output, PLAN))
    identity = read_manifest(Folders.within(config.output).model).identity
    return plan if plan and plan.outlook.model == identity else None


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


def _report(config: Config, summary: Summary, plan: Plan | None) -> str:
    """Write the report from those results in the output folder that are the present model's."""
    from churncast.report import churn

    tested, (_, manifest) = Trained.within(config.output, summary).manifest, model_at(config.output)
    metrics = read_result(Metrics, storage.join(config.output, METRICS))
    outlook = plan.outlook if plan else read_result(Outlook, storage.join(config.output, OUTLOOK))
    results = churn.Results(
        summary,
        manifest,
        metrics if metrics and metrics.model == tested.identity else None,
        outlook if outlook and outlook.model == manifest.identity else None,
        plan,
    )
    write_whole(path := claim(config.output, REPORT), churn.page(results))
    return path
