"""Tables with few events, simulated with a constant and known hazard rate for each customer."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import churncast
from churncore.survival import kaplan_meier, recalibration

FOLLOWED = 720
ERRORS = 3  # Each margin is this many standard errors.


def customers(rows, share_leaving, seed, effect=0.5):
    """One real feature, five useless ones and a useless category with many values."""
    random = np.random.default_rng(seed)
    numbers = {f"x{index}": random.normal(size=rows) for index in range(6)}
    rate = np.exp(effect * numbers["x0"] - effect**2 / 2) * share_leaving / (FOLLOWED / 2)
    stay, seen = random.exponential(1 / rate), random.uniform(1, FOLLOWED, rows)
    outcome = {"tenure": np.minimum(stay, seen).round(2), "left": stay <= seen}
    table = pd.DataFrame({"id": [f"{seed}-{row}" for row in range(rows)], **outcome, **numbers})
    return table.assign(city=[f"c{number}" for number in random.integers(80, size=rows)]), rate


def fitted(table, **options):
    return churncast.fit(table, id="id", duration="tenure", event="left", **options)


def expected_over_true(model, table, rate):
    active = ~table.left.to_numpy()
    expected = model.predict(table[active], horizons=[90]).churn_90.sum()
    return expected / -np.expm1(-90 * rate[active]).sum()


def luck(table, rate):
    """The events that happened over those that were due, which no estimate can undo."""
    return table.left.sum() / (rate @ table.tenure)


@pytest.fixture(scope="module")
def rare():
    """Models of about 30 events in 6,000 rows, each with its table and the true rates."""
    tables = [customers(6000, 0.005, seed) for seed in range(5)]
    return [(fitted(table), table, rate) for table, rate in tables]


def test_with_30_events_the_expected_leavers_are_right(rare):
    fresh = customers(6000, 0.005, 100)
    ratios = [
        np.array([expected_over_true(model, *some) for some in ((table, rate), fresh)])
        / luck(table, rate)
        for model, table, rate in rare
    ]
    # What is left is the error of the trend over tenure. Its power has a standard error of
    # 1 / sqrt(events), and the next 90 days lie 0.6 above the past ones in log tenure.
    error = 0.6 / np.sqrt(sum(table.left.sum() for _, table, _ in rare))
    assert np.mean(ratios, axis=0) == pytest.approx([1, 1], abs=ERRORS * error)


def test_with_30_events_new_customers_expect_as_many_as_were_seen(rare):
    fresh = customers(6000, 0.005, 100)[0]
    times = (np.arange(36) + 0.5) * FOLLOWED / 36
    ratios = [
        (1 - model.survival(fresh, times)).mean() / table.left.mean() for model, table, _ in rare
    ]
    # Only the draw of features and of follow-up differs, each with a relative spread under 1.
    assert np.mean(ratios) == pytest.approx(1, abs=ERRORS * np.sqrt(2 / len(fresh)))


def test_with_30_events_a_constant_hazard_does_not_jump_between_tenures(rare):
    edges = np.arange(60, FOLLOWED - 59, 30)
    spreads = [
        np.log(-np.diff(model.survival(table[:500], edges).mean(axis=0))).std()
        for model, table, _ in rare
    ]
    # A trend with a power of one standard error would spread the log rates this far.
    error = np.log(edges).std() / np.sqrt(30)
    assert np.mean(spreads) < ERRORS * error


def test_with_100_events_those_trained_on_score_as_new_customers_do():
    rows, seeds = 400, range(4)
    fresh = customers(8000, 0.3, 100, effect=0)[0]
    ratios = []
    for seed in seeds:
        table = customers(rows, 0.3, seed, effect=0)[0]
        model = fitted(table)
        # The same tenures on both sides leave only the features to differ.
        own = table[~table.left]
        new = fresh.assign(tenure=np.resize(own.tenure, len(fresh)), left=False)
        risks = [model.predict(some, horizons=[90]).churn_90 for some in (own, new)]
        ratios.append(risks[0].mean() / risks[1].mean())
    # Fitting one parameter takes 1 / rows off a stayer's log hazard. Allow for ten of them.
    assert np.mean(ratios) == pytest.approx(1, abs=10 / rows)


def test_a_prediction_does_not_depend_on_the_id(rare):
    model, table, _ = rare[0]
    risks = [
        model.predict(some, horizons=[90]).churn_90
        for some in (table, table.assign(id="new " + table.id))
    ]
    pd.testing.assert_series_equal(*risks)


def test_smoothing_keeps_a_renewal_that_has_only_20_events():
    intervals = [90, 180, 270, 364, 365, 450, 540]
    failed, survived = np.array([1, 2, 1, 1, 20, 1, 1]), np.full(7, 1000)
    hazards = kaplan_meier.smoothed_hazards(np.append(survived, failed), intervals)
    assert hazards[4] == pytest.approx(20 / 1020, rel=1 / np.sqrt(20))


@pytest.mark.parametrize("sample", [20_000, 5000])
def test_the_level_shift_undoes_a_known_error_in_the_odds(sample):
    random = np.random.default_rng(0)
    logits = random.normal(logit(0.02), 0.5, (20_000, 1))
    left = random.random(len(logits)) < expit(logits[:, 0])
    low = logits[:sample] - 0.5
    unseen = recalibration.OutOfFold(low, expit(low), np.ones_like(low), ~left[:sample])
    shift = recalibration.level_shift(unseen, left.sum(), len(left))
    assert shift == pytest.approx(0.5, abs=ERRORS / np.sqrt(left.sum()))
