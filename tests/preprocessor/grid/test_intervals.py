from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from churncore.outcomes.observations import Observations
from preprocessor.grid.intervals import default_buckets

TIMES = {"duration": "tenure", "event": "left"}
DATES = {"start": "start", "end": "end", "as_of": "2024-12-31"}


def durations(stay, seen):
    return pd.DataFrame({"tenure": np.minimum(stay, seen), "left": stay <= seen}).to_csv(
        index=False
    )


def subscriptions(starts, ends):
    ends = pd.Series(ends).where(ends <= "2024-12-31")
    return pd.DataFrame({"start": starts, "end": ends})


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def starts(random):
    return pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 2190, 8000), "D")


def test_smooth_data_gets_about_the_number_asked_for_with_the_horizons_among_them(read, random):
    text = durations(random.exponential(300, 5000).round(), random.integers(0, 1000, 5000))
    summary, _ = read(text, durations=TIMES | {"unit": "days"})
    assert summary.manifest().horizons == [30, 90, 180, 365]
    assert {30, 90, 180, 365} <= set(summary.intervals)
    assert 22 <= len(summary.intervals) <= 34


def test_each_calendar_renewal_gets_a_narrow_interval(read, random, starts):
    years = random.geometric(0.5, len(starts))
    ends = pd.DatetimeIndex(
        [s + pd.DateOffset(years=int(n)) for s, n in zip(starts, years, strict=True)]
    )
    summary, _ = read(subscriptions(starts, ends).to_csv(index=False), subscriptions=DATES)
    assert {(364, 365), (365, 366), (729, 731), (1094, 1096), (1460, 1461)} <= set(
        pairwise(summary.intervals)
    )
    assert summary.observed_from is None


def test_a_spike_in_fractional_durations_gets_a_narrow_interval(read, random):
    stay = np.where(random.random(4000) < 0.1, 4.0, random.exponential(9, 4000).round(2))
    edges = read(durations(stay, 20), durations=TIMES)[0].intervals
    assert edges[edges.index(4.0) - 1] == pytest.approx(3.99)


@pytest.mark.parametrize("rows", ["0,1\n0,0", "5,1\n5,1\n5,1", "0.001,1\n1e9,0"])
def test_any_durations_give_a_grid(read, rows):
    edges = read(f"tenure,left\n{rows}", durations=TIMES)[0].intervals
    assert (np.diff(np.float32([0, *edges])) > 0).all()


def test_an_export_without_its_early_leavers_finds_observed_from(read, random, starts):
    ends = starts + pd.to_timedelta(random.exponential(900, len(starts)).round(), "D")
    table = subscriptions(starts, ends)
    assert read(table.to_csv(index=False), subscriptions=DATES)[0].observed_from is None
    summary, _ = read(table[~(table.end < "2023-01-01")].to_csv(index=False), subscriptions=DATES)
    assert summary.observed_from == date(2023, 1, 1)
    assert "observed_from is set to 2023-01-01" in summary.notes[0]


def test_a_long_lock_in_is_not_taken_for_missing_leavers(read, random, starts):
    ends = starts + pd.to_timedelta(730 + random.exponential(200, len(starts)).round(), "D")
    summary, _ = read(subscriptions(starts, ends).to_csv(index=False), subscriptions=DATES)
    assert summary.observed_from is None


def test_a_stray_early_end_does_not_hide_the_missing_leavers(read, random, starts):
    table = subscriptions(
        starts, starts + pd.to_timedelta(random.exponential(900, 8000).round(), "D")
    )
    text = table[~(table.end < "2023-01-01")].to_csv(index=False) + "2019-02-01,2019-06-01\n"
    summary, _ = read(text, subscriptions=DATES)
    assert (summary.observed_from, summary.dropped) == (date(2023, 1, 1), {"never observed": 1})


@pytest.mark.parametrize("typical_days", [20, 150, 900])
def test_default_buckets_tell_customers_apart(typical_days):
    random = np.random.default_rng(0)
    medians = typical_days * random.lognormal(0, 0.7, 5000)
    stay, seen = np.ceil(random.exponential(medians / np.log(2))), random.integers(1, 1100, 5000)
    outcomes = {"entry": np.zeros(5000), "duration": np.minimum(stay, seen), "event": stay <= seen}
    edges = default_buckets(Observations(pa.record_batch(outcomes)), "days")
    assert np.bincount(np.searchsorted(edges, medians)).max() < 0.45 * len(medians)
