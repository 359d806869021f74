"""`churncast promotions`: from a config to its files."""

from dataclasses import dataclass

import pyarrow as pa

from churncast.promotions import targeting
from churncast.promotions.campaign import read_campaign
from churncast.promotions.experiment import Experiment, arm_named, read_experiment
from churncast.promotions.features import Features, read_features
from churncast.promotions.model import MODEL
from churncast.promotions.results import Findings, read_arm
from churncast.promotions.targeting import FEWEST_IN_AN_ARM, TEST, Targets, splits_of
from churncore import storage
from churncore.config import PromotionJob, Promotions, Staying
from churncore.config_file import Given, loaded
from churncore.console import note
from churncore.drafts import claim, locked, withdraw, write_whole
from churncore.manifest import as_json, model_at
from churncore.tables.sources import open_source
from churncore.tables.writing import publish_table
from serving.inputs import Source


@dataclass(frozen=True)
class Measured:
    """What a job found, and where its files are."""

    findings: Findings
    customers: str
    report: str
    model: str | None


def run(config: PromotionJob | Given) -> Measured:
    """Read an experiment out and rank its customers, from a config file or its contents."""
    job = loaded(PromotionJob, config)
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
        findings = _findings(experiment, features, targets, job, value, notes)
        for text in findings.notes:
            note(text)

        from churncast.report import promotions as report

        page, model = report.page(findings), None
        if targets and targets.model:
            targets.model.save(model := storage.join(job.output, MODEL))
        else:
            withdraw(storage.join(job.output, MODEL))
        table = (
            targets.customers
            if targets
            else pa.table({settings.id or "id": pa.array([], pa.string())})
        )
        publish_table(paths[1], table.schema, table.to_batches())
        write_whole(paths[0], as_json(findings))
        write_whole(paths[2], page)
    return Measured(findings, paths[1], paths[2], model)


def _read(job: PromotionJob) -> tuple[Experiment, Experiment | None, Promotions]:
    """The experiment, any held-out table, and the settings that a campaign's list completes."""
    settings, project = job.promotions, job.cloud.project
    if settings.actions:
        manifest = model_at(job.output)[1]
        source = Source.at(
            settings.source, job.data.customers if job.data else None, manifest.table, project
        )
        experiment, settings = read_campaign(
            settings, manifest, source, job.data.date_format if job.data else None
        )
        return experiment, None, settings
    experiment = read_experiment(open_source(settings.source, project), settings)
    if not settings.test:
        return experiment, None, settings
    alike = settings
    if isinstance(settings.outcome, Staying) and experiment.followed:
        outcome = settings.outcome.model_copy(update={"horizon": experiment.followed.horizon})
        alike = settings.model_copy(update={"outcome": outcome})
    return experiment, read_experiment(open_source(settings.test, project), alike), settings


def _targets(
    experiment: Experiment,
    features: Features,
    test: Experiment | None,
    job: PromotionJob,
    value: float,
) -> tuple[Targets | None, list[str]]:
    if experiment.period is not None and len(experiment.period) >= 1.5 * (
        experiment.customers.max() + 1
    ):
        targets = targeting.by_history(experiment, job.promotions, value, job.seed)
        assert targets.summary.diagnosis is not None
        doubt = "The fit of the customers' ROI has not converged, so treat its intervals with care."
        return targets, [] if targets.summary.diagnosis.converged else [doubt]
    if not features.manifest.table.features:
        return None, [
            "There is no feature, and no history of several periods each, to rank customers by."
        ]
    ranked = targeting.by_features(experiment, features, test, job.promotions, value, job.seed)
    few = (
        f"Ranking customers needs at least {FEWEST_IN_AN_ARM} in the arm and in the control group."
    )
    return ranked, [] if ranked else [few]


def _findings(
    experiment: Experiment,
    features: Features,
    targets: Targets | None,
    job: PromotionJob,
    value: float,
    notes: list[str],
) -> Findings:
    settings, arms = job.promotions, experiment.arms
    remarks = [f"Left out {name!r}: {reason}." for name, reason in features.left_out.items()]
    if uneven := [name for name, one in features.balance.items() if not one.balanced]:
        remarks.append(
            f"The arms differ in {', '.join(map(repr, uneven))}. Unless the offer changed that, "
            "they were not assigned at random, and the effects may not be the offer's."
        )
    seen = experiment.followed
    return Findings(
        rows=len(experiment.arm),
        customers=experiment.customers.max() + 1,
        outcome=f"the share retained at {seen.horizon:g}" if seen else str(settings.outcome),
        horizon=seen.horizon if seen else None,
        value=value,
        control=arms[0],
        control_rows=(experiment.arm == 0).sum(),
        arms={
            arms[arm]: read_arm(experiment.against_control(arm), value, settings.wanted_effect)
            for arm in range(1, len(arms))
        },
        balanced=not uneven,
        balance=features.balance,
        features=[feature.name for feature in features.manifest.table.features],
        left_out=features.left_out,
        targeting=targets.summary if targets else None,
        notes=[*remarks, *notes],
    )
