"""What an export can do to a business whose truth is known, and that each is seen through."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import churncast
from churncore.config import Columns, Settings
from churncore.errors import ChurncastError
from churncore.io.frames import as_part
from churncore.io.tables.join import Lookup
from preprocessor.in_memory import prepare
from tests.businesses import AS_OF, DATES, TODAY, business, recent_logins, shop

LOG = {"transactions": {"time": "date", "amount": "amount", "window": 60}}
SEEDS = range(3)


def summary_of(table, attributes=None, **columns):
    columns = Columns(id="id", **(columns or {"subscriptions": DATES}))
    lookup = None if attributes is None else Lookup([as_part(attributes)], "id")
    part = as_part(table.drop(columns="risk", errors="ignore"))
    return prepare(part, columns, Settings(), lookup)[0]


def days(counts):
    return pd.to_timedelta(counts, "D")


def with_bookings(table, share=0.02, furthest=90):
    booked = table.sample(frac=share, random_state=0).assign(end=pd.NaT, risk=np.nan)
    ahead = np.random.default_rng(0).integers(1, furthest + 1, len(booked))
    return pd.concat([table, booked.assign(id=booked.id + 10**6, start=TODAY + days(ahead))])


def purged(table, kept_days=180, missed=0.0):
    survives = np.random.default_rng(0).random(len(table)) < missed
    return table[~(table.end < TODAY - days(kept_days)) | survives]


def more_yearly_plans_of_late(table, random):
    share = np.clip(1 - (TODAY - table.start).dt.days / 900, 0.05, 0.9)
    table["yearly"] = random.random(len(table)) < share
    return -1.5 * table.yearly


def by_area(count):
    def effect(table, random):
        area = random.integers(count, size=len(table))
        table["area"] = random.choice(np.arange(10_000, 99_999), count, replace=False)[area]
        return random.normal(0, 0.8, count)[area]

    return effect


@pytest.mark.parametrize(
    "export",
    [
        lambda seed: (table := business(seed=seed)).assign(logins=recent_logins(table, seed, 2)),
        lambda seed: with_bookings(business(seed=seed)),
        lambda seed: purged(business(seed=seed, days=540)),
    ],
    ids=["logins at export", "starts booked ahead", "old leavers purged"],
)
def test_expected_leavers_are_within_a_tenth_of_the_truth(export):
    # Each table has 900 events or more, so the mean of three has an error of under 2%.
    ratios = []
    for table in map(export, SEEDS):
        known = table.drop(columns="risk")
        model = churncast.fit(known, id="id", horizons=[90], model={"members": 4}, **DATES)
        ratios.append(model.predict(known).churn_90.sum() / table.risk.sum())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("usual", "change"), [(2, 1), (0.7, 1), (1.5, 2)])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_feature_from_the_day_of_the_export_is_left_out(seed, usual, change):
    table = business(seed=seed, change=change)
    summary = summary_of(table.assign(logins=recent_logins(table, seed, usual)))
    assert summary.features == ["plan", "x"]
    assert "recorded at the time of the export" in summary.left_out["logins"]


def test_several_such_features_are_all_left_out():
    table = business()
    leaks = {f"n{n}": recent_logins(table, n, usual) for n, usual in enumerate((0.5, 0.6, 2))}
    assert summary_of(table.assign(**leaks)).features == ["plan", "x"]


def test_having_upgraded_since_the_start_is_left_out():
    table = business(8000)
    stay = (table.end.fillna(TODAY) - table.start).dt.days
    upgraded = np.random.default_rng(0).exponential(400, len(table)) < stay
    assert summary_of(table.assign(upgraded=upgraded)).features == ["plan", "x"]


def test_a_gross_one_is_found_without_dates():
    table = business()
    table = table.assign(
        logins=recent_logins(table, usual=2),
        stay=(table.end.fillna(TODAY) - table.start).dt.days,
        left=table.end.notna(),
    )
    summary = summary_of(table, durations={"duration": "stay", "event": "left"})
    assert summary.features == ["plan", "x"]


def test_one_among_a_logs_attributes_is_left_out():
    log, last = shop(1500)
    random = np.random.default_rng(0)
    logins = random.poisson(2 * np.clip(1 - last / 30, 0.1, 1))
    attributes = {"id": np.arange(1500) + 1, "logins": logins, "seats": random.poisson(2, 1500)}
    features = summary_of(log, pd.DataFrame(attributes), **LOG).features
    assert ("logins" in features, "seats" in features) == (False, True)


@pytest.mark.parametrize("change", [0.5, 1, 2])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_changing_mix_of_plans_and_a_change_in_churn_are_no_leak(seed, change):
    summary = summary_of(business(6000, seed, effect=more_yearly_plans_of_late, change=change))
    assert (summary.features, summary.observed_from) == (["plan", "x", "yearly"], None)


@pytest.mark.parametrize("furthest", [14, 90, 365])
def test_starts_that_are_booked_ahead_do_not_move_as_of(furthest):
    summary = summary_of(with_bookings(business(), furthest=furthest))
    assert summary.as_of == AS_OF
    assert summary.dropped == {"start after as_of": 80}


def test_ends_that_are_scheduled_do_not_move_as_of():
    table = business()
    left = table.end.count()
    table.loc[table.index[table.end.isna()][:40], "end"] = TODAY + days(
        np.arange(40) ** 2 // 60 + 1
    )
    summary = summary_of(table)
    assert (summary.as_of, summary.events) == (AS_OF, left)


def with_notice(table, notice, seed=0):
    """The export as it stood 100 days before, when each leaver's end was known `notice` ahead."""
    day = TODAY - days(100)
    table = table[table.start <= day].drop(columns="risk")
    known = table.end - days(notice(np.random.default_rng(seed), len(table))) <= day
    leavers = table.end.between(day + days(1), day + days(90)).sum()
    return table.assign(end=table.end.where(known)), day.date(), leavers


@pytest.mark.parametrize(
    "notice", [lambda _, rows: np.full(rows, 30), lambda random, rows: random.integers(0, 60, rows)]
)
def test_scheduled_ends_are_not_counted_twice_in_the_total(notice):
    # About 1,200 leave, so chance moves the ratio by 3%. Counting twice would add a third.
    table, day, leavers = with_notice(business(20_000), notice)
    model = churncast.fit(table, id="id", as_of=day, horizons=[90], model={"members": 1}, **DATES)
    assert model.predict(table, as_of=day).churn_90.sum() == pytest.approx(leavers, rel=0.1)


@pytest.mark.parametrize("length", [14, 28])
def test_a_pause_in_sales_does_not_turn_leavers_into_scheduled_ends(length):
    table = business(20_000)
    table = table[table.start <= TODAY - days(length)]
    summary = summary_of(table)
    assert (summary.as_of, summary.events) == (AS_OF, table.end.count())


def test_a_business_that_has_stopped_selling_keeps_its_latest_date():
    table = business(8000).query("start < '2025-07-01'")
    flagged = DATES | {"active": "active"}
    summary = summary_of(table.assign(active=table.end.isna()), subscriptions=flagged)
    assert summary.as_of == table.end.max().date()


@pytest.mark.parametrize("ahead", [[4], [36], [3, 9, 20, 20, 28]])
def test_a_logs_future_rows_change_nothing(ahead):
    log = shop()[0]
    future = log[: len(ahead)].assign(date=TODAY + days(ahead))
    clean, found = (summary_of(table, **LOG) for table in (log, pd.concat([log, future])))
    assert (found.as_of, found.log, found.splits) == (AS_OF, clean.log, clean.splits)


def test_a_log_that_only_thins_out_is_asked_for_its_date():
    log = shop()[0]
    future = log[:100].assign(date=TODAY + days(np.arange(100) % 60 + 1))
    with pytest.raises(ChurncastError, match=r"thin out after 2025-12-31.*\nSet data.+as_of"):
        summary_of(pd.concat([log, future]), **LOG)


@pytest.mark.parametrize(
    ("rows", "span", "kept", "missed"),
    [(3000, 540, 180, 0), (3000, 300, 120, 0), (600, 400, 90, 0), (5000, 900, 200, 0.03)],
)
def test_missing_early_leavers_are_found_by_the_evidence(rows, span, kept, missed):
    found = summary_of(purged(business(rows, days=span), kept, missed)).observed_from
    assert abs(found - (AS_OF - timedelta(kept))) <= timedelta(7)


def test_ends_that_fall_on_the_last_of_the_month_are_not_taken_for_a_purge():
    table = business(20_000, days=240)
    assert summary_of(table.assign(end=table.end + pd.offsets.MonthEnd(0))).observed_from is None


def test_postcodes_rank_customers_as_their_true_risk_does():
    table = business(6000, effect=by_area(60))
    known = table.drop(columns="risk")
    model = churncast.fit(known, id="id", horizons=[90], model={"members": 4}, **DATES)
    assert model.predict(known).churn_90.corr(table.risk) > 0.85


def test_a_quantity_stays_one_and_a_postcode_is_known_by_its_name():
    def wavy(table, random):
        table["age"] = random.integers(18, 80, len(table))
        table["ZipCode"] = random.integers(10_000, 10_050, len(table))
        return np.sin(table.age / 5)

    kinds = {f.name: f.kind for f in summary_of(business(20_000, effect=wavy)).table.features}
    assert (kinds["age"], kinds["ZipCode"]) == ("number", "category")


@pytest.mark.parametrize(
    "name", ["censored", "is_active", "Retained", "rightCensored", "still_here"]
)
def test_a_flag_for_staying_is_not_taken_for_leaving(name):
    table = pd.DataFrame({"id": range(90), "t": range(90), name: [True, True, False] * 30})
    durations = {"duration": "t", "event": name}
    with pytest.raises(ChurncastError, match="swap leavers and active"):
        summary_of(table, durations=durations)
    assert summary_of(table, durations=durations, left_values=[0]).events == 30


@pytest.mark.parametrize("copies", [1, 2, 3])
@pytest.mark.parametrize("overlap", [30, 600])
def test_overlapping_exports_of_a_log_count_once(copies, overlap):
    log = shop()[0]
    log = pd.concat([log, log.sample(frac=0.03, random_state=0)])  # real second purchases
    again = log[log.date > TODAY - days(overlap)]
    clean, found = (
        summary_of(table, **LOG) for table in (log, pd.concat([log, *[again] * copies]))
    )
    assert clean.log["transactions"] == len(log)
    # The day before the overlap may have been cut in two, so its true repeats are lost.
    assert len(log) - 2 <= found.log["transactions"] <= len(log)


@pytest.mark.parametrize(
    ("name", "data", "active", "risk"),
    [
        ("logins_at_export", {}, 1231, 0.152),
        ("old_leavers_purged", {}, 1282, 0.276),
        ("cut_off_earlier", {"as_of": "2024-12-31"}, 1412, 0.131),
    ],
)
def test_exports_with_known_answers(exports, name, data, active, risk):
    table = pd.read_csv(exports / f"{name}.csv.gz")
    dates = {"start": "start_date", "end": "end_date"}
    model = churncast.fit(table, id="customer_id", horizons=[90], **dates, **data)
    found = model.predict(table, **data).churn_90
    assert (found.count(), found.mean()) == (active, pytest.approx(risk, rel=0.1))
