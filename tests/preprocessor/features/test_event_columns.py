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
