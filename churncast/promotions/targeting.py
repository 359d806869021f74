"""Choosing whom to give an offer: customers with a positive expected gain, best returns first."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.decisions.targeting import choose
from churncast.promotions.experiment.features import Features
from churncast.promotions.experiment.table import Experiment, arm_named
from churncast.promotions.results import Targeting
from churncast.promotions.uplift.curves import HeldOut, judge_targeting
from churncast.promotions.uplift.learners import Learner
from churncast.promotions.uplift.model import PromotionModel, UpliftForecast, forecast_columns
from churncore.arrays import Bools, Ints, ratio
from churncore.config import Promotions
from churncore.errors import ChurncastError
from churncore.splits.id_hashing import hash_ids
from churncore.splits.policy import TEST, TRAIN, VALIDATION
from serving.inputs.feature_rows import read_feature_rows

FEWEST_IN_AN_ARM = 100
_FEWEST_PERIODS = 4


@dataclass(frozen=True)
class Targets:
    """The rows of `customers.csv`, their summary, and any model that can score new customers."""

    customers: pa.Table
    summary: Targeting
    model: PromotionModel | None = None


def splits_of(experiment: Experiment, seed: int, has_test: bool) -> Ints:
    """Assign each row to `TRAIN`, `VALIDATION` or `TEST` by a hash of its customer's id.

    A fifth of the customers go to validation. Another fifth go to test, unless there is a separate
    test table (`has_test`).
    """
    draw = hash_ids(experiment.ids, seed)
    return np.where(draw < 0.2, VALIDATION, np.where((draw >= 0.8) & (not has_test), TEST, TRAIN))


def by_features(
    experiment: Experiment,
    features: Features,
    test: Experiment | None,
    settings: Promotions,
    value: float,
    seed: int,
) -> Targets | None:
    """Rank customers with an uplift model on their features, for one treated arm.

    The arm is `settings.arm`, or else the one with the best mean net value on the training rows.

    Args:
        experiment: The whole experiment.
        features: The features of its rows.
        test: A separate experiment to evaluate on, or None to hold out a fifth of the customers.
        settings: The config's `promotions` section.
        value: What one unit of the outcome is worth.
        seed: The seed of the split and the training.

    Returns:
        The ranked customers and the model, or None if the arm or the control arm has fewer than
        `FEWEST_IN_AN_ARM` customers.
    """
    splits = splits_of(experiment, seed, test is not None)
    arm = _arm(experiment.where(splits == TRAIN), settings, value)
    sizes = [len(np.unique(experiment.customers[experiment.arm == side])) for side in (0, arm)]
    if min(sizes) < FEWEST_IN_AN_ARM:
        return None
    inside = np.isin(experiment.arm, (0, arm))
    held = inside & (splits == TEST)
    learner = Learner(experiment, features.rows, features.fitted, settings.id, value, seed)
    contest, tested = learner.contest(inside & (splits == TRAIN), inside & (splits == VALIDATION))
    # Effects are so noisy that the saved model is fitted again on every row.
    model = learner.fit(inside)[contest.chosen]
    if test:
        name = experiment.arms[arm]
        rows = test.against_control(arm_named(name, test.arms, "promotions.test: the arm"))
        for feature in features.fitted.features:
            if not rows.features.find(feature.name):
                raise ChurncastError(f"{rows.features.file} lacks the feature {feature.name!r}.")
        test_features = read_feature_rows([rows.features], features.fitted, None, settings.decimal)[
            0
        ]
    else:
        rows, test_features = experiment.where(held), features.rows.where(held)
    # A customer's last row stands for them.
    last = len(splits) - 1 - np.unique(experiment.customers[::-1], return_index=True)[1]
    forecast = model.forecast(features.rows.take(last))
    treat, test_forecast = (
        _treated(forecast, settings.budget),
        (model if test else tested).forecast(test_features),
    )
    budget = settings.budget and settings.budget * len(test_features) / len(last)
    held_out = judge_targeting(rows, test_forecast.score, _treated(test_forecast, budget), value)
    columns = {"split": pa.array(["train", "validation", "test"]).take(splits[last])}
    return _targets(
        (settings.id, experiment.ids.take(last)),
        forecast_columns(forecast) | columns,
        forecast,
        treat,
        model,
        arm=experiment.arms[arm],
        held_out=held_out,
        contest=contest,
    )


def by_history(experiment: Experiment, settings: Promotions, value: float, seed: int) -> Targets:
    """Rank customers by their own ROI, from a Bayesian model of their spend over several periods.

    With four periods or more, a second fit to the first three quarters is evaluated on the rest.

    Args:
        experiment: The whole experiment, which must have periods.
        settings: The config's `promotions` section.
        value: What one unit of the outcome is worth.
        seed: The seed of the fit.
    """
    from churncast.promotions.bayesian.returns import Returns, customer_returns

    if settings.test:
        raise ChurncastError(
            "A history is tested on its own last periods, so leave out promotions.test."
        )
    arm = _arm(experiment, settings, value)
    experiment = experiment.against_control(arm)
    period, costly = experiment.period, bool(experiment.cost.any())
    assert period is not None
    dose = experiment.cost if costly else (experiment.arm > 0).astype(float)

    def fitted(rows: Bools, **options: bool) -> tuple[Returns, UpliftForecast]:
        people = np.unique(experiment.customers[rows], return_inverse=True)[1]
        estimates = customer_returns(
            people, period[rows], experiment.outcome[rows], dose[rows], seed, **options
        )
        cost = estimates.discount * costly
        return estimates, UpliftForecast(
            estimates.effect / estimates.discount,
            estimates.effect,
            cost,
            value * estimates.effect - cost,
        )

    returns, forecast = fitted(np.ones(len(period), bool))
    held_out: HeldOut | None = None
    early = period < round(0.75 * (period.max() + 1))
    later = ~early & np.isin(experiment.customers, experiment.customers[early])
    both = all(len(set(np.unique(dose[rows] > 0))) == 2 for rows in (early, later))
    if period.max() + 1 >= _FEWEST_PERIODS and both and experiment.outcome[early].any():
        early_forecast = fitted(early, exact=False, checked=False)[1]
        places = np.searchsorted(
            np.unique(experiment.customers[early]), experiment.customers[later]
        )
        treat = _treated(early_forecast, settings.budget)[places]
        held_out = judge_targeting(
            experiment.where(later), early_forecast.score[places], treat, value
        )

    _, first, people = np.unique(experiment.customers, return_index=True, return_inverse=True)
    rois = {"roi": returns.roi, "roi_low": returns.low, "roi_high": returns.high}
    columns = {
        **{name: (value * values).astype(np.float32) for name, values in rois.items()},
        **{name: values for name, values in forecast_columns(forecast).items() if name != "score"},
        "periods_treated": np.bincount(people, dose > 0).astype(int),
    }
    treat = _treated(forecast, settings.budget)
    ids = settings.id, experiment.ids.take(first)
    details = {"held_out": held_out, "diagnosis": returns.diagnosis}
    return _targets(ids, columns, forecast, treat, None, arm=experiment.arms[arm], **details)


def _arm(training: Experiment, settings: Promotions, value: float) -> int:
    """The number of the arm to target: the config's, or the one with the best mean net value."""
    if settings.arm is not None:
        return 1 + arm_named(settings.arm, training.arms[1:], "promotions.arm")
    sizes = np.bincount(training.arm, minlength=len(training.arms))
    gains = ratio(
        np.bincount(training.arm, value * training.outcome - training.cost, len(sizes)), sizes
    )
    # A small arm's mean is mostly luck, so it wins only if no arm is large.
    return max(
        range(1, len(sizes)),
        key=lambda arm: (sizes[arm] >= FEWEST_IN_AN_ARM / 2, np.nan_to_num(gains[arm])),
    )


def _treated(forecast: UpliftForecast, budget: float | None) -> Bools:
    """Whom to treat: those with a positive gain, the highest scores first, within the budget."""
    places = np.argsort(np.argsort(forecast.score, kind="stable")) + 1
    treat = np.zeros(len(places), bool)
    treat[choose(places * (forecast.gain > 0), forecast.cost, budget)] = True
    return treat


def _targets(
    ids: tuple[str | None, pa.Array],
    columns: Mapping[str, object],
    forecast: UpliftForecast,
    treat: Bools,
    model: PromotionModel | None,
    **details: object,
) -> Targets:
    order = np.argsort(-np.asarray(columns.get("roi", forecast.score)), kind="stable")
    columns = {"rank": np.argsort(order) + 1, **columns, "treat": treat}
    table = pa.table({ids[0] if ids[0] and ids[0] not in columns else "id": ids[1], **columns})
    sums = {
        "customers": len(treat),
        "paying": (forecast.gain > 0).sum(),
        "treated": treat.sum(),
        "cost": forecast.cost[treat].sum(),
        "expected_gain": forecast.gain[treat].sum(),
    }
    return Targets(table.take(order), Targeting.model_validate(sums | details), model)
