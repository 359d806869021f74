"""What a job writes about its trained model: the drift reference, `metrics.json` and the report."""

from functools import partial

from churncast.contact_list.plan import PLAN, ContactPlan
from churncast.decisions.rules import Costs
from churncast.evaluation.model_scores import METRICS, EvaluationSettings, Metrics
from churncast.evaluation.model_scores import evaluate as evaluate_network
from churncast.evaluation.trained_model import TrainedModel
from churncast.forecasting.results import STORED, StoredForecast
from churncast.monitoring.reference import drift_reference_for
from churncore.artifacts.json_files import as_json, read_result
from churncore.artifacts.manifest import MANIFEST, Folders, model_at, read_manifest
from churncore.artifacts.summary import Summary, read_summary
from churncore.artifacts.totals import TOTALS_FILE, Totals
from churncore.config import Config
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.atomic import claim, write_atomically
from serving.models.loading import load_predictor

REPORT = "report.html"


def add_drift_reference(config: Config, summary: Summary) -> None:
    """Store the drift reference in the model's manifest, for `churncast monitor` to compare with.

    The reference holds histograms of the active customers' features and scores at training time.
    """
    trained = TrainedModel.within(config.output, summary)
    folder, manifest = model_at(config.output)
    horizon = (config.decision and config.decision.horizon) or manifest.horizons[0]
    final = load_predictor(folder, manifest)
    sample = partial(trained.sample, every_file=True)  # A gap in it would later pass for drift.
    reference = drift_reference_for(final, trained.predictor, summary, sample, horizon)
    write_atomically(
        storage.join(folder, MANIFEST), as_json(manifest.model_copy(update={"baseline": reference}))
    )


def write_metrics(config: Config, plan: ContactPlan | None) -> Metrics:
    """Evaluate the model on the test split, and write and return `metrics.json`.

    Args:
        config: The job's config. The model is scored at its own horizons and the decision's.
        plan: The current contact plan, if any. It supplies the costs where the config's are not
            plain numbers.

    Raises:
        ChurncastError: The test split is empty.
    """
    summary, decision = read_summary(storage.join(config.output, "data"), config), config.decision
    if not summary.splits["test"].rows:
        raise ChurncastError("The test split is empty. Raise split.test, and run again.")
    horizons = filter(None, (*summary.manifest().horizons, decision.horizon if decision else None))
    trained = TrainedModel.within(config.output, summary, sorted(set(horizons)))
    path, max_fpr = claim(config.output, METRICS), decision.max_fpr if decision else None
    settings = EvaluationSettings(config.seed, config.segments, max_fpr, _costs(config, plan))
    train = trained.sample("train")
    assert train is not None
    metrics = evaluate_network(
        trained.predictor, train, trained.sample("validation"), trained.batches("test"), settings
    )
    write_atomically(path, as_json(metrics))
    return metrics


def _costs(config: Config, plan: ContactPlan | None) -> Costs | None:
    """Return the config's costs if they are plain numbers, else the plan's average leaver's."""
    if (decision := config.decision) is None:
        return None
    match decision.value, decision.cost, decision.save_rate:
        case [float(value)], [float(cost)], float(save_rate):
            return Costs(value, cost, save_rate)
    return plan.costs if plan else None


def last_plan(config: Config) -> ContactPlan | None:
    """Read the plan that `decide` last wrote. Returns None unless the present model made it."""
    plan = read_result(ContactPlan, storage.join(config.output, PLAN))
    identity = read_manifest(Folders.within(config.output).model).identity
    return plan if plan and plan.outlook.model == identity else None


def write_report(config: Config, summary: Summary, plan: ContactPlan | None) -> str:
    """Write `report.html` and return its path. Results of any other model are left out."""
    from churncast.report import churn

    tested = TrainedModel.within(config.output, summary).manifest
    _, manifest = model_at(config.output)
    metrics = read_result(Metrics, storage.join(config.output, METRICS))
    totals = plan.outlook if plan else read_result(Totals, storage.join(config.output, TOTALS_FILE))
    forecast = read_result(StoredForecast, storage.join(config.output, STORED))
    results = churn.Results(
        summary,
        manifest,
        metrics if metrics and metrics.model == tested.identity else None,
        totals if totals and totals.model == manifest.identity else None,
        plan,
        forecast if forecast and forecast.model == manifest.identity else None,
    )
    write_atomically(path := claim(config.output, REPORT), churn.page(results))
    return path
