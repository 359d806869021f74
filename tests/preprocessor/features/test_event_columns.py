import numpy as np
import pandas as pd
import pytest

from churncore.config import Columns
from churncore.io.frames import as_part
from preprocessor.features.event_columns import choose_event_columns

DAYS = pd.Series(range(100, 400))
DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D")


@pytest.mark.parametrize(
    ("times", "paid"),
    [
        (DATES.dt.strftime("%m/%d/%Y"), 45292 + DAYS + 3),
        (DATES, 1_704_067_200 + 86_400 * (DAYS + 3)),
        (DAYS, DAYS + 3),
    ],
    ids=["serial", "unix", "since the start"],
)
def test_a_second_date_that_is_written_as_a_number_is_no_value(times, paid):
    table = pd.DataFrame({"id": 1, "t": times, "paid_at": paid.where(DAYS % 9 > 0)})
    table["handling_time"] = DAYS % 50 + 0.5
    columns = Columns(
        id="id", durations={"duration": "d", "event": "e"}, events={"bills": {"time": "t"}}
    )
    own, _ = choose_event_columns("bills", as_part(table), columns, is_dated=times is not DAYS)
    assert (own.dates, own.numbers) == (["paid_at"], ["handling_time"])


def test_a_column_that_names_each_customers_own_users_gives_no_features():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": random.integers(100, size=5000), "t": random.integers(99, size=5000)}
    )
    table["user"] = [f"person {random.integers(3)} of {number}" for number in table["id"]]
    table["page"] = [f"page {number}" for number in random.zipf(1.5, 5000)]
    columns = Columns(
        id="id", durations={"duration": "d", "event": "e"}, events={"logins": {"time": "t"}}
    )
    own, left_out = choose_event_columns("logins", as_part(table), columns, is_dated=False)
    assert list(own.categories) == ["page"]
    assert "belongs to one customer" in left_out["logins: user"]
