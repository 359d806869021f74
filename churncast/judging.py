"""What a job writes about its trained model: the baseline, `metrics.json` and the report."""

from churncast.actions import PLAN, Plan
from churncast.baselines import baseline_of
from churncast.decisions.rules import Costs
from churncast.evaluation import METRICS, Metrics, Questions
from churncast.evaluation import evaluate as evaluate_network
from churncast.trained import Trained
from churncore import storage
from churncore.config import Config
from churncore.drafts import claim, write_whole
from churncore.errors import ChurncastError
from churncore.manifest import (
    MANIFEST,
    Folders,
    Summary,
    as_json,
    model_at,
    read_manifest,
    read_result,
    read_summary,
)
from churncore.outlook import OUTLOOK, Outlook

REPORT = "report.html"


def add_baseline(config: Config, summary: Summary) -> None:
    """Store counts of today's customers in the model, for `monitor`."""
    from serving.network import load_network

    trained, (folder, manifest) = Trained.within(config.output, summary), model_at(config.output)
    customers = trained.sample("refit" if "refit" in summary.splits else "train")
    validation = trained.sample("validation")
    assert customers is not None
    horizon = (config.decision and config.decision.horizon) or manifest.horizons[0]
    unseen = (trained.network, validation) if validation else None
    baseline = baseline_of(load_network(folder, manifest), customers, unseen, horizon)
    write_whole(
        storage.join(folder, MANIFEST), as_json(manifest.model_copy(update={"baseline": baseline}))
    )


def write_metrics(config: Config, plan: Plan | None) -> Metrics:
    """Score the model on the test split, at its horizons and the decision's."""
    summary, decision = read_summary(storage.join(config.output, "data"), config), config.decision
    if not summary.splits["test"].rows:
        raise ChurncastError("The test split is empty. Raise split.test, and run again.")
    horizons = filter(None, (*summary.manifest().horizons, decision.horizon if decision else None))
    trained = Trained.within(config.output, summary, sorted(set(horizons)))
    path, cap = claim(config.output, METRICS), decision.max_fpr if decision else None
    questions = Questions(config.seed, config.segments, cap, _costs(config, plan))
    train = trained.sample("train")
    assert train is not None
    metrics = evaluate_network(
        trained.network, train, trained.sample("validation"), trained.batches("test"), questions
    )
    write_whole(path, as_json(metrics))
    return metrics


def _costs(config: Config, plan: Plan | None) -> Costs | None:
    """The config's costs where they are plain numbers, and else the average leaver's."""
    if (decision := config.decision) is None:
        return None
    match decision.value, decision.cost, decision.save_rate:
        case [float(value)], [float(cost)], float(save_rate):
            return Costs(value, cost, save_rate)
    return plan.costs if plan else None


def last_plan(config: Config) -> Plan | None:
    """What `decide` last found, if it was with the present model."""
    plan = read_result(Plan, storage.join(config.output, PLAN))
    identity = read_manifest(Folders.within(config.output).model).identity
    return plan if plan and plan.outlook.model == identity else None


def write_report(config: Config, summary: Summary, plan: Plan | None) -> str:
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
