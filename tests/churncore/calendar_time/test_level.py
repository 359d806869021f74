"""The calendar level, on counts and curves whose truth is known. No network is trained."""

import numpy as np
import pyarrow as pa
import pytest

from churncore.calendar_time.counts import PeriodCounts, count_by_period
from churncore.calendar_time.fitting import fit_calendar_level
from churncore.calendar_time.state_space import estimate_level, future_levels
from churncore.outcomes.observations import Observations
from churncore.survival.curves import Curves, RateFactors, Remaining
from tests.businesses import AS_OF, TODAY, business

EDGES = [30.0, 100.0, 400.0, 1095.0]


def outcomes_of(table):
    return {
        "entry": np.zeros(len(table)),
        "duration": (table.end.fillna(TODAY) - table.start).dt.days.to_numpy(float),
        "event": table.end.notna().to_numpy(),
        "censor_time": (TODAY - table.start).dt.days.to_numpy(float),
    }


def counts_of(table, outcomes):
    """Count with the rates that `business` has before its change."""
    rates = np.exp(0.5 * table.x - 0.6 * (table.plan == "pro")).to_numpy() / 600
    curves = Curves.on_grid(EDGES, -np.outer(EDGES, rates))
    rows = Observations(pa.record_batch(outcomes))
    return count_by_period(rows, table.id.to_numpy(), curves, "days")


def test_true_curves_expect_each_periods_leavers_until_the_change():
    table = business(40_000, change=2)
    counts = counts_of(table, outcomes_of(table))
    observed, expected = counts.observed.sum(axis=1), counts.expected.sum(axis=1)
    expected[-6:] *= 2
    assert (np.abs(observed - expected) < 4 * np.sqrt(expected) + 1).all()


def test_overlapping_snapshots_count_each_departure_once():
    table = business(4000, change=2)
    snapshots = table.loc[table.index.repeat(37)]
    snapshots = snapshots.assign(
        start=snapshots.start + 30 * snapshots.groupby("id").cumcount() * np.timedelta64(1, "D")
    )
    snapshots = snapshots[snapshots.start < snapshots.end.fillna(TODAY)]
    level = fit_calendar_level(counts_of(snapshots, outcomes_of(snapshots)), AS_OF)
    assert sum(level.observed) == pytest.approx(table.end.notna().sum())
    # About 900 and 1,300 leavers give the ratio an error of 5%.
    assert level.levels[-2] / level.levels[-12] == pytest.approx(2, rel=0.15)


def test_rows_without_a_censor_time_have_no_place_in_calendar_time():
    table = business(200)
    assert counts_of(table, outcomes_of(table) | {"censor_time": np.full(200, np.nan)}) is None


def test_a_steady_business_is_seldom_taken_to_have_moved():
    tables = (business(2000, seed) for seed in range(30))
    levels = [fit_calendar_level(counts_of(t, outcomes_of(t)), AS_OF) for t in tables]
    assert sum(level.has_moved for level in levels) <= 2


def test_a_forecast_uses_no_later_count():
    observed, expected = np.random.default_rng(0).poisson(100, 36), np.full(36, 100.0)
    doubled = np.where(np.arange(36) < 30, observed, 2 * observed)
    before, after = (estimate_level(each, expected).forecasts for each in (observed, doubled))
    assert after[:30] == pytest.approx(before[:30])
    assert after[-1] == pytest.approx(2 * before[-1], rel=0.1)


def test_a_moment_knows_only_the_periods_that_had_ended():
    table = business(20_000, change=2)
    level = fit_calendar_level(counts_of(table, outcomes_of(table)), AS_OF)
    known = level.known_at(np.array([-50, 0, 151, 180, 5000, np.nan])).at(0)
    forecasts = [forecast[0] for forecast in level.forecasts]
    assert known.tolist() == [forecasts[-1], forecasts[-1], forecasts[-7], forecasts[-7], 1, 1]
    assert known[1] / known[3] == pytest.approx(2, rel=0.1)


def test_an_outage_that_has_passed_is_not_carried_forward():
    truth = np.where(np.arange(36) == 33, 3, 1)
    observed = np.random.default_rng(0).poisson(1000 * truth)
    assert estimate_level(observed, np.full(36, 1000.0)).forecasts[-1] == pytest.approx(1, abs=0.05)


def test_a_level_that_has_always_returned_is_expected_to_return():
    random, logs = np.random.default_rng(0), [0.0]
    for _ in range(118):
        logs.append(0.6 * logs[-1] + random.normal(0, 0.3))
    observed = random.poisson(1000 * np.exp([*logs, 0.6]))
    soon, *_, late = estimate_level(observed, np.full(120, 1000.0)).forecasts[-1]
    assert (soon, late) == pytest.approx((np.exp(0.6 * 0.6), 1), rel=0.1)


def test_the_past_movement_of_a_random_walk_is_measured():
    random = np.random.default_rng(0)
    observed = random.poisson(2000 * np.exp(random.normal(0, 0.2, 60).cumsum()))
    belief = estimate_level(observed, np.full(60, 2000.0)).belief
    _, paths = future_levels(belief, 9, 1000, random)
    assert np.log(paths[:, -1]).std() == pytest.approx(0.2 * 9**0.5, rel=0.3)


def test_each_band_of_the_level_multiplies_the_rate_in_its_own_time():
    curves = Curves.on_grid(EDGES, -np.outer(EDGES, [0.01, 0.01]))
    level = RateFactors([0, 20], np.array([3, 0.5]))
    remaining = Remaining.after(curves, np.array([0.0, 90]), known_ahead=[0.4], level=level)
    assert remaining.log_survival(50) == pytest.approx(-0.01 * (3 * (0.6 * 15 + 5) + 0.5 * 30))
    area = -np.expm1(-0.6) / 0.03 + np.exp(-0.6) * -np.expm1(-0.4) / 0.005
    assert remaining.lifetime(100) == pytest.approx(area)
    assert remaining.kept_through(10).log_survival(40) == pytest.approx(-0.01 * (30 + 15))


def level_of(levels, seed):
    """Fit on 200 expected departures in each month, times the true levels."""
    observed = np.random.default_rng(seed).poisson(200 * levels)[:, None].astype(float)
    counts = PeriodCounts(1.0, observed, np.ones_like(observed), np.ones(len(levels)))
    return fit_calendar_level(counts, AS_OF, year=12)


@pytest.mark.parametrize("seed", range(3))
def test_a_season_is_foreseen_from_any_date(seed):
    def wave(month):
        return 1 + 0.25 * np.cos(2 * np.pi * (month - 1.5) / 12)

    level = level_of(wave(np.arange(-36, 0) + 0.5), seed)
    for later in (0, 6, 12):
        # Three years of 200 a month give the wave a standard error of 0.02.
        assert level.known_at(-later).at(1) == pytest.approx(wave(later + 2), abs=0.07)


@pytest.mark.parametrize("change", [0.5, 1, 2])
def test_a_lasting_change_is_no_season(change):
    levels = np.where(np.arange(36) < 30, 1, change)
    assert sum(level_of(levels, seed).season is not None for seed in range(10)) <= 1


@pytest.mark.parametrize("late", [1, 2])
def test_departures_that_are_not_yet_recorded_are_no_fall_in_churn(late):
    assert not level_of(np.where(np.arange(20) < 20 - late, 1, 0.02), seed=0).has_moved
