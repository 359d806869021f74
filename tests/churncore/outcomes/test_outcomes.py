from datetime import date, timedelta

import pytest

from churncore.errors import ChurncastError

DATES = {"start": "start", "end": "end"}
FLAGGED = DATES | {"active": "active"}
TIMES = {"duration": "tenure", "event": "left"}
GOOD = "start,end,active\n2024-01-01,2024-01-31,no\n2024-03-01,,yes\n"


def test_durations_run_to_the_end_or_to_the_latest_date(read):
    summary, rows = read(GOOD + "2024-02-01,2024-02-01,no\n", subscriptions=FLAGGED)
    assert summary.as_of == date(2024, 3, 1)
    assert rows["duration"] == [30, 0, 0]
    assert rows["event"] == [True, False, True]
    assert rows["censor_time"] == [60, 0, 29]


def test_what_comes_after_as_of_has_not_happened(read):
    text = GOOD + "2024-01-01,2024-02-20,no\n"
    summary, rows = read(text, subscriptions=FLAGGED | {"as_of": "2024-02-10"})
    assert (rows["duration"], rows["event"]) == ([30, 40], [True, False])
    assert summary.dropped == {"start after as_of": 1}


def test_a_scheduled_end_does_not_move_as_of(read):
    summary, rows = read(GOOD + "2024-01-01,2024-12-31,yes\n", subscriptions=FLAGGED)
    assert summary.as_of == date(2024, 3, 1)
    assert (rows["duration"][-1], rows["event"][-1]) == (60, False)


def test_late_ends_without_a_flag_could_be_either(read):
    with pytest.raises(ChurncastError, match=r"2024-03-01 but the latest end is 2024-12-31"):
        read(GOOD + "2024-01-01,2024-12-31,yes\n", subscriptions=DATES)


def test_one_mistyped_year_does_not_lengthen_everyones_stay(read):
    with pytest.raises(ChurncastError, match="2042-01-01, is far past the others"):
        read(GOOD + "2042-01-01,,yes\n", subscriptions=FLAGGED)


def test_entry_is_observed_from_less_the_start(read):
    text = GOOD + "2024-01-01,2024-01-05,no\n2024-01-01,2024-01-11,no\n"
    summary, rows = read(text, subscriptions=FLAGGED | {"observed_from": "2024-01-11"})
    assert (rows["entry"], rows["duration"]) == ([10, 0, 9.5], [30, 0, 10])
    assert summary.dropped == {"never observed": 1}


def test_each_snapshot_enters_on_its_own_date(read):
    text = "id,start,end,seen\n" + "".join(
        f"a,2024-01-01,2024-01-31,2024-01-{d}\n" for d in (11, 21, 31)
    )
    _, rows = read(text, id="id", subscriptions=DATES | {"observed_from": "seen"})
    assert rows["entry"] == [10, 20]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("2024-02-01,2024-01-01,no", "end before start"),
        (",2024-01-01,no", "missing start"),
        ("2024-02-01,2024-02-05,yes", "active flag contradicts end"),
        ("2024-02-01,,no", "active flag contradicts end"),
        ("2024-02-30,,yes", "unreadable date in 'start'"),
        ("2024-02-01,,maybe", "unreadable flag in 'active'"),
    ],
)
def test_a_bad_subscription_is_counted_or_stops_the_job(read, row, reason):
    summary, _ = read(GOOD + row, subscriptions=FLAGGED, max_bad_share=0.5)
    assert (summary.rows_read, summary.rows, summary.dropped) == (3, 2, {reason: 1})
    with pytest.raises(ChurncastError, match=rf"1 of 3 rows are bad.*\n{reason}.*line 4"):
        read(GOOD + row, subscriptions=FLAGGED)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("-1,0,0", "negative duration"),
        (",1,0", "missing duration"),
        ("long,1,0", "unreadable number in 'tenure'"),
        ("3,,0", "missing event"),
        ("3,2,0", "unreadable flag in 'left'"),
        ("3,1,4", "entry after duration"),
        ("3,1,3", "never observed"),
    ],
)
def test_a_bad_duration_is_counted(read, row, reason):
    text = "tenure,left,entry\n" + "0,1,0\n5,0,2\n" * 50 + row
    summary, _ = read(text, durations=TIMES | {"entry": "entry"})
    assert (summary.rows, summary.dropped) == (100, {reason: 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tenure,left\n", "no rows"),
        ("tenure,left", "no rows"),
        ("tenure,left\n3,0\n4,0\n", "no events"),
        ("tenure,left\n3,Churned\n4,Stayed\n", "'left' is 'Churned'.*data.left_values"),
        ("tenures,left\n3,1\n", "no column 'tenure'. Did you mean 'tenures'"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused(read, text, message):
    with pytest.raises(ChurncastError, match=message):
        read(text, durations=TIMES)


@pytest.mark.parametrize("stray", ["2025-05-10", "2024-09-01"])
def test_a_start_a_few_months_past_a_dense_table_is_not_taken_for_as_of(read, stray):
    days = [date(2024, 6, 30) - timedelta(step % 300) for step in range(900)]
    text = "start,end\n" + "".join(f"{day},{day if day.day < 9 else ''}\n" for day in days)
    assert read(text, subscriptions=DATES)[0].as_of == date(2024, 6, 30)
    with pytest.raises(
        ChurncastError, match=f"{stray}, is far past the others, which end at 2024-06-30"
    ):
        read(f"{text}{stray},\n", subscriptions=DATES)


def test_active_customers_who_carry_the_day_of_the_export_are_not_taken_for_leavers(read):
    text = "start,end,active\n" + "2024-01-01,2024-02-01,no\n2024-03-01,2024-03-09,yes\n" * 20
    with pytest.raises(ChurncastError, match="20 end on 2024-03-09"):
        read(text, subscriptions=DATES)
    assert read(text, subscriptions=FLAGGED | {"as_of": "2024-03-09"})[0].events == 20
