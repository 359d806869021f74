"""`churncast promotions`: read an experiment, estimate its effects, rank customers, write files."""

from dataclasses import dataclass

import pyarrow as pa

from churncast.promotions import targeting
from churncast.promotions.experiment.campaign import read_campaign
from churncast.promotions.experiment.features import Features, read_features
from churncast.promotions.experiment.table import Experiment, arm_named, read_experiment
from churncast.promotions.results import PromotionResults, read_arm
from churncast.promotions.targeting import FEWEST_IN_AN_ARM, Targets, splits_of
from churncast.promotions.uplift.model import MODEL
from churncore.artifacts.json_files import as_json
from churncore.artifacts.manifest import model_at
from churncore.config import PromotionJob, Promotions, Staying
from churncore.config.loading import Given, load_settings
from churncore.console import note
from churncore.feature_sources.inputs import Source
from churncore.io import storage
from churncore.io.atomic import claim, delete_published, locked, write_atomically
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import open_source
from churncore.io.tables.writing import publish_table
from churncore.splits.policy import TEST


@dataclass(frozen=True)
class PromotionRun:
    """The results of a promotions job, and the paths of its files.

    Attributes:
        findings: The contents of `promotions.json`.
        customers: The path of `customers.csv`.
        report: The path of `promotions.html`.
        model: The path of the `promotion_model` folder, or None if no model was fitted on features.
    """

    findings: PromotionResults
    customers: str
    report: str
    model: str | None


@one_snapshot()
def run(config: PromotionJob | Given) -> PromotionRun:
    """Estimate an experiment's effects and rank its customers, as `churncast promotions` does.

    It writes `promotions.json`, `promotions.html`, `customers.csv` and, where customers are ranked
    by features, `promotion_model/` to the config's output folder.

    Args:
        config: The path of a YAML config with a `promotions` section, its contents as a dict, or a
            `PromotionJob`.

    Returns:
        The results, as `findings`, and the paths of the files.

    Raises:
        ChurncastError: The config is invalid, or the table has a bad row or no control group.

    Examples:
        >>> result = run("configs/promotions.yaml")  # 200 customers for 8 weeks
        >>> result.findings.rows, result.findings.arms["discount"].effect.significant
        (1600, True)
    """
    job = load_settings(PromotionJob, config)
    experiment, test, settings = _read(job)
    job, value = job.model_copy(update={"promotions": settings}), settings.value or 1
    if job.promotions.arm is not None:
        arm_named(job.promotions.arm, experiment.arms[1:], "promotions.arm")
    with locked(job.output):
        paths = [
            claim(job.output, name)
            for name in ("promotions.json", "customers.csv", "promotions.html")
        ]
        training = splits_of(experiment, job.seed, test is not None) != TEST
        features = read_features(
            experiment, training, settings.features is not None, settings.decimal
        )
        targets, notes = _targets(experiment, features, test, job, value)
        results = _results(experiment, features, targets, job, value, notes)
        for text in results.notes:
            note(text)

        from churncast.report import promotions as report

        page, model = report.page(results), None
        if targets and targets.model:
            targets.model.save(model := storage.join(job.output, MODEL))
        else:
            delete_published(storage.join(job.output, MODEL))
        table = (
            targets.customers
            if targets
            else pa.table({settings.id or "id": pa.array([], pa.string())})
        )
        publish_table(paths[1], table.schema, table.to_batches())
        write_atomically(paths[0], as_json(results))
        write_atomically(paths[2], page)
    return PromotionRun(results, paths[1], paths[2], model)


def _read(job: PromotionJob) -> tuple[Experiment, Experiment | None, Promotions]:
    """Read the experiment and any test table. A campaign's list also fills in the settings."""
    settings, project = job.promotions, job.cloud.project
    if settings.actions:
        manifest = model_at(job.output)[1]
        source = Source.at(
            settings.source, job.data.customers if job.data else None, manifest.table, project, {}
        )
        experiment, settings = read_campaign(
            settings, manifest, source, job.data.date_format if job.data else None
        )
        return experiment, None, settings
    experiment = read_experiment(open_source(settings.source, project), settings)
    if not settings.test:
        return experiment, None, settings
    test_settings = settings
    if isinstance(settings.outcome, Staying) and experiment.followed:
        outcome = settings.outcome.model_copy(update={"horizon": experiment.followed.horizon})
        test_settings = settings.model_copy(update={"outcome": outcome})
    return experiment, read_experiment(open_source(settings.test, project), test_settings), settings


def _targets(
    experiment: Experiment,
    features: Features,
    test: Experiment | None,
    job: PromotionJob,
    value: float,
) -> tuple[Targets | None, list[str]]:
    """Rank customers by their history, or else by features. Also return any warnings."""
    customers = experiment.customers.max() + 1
    if experiment.period is not None and len(experiment.period) >= 1.5 * customers:
        targets = targeting.by_history(experiment, job.promotions, value, job.seed)
        assert targets.summary.diagnosis is not None
        doubt = "The fit of the customers' ROI has not converged, so treat its intervals with care."
        return targets, [] if targets.summary.diagnosis.converged else [doubt]
    if not features.fitted.features:
        return None, [
            "There is no feature, and no history of several periods each, to rank customers by."
        ]
    ranked = targeting.by_features(experiment, features, test, job.promotions, value, job.seed)
    few = (
        f"Ranking customers needs at least {FEWEST_IN_AN_ARM} in the arm and in the control group."
    )
    return ranked, [] if ranked else [few]


def _results(
    experiment: Experiment,
    features: Features,
    targets: Targets | None,
    job: PromotionJob,
    value: float,
    notes: list[str],
) -> PromotionResults:
    settings, arms = job.promotions, experiment.arms
    remarks = [f"Left out {name!r}: {reason}." for name, reason in features.left_out.items()]
    if uneven := [name for name, balance in features.balance.items() if not balance.balanced]:
        remarks.append(
            f"The arms differ in {', '.join(map(repr, uneven))}. Unless the offer changed that, "
            "they were not assigned at random, and the effects may not be the offer's."
        )
    retention = experiment.followed
    return PromotionResults(
        rows=len(experiment.arm),
        customers=experiment.customers.max() + 1,
        outcome=f"the share retained at {retention.horizon:g}"
        if retention
        else str(settings.outcome),
        horizon=retention.horizon if retention else None,
        value=value,
        control=arms[0],
        control_rows=(experiment.arm == 0).sum(),
        arms={
            arms[arm]: read_arm(experiment.against_control(arm), value, settings.wanted_effect)
            for arm in range(1, len(arms))
        },
        balanced=not uneven,
        balance=features.balance,
        features=[feature.name for feature in features.fitted.features],
        left_out=features.left_out,
        targeting=targets.summary if targets else None,
        notes=[*remarks, *notes],
    )
