"""`churncast promotions`: from a config to its files."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.promotions import targeting
from churncast.promotions.campaign import read_campaign
from churncast.promotions.experiment import Experiment, arm_named, read_experiment
from churncast.promotions.features import Features, read_features
from churncast.promotions.model import INDEX, MODEL
from churncast.promotions.results import Findings, read_arm
from churncast.promotions.targeting import FEWEST_IN_AN_ARM, TEST, Targets, splits_of
from churncore import storage
from churncore.config import PromotionJob
from churncore.config_file import Given, loaded
from churncore.console import note
from churncore.drafts import claim, locked, write_whole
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
    experiment, test, value = _read(job)
    if job.promotions.arm is not None:
        arm_named(job.promotions.arm, experiment.arms[1:], "promotions.arm")
    with locked(job.output):
        paths = [
            claim(job.output, name)
            for name in ("promotions.json", "customers.csv", "promotions.html")
        ]
        settings = job.promotions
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
            from trainer.export import save_module

            model = storage.join(job.output, MODEL)
            network = targets.model.network
            save_module(
                network,
                {"serving_default": network.from_features},
                model,
                INDEX,
                as_json(targets.model.response),
            )
        table = (
            targets.customers
            if targets
            else pa.table({settings.id or "id": pa.array([], pa.string())})
        )
        publish_table(paths[1], table.schema, table.to_batches())
        write_whole(paths[0], as_json(findings))
        write_whole(paths[2], page)
    return Measured(findings, paths[1], paths[2], model)


def _read(job: PromotionJob) -> tuple[Experiment, Experiment | None, float]:
    settings, project = job.promotions, job.cloud.project
    if settings.actions:
        manifest = model_at(job.output)[1]
        source = Source.at(
            settings.source, job.data.customers if job.data else None, manifest.table, project
        )
        experiment, worth = read_campaign(settings, manifest, source)
        return experiment, None, settings.value or worth
    experiment = read_experiment(open_source(settings.source, project), settings)
    test = read_experiment(open_source(settings.test, project), settings) if settings.test else None
    return experiment, test, settings.value or 1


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
        return None, ["There is no feature and no history to rank customers by."]
    people = (
        len(np.unique(experiment.customers[experiment.arm == arm]))
        for arm in range(len(experiment.arms))
    )
    if min(people) < FEWEST_IN_AN_ARM:
        return None, [f"Ranking customers needs at least {FEWEST_IN_AN_ARM} in each arm."]
    return targeting.by_features(experiment, features, test, job.promotions, value, job.seed), []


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
