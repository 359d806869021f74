import pandas as pd
import pyarrow as pa
import pytest

import churncast
from churncore.parsing.numbers import parse_numbers

DATES = {"start": "start", "end": "end", "as_of": "2024-12-31"}


@pytest.mark.parametrize(
    "cell",
    [
        "0",
        "-1",
        "0.0",
        "0000-00-00 00:00:00",
        "00/00/0000",
        "1970-01-01",
        "TBD",
        "2050-01-01 00:00",
    ],
)
def test_a_placeholder_is_no_end(read, cell):
    text = f"start,end\n2024-01-01,2024-02-01\n2024-01-01,{cell}"
    summary, rows = read(text, subscriptions=DATES, no_date=["tbd", "2050-01-01"])
    assert (rows["duration"], summary.dropped) == ([31, 365], {})


def test_a_trailing_minus_is_a_minus():
    cells = pa.array(["46.5-", "$1,200.00-", "3", "1e-2"])
    assert parse_numbers(cells, ".").values.tolist() == [-46.5, -1200, 3, 0.01]
    assert parse_numbers(pa.array(["1.046,5-"]), ",").values.tolist() == [-1046.5]


def test_someone_who_has_given_notice_leaves_when_their_period_ends():
    table = pd.DataFrame(
        {
            "start": "2024-01-01",
            "end": ["2024-03-01", None, None],
            "clicked": ["2024-02-10", "2024-12-20", None],
            "period_end": ["2024-03-01", "2025-01-10", "2025-01-10"],
        }
    )
    roles = {"notice": "clicked", "paid_until": "period_end", **DATES}
    model = churncast.fit(table, horizons=[30], training={"epochs": 1}, **roles)
    assert model.predict(table, as_of="2024-12-31").note.eq(
        "scheduled to leave on 2025-01-10"
    ).tolist() == [False, True, False]
