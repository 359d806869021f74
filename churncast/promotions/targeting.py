"""Whom to treat: only those whose expected gain passes the cost, the best returns first."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.decisions.targeting import choose
from churncast.promotions.by_features import Learner
from churncast.promotions.curves import HeldOut, judge_targeting
from churncast.promotions.experiment import Experiment, arm_named
from churncast.promotions.features import Features, observed
from churncast.promotions.model import Forecast, PromotionModel, forecast_columns
from churncast.promotions.results import Targeting
from churncore.arrays import Bools, Ints, ratio
from churncore.config import Promotions
from churncore.draws import draws
from churncore.errors import ChurncastError
from churncore.request import Request

TRAIN, VALIDATION, TEST = range(3)
FEWEST_IN_AN_ARM = 100
_FEWEST_PERIODS = 4


@dataclass(frozen=True)
class Targets:
    """The rows of `customers.csv`, their sums, and the model that scores others."""

    customers: pa.Table
    summary: Targeting
    model: PromotionModel | None = None


def splits_of(experiment: Experiment, seed: int, has_test: bool) -> Ints:
    """By customer: a fifth for validation and, with no other table for it, a fifth for test."""
    draw = draws(experiment.ids, seed)
    return np.where(draw < 0.2, VALIDATION, np.where((draw >= 0.8) & (not has_test), TEST, TRAIN))


def by_features(
    experiment: Experiment,
    features: Features,
    test: Experiment | None,
    settings: Promotions,
    value: float,
    seed: int,
) -> Targets | None:
    """Rank by features, for one arm, if it and the control arm are large enough."""
    splits = splits_of(experiment, seed, test is not None)
    arm = _arm(experiment.where(splits == TRAIN), settings, value)
    if (
        min(len(np.unique(experiment.customers[experiment.arm == a])) for a in (0, arm))
        < FEWEST_IN_AN_ARM
    ):
        return None
    inside = np.isin(experiment.arm, (0, arm))
    held = inside & (splits == TEST)
    table = features.manifest.table
    table = table.model_copy(
        update={"columns": table.columns.model_copy(update={"id": settings.id})}
    )
    manifest = features.manifest.model_copy(update={"table": table})
    learner = Learner(experiment, features.rows, manifest, value, seed)
    contest, tested = learner.contest(inside & (splits == TRAIN), inside & (splits == VALIDATION))
    # Effects are so noisy that the model which is kept needs every row.
    model = learner.fit(inside)[contest.chosen]
    if test:
        name = experiment.arms[arm]
        rows = test.against_control(arm_named(name, test.arms, "promotions.test: the arm"))
        for feature in manifest.table.features:
            if not rows.features.find(feature.name):
                raise ChurncastError(f"{rows.features.file} lacks the feature {feature.name!r}.")
        theirs = observed([rows.features], manifest, Request(decimal=settings.decimal))[0]
    else:
        rows, theirs = experiment.where(held), features.rows.where(held)
    # A customer's last row stands for them.
    last = len(splits) - 1 - np.unique(experiment.customers[::-1], return_index=True)[1]
    found = model.forecast(features.rows.take(last))
    treat, unseen = _treated(found, settings.budget), (model if test else tested).forecast(theirs)
    budget = settings.budget and settings.budget * len(theirs) / len(last)
    held_out = judge_targeting(rows, unseen.score, _treated(unseen, budget), value)
    columns = {"split": pa.array(["train", "validation", "test"]).take(splits[last])}
    return _targets(
        (settings.id, experiment.ids.take(last)),
        forecast_columns(found) | columns,
        found,
        treat,
        model,
        arm=experiment.arms[arm],
        held_out=held_out,
        contest=contest,
    )


def by_history(experiment: Experiment, settings: Promotions, value: float, seed: int) -> Targets:
    """Rank by each customer's own ROI. The last quarter of the periods tests a fit to the rest."""
    from churncast.promotions.by_history import Returns, customer_returns

    if settings.test:
        raise ChurncastError(
            "A history is tested on its own last periods, so leave out promotions.test."
        )
    arm = _arm(experiment, settings, value)
    experiment = experiment.against_control(arm)
    period, costly = experiment.period, bool(experiment.cost.any())
    assert period is not None
    dose = experiment.cost if costly else (experiment.arm > 0).astype(float)

    def fitted(rows: Bools, **options: bool) -> tuple[Returns, Forecast]:
        people = np.unique(experiment.customers[rows], return_inverse=True)[1]
        found = customer_returns(
            people, period[rows], experiment.outcome[rows], dose[rows], seed, **options
        )
        cost = found.discount * costly
        return found, Forecast(
            found.effect / found.discount, found.effect, cost, value * found.effect - cost
        )

    returns, found = fitted(np.ones(len(period), bool))
    held_out: HeldOut | None = None
    early = period < round(0.75 * (period.max() + 1))
    later = ~early & np.isin(experiment.customers, experiment.customers[early])
    both = all(len(set(np.unique(dose[rows] > 0))) == 2 for rows in (early, later))
    if period.max() + 1 >= _FEWEST_PERIODS and both and experiment.outcome[early].any():
        then = fitted(early, exact=False, checked=False)[1]
        places = np.searchsorted(
            np.unique(experiment.customers[early]), experiment.customers[later]
        )
        treat = _treated(then, settings.budget)[places]
        held_out = judge_targeting(experiment.where(later), then.score[places], treat, value)

    _, first, people = np.unique(experiment.customers, return_index=True, return_inverse=True)
    rois = {"roi": returns.roi, "roi_low": returns.low, "roi_high": returns.high}
    columns = {
        **{name: (value * values).astype(np.float32) for name, values in rois.items()},
        **{name: values for name, values in forecast_columns(found).items() if name != "score"},
        "periods_treated": np.bincount(people, dose > 0).astype(int),
    }
    treat = _treated(found, settings.budget)
    ids, details = (
        (settings.id, experiment.ids.take(first)),
        {"held_out": held_out, "diagnosis": returns.diagnosis},
    )
    return _targets(ids, columns, found, treat, None, arm=experiment.arms[arm], **details)


def _arm(training: Experiment, settings: Promotions, value: float) -> int:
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


def _treated(found: Forecast, budget: float | None) -> Bools:
    places = np.argsort(np.argsort(found.score, kind="stable")) + 1
    treat = np.zeros(len(places), bool)
    treat[choose(places * (found.gain > 0), found.cost, budget)] = True
    return treat


def _targets(
    ids: tuple[str | None, pa.Array],
    columns: Mapping[str, object],
    found: Forecast,
    treat: Bools,
    model: PromotionModel | None,
    **more: object,
) -> Targets:
    order = np.argsort(-np.asarray(columns.get("roi", found.score)), kind="stable")
    columns = {"rank": np.argsort(order) + 1, **columns, "treat": treat}
    table = pa.table({ids[0] if ids[0] and ids[0] not in columns else "id": ids[1], **columns})
    sums = {
        "customers": len(treat),
        "paying": (found.gain > 0).sum(),
        "treated": treat.sum(),
        "cost": found.cost[treat].sum(),
        "expected_gain": found.gain[treat].sum(),
    }
    return Targets(table.take(order), Targeting.model_validate(sums | more), model)
