import numpy as np
import pandas as pd
import pytest

from churncore.events.event_features import TIME, Snapshots, event_features
from churncore.events.tenure_features import tenure_features
from churncore.outcomes.schema import EventColumns

WINDOWS = [7, 14, 30, 60, 120, 365]
COLUMNS = EventColumns(name="bills", numbers=["sum"], categories={"via": ["card"]}, dates=["paid"])


def random_events(random, count, first=0, last=800):
    time = random.integers(first, last, count).astype(float)
    return pd.DataFrame(
        {
            "customer": random.integers(20, size=count),
            TIME: time,
            "sum": np.where(random.random(count) < 0.2, np.nan, random.lognormal(3, 2, count)),
            "via": random.integers(-1, 1, count),
            "paid": np.where(
                random.random(count) < 0.2, np.nan, time + random.integers(0, 60, count)
            ),
        }
    )


def features_on(day, events, columns=COLUMNS):
    snapshots = Snapshots(np.arange(20), np.full(20, float(day)), np.zeros(20))
    arrays = {name: events[name].to_numpy() for name in events}
    return pd.DataFrame(event_features(arrays, arrays["customer"], snapshots, columns, WINDOWS))


@pytest.mark.parametrize("seed", range(20))
def test_nothing_dated_after_a_snapshot_changes_its_features(seed):
    random = np.random.default_rng(seed)
    events, day = random_events(random, random.integers(1, 600)), random.integers(0, 800)
    known = events[events[TIME] <= day].copy()
    unpaid = ~(known.paid <= day)
    known.loc[unpaid, "paid"] = random.choice([np.nan, day + 1, day + 90], unpaid.sum())
    other_future = random_events(random, random.integers(0, 300), day + 1, 900)
    changed = pd.concat([known, other_future]).sample(frac=1, random_state=seed)
    pd.testing.assert_frame_equal(features_on(day, changed), features_on(day, events), rtol=1e-6)


def test_features_equal_those_that_pandas_gives():
    events = random_events(np.random.default_rng(0), 900)
    events = events.drop_duplicates(["customer", TIME]).sort_values(TIME)
    found, past = features_on(500, events), events[events[TIME] <= 500]

    def last(days, rows=past):
        return rows[rows[TIME] > 500 - days].groupby("customer")

    wanted = {
        "bills: rate over 30": last(30).size().reindex(range(20), fill_value=0),
        "bills with via = card: rate over 365": last(365, past[past.via == 0]).size(),
        "bills: time since the last": 500 - last(999)[TIME].max(),
        "bills: sum, latest": last(999)["sum"].last(),
        "bills: sum, mean over 365": last(365)["sum"].mean(),
        "bills: sum, sum over 60": last(60)["sum"].sum().reindex(range(20), fill_value=0),
        "bills: paid, number awaited": (~(past.paid <= 500)).groupby(past.customer).sum(),
    }
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-5, err_msg=name)


def test_a_table_that_begins_late_makes_nobody_look_idle():
    days = np.arange(400.0, 800)
    events = pd.DataFrame({"customer": np.repeat(range(20), 400), TIME: np.tile(days, 20)})
    late = EventColumns(name="usage", numbers=[], categories={}, dates=[], first_time=400)
    assert features_on(399, events, late).isna().all(axis=None)
    assert (features_on(409, events, late)["usage: rate over 365"] == 365).all()


def test_renewals_follow_the_calendar():
    def day(text):
        return np.array([text], "datetime64[D]").astype(float)

    start, cycles = day("2023-01-31"), {"monthly": 30.4, "yearly": 365.2}
    found = tenure_features(day("2024-02-20"), start, start, cycles, are_dates=True)
    assert found["time to monthly renewal"] == day("2024-02-29") - day("2024-02-20")
    assert found["time to yearly renewal"] == day("2025-01-31") - day("2024-02-20")
