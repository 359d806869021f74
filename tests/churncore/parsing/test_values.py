import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from churncore.errors import ChurncastError
from churncore.parsing.cell_shapes import count_shapes
from churncore.parsing.dates import date_format_of, day_of, parse_dates
from churncore.parsing.flags import parse_left
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_text


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        (" 12.5 ", ".", 12.5),
        ("-1e3", ".", -1000),
        ("+7", ".", 7),
        ("1,234.50", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("$1,234.50", ".", 1234.5),
        ("-$5", ".", -5),
        ("($5.25)", ".", -5.25),
        ("12 EUR", ".", 12),
        ("1'234.5", ".", 1234.5),
        ("12.5%", ".", 0.125),
        ("1.234,5", ",", 1234.5),
        ("1\u00a0234,5 €", ",", 1234.5),
        ("−0,5", ",", -0.5),
        ("1,250", ",", 1.25),
    ],
)
def test_numbers_as_people_write_them(text, decimal, number):
    parsed = parse_numbers(pa.array([text, "n/a", "", None]), decimal)
    np.testing.assert_array_equal(parsed.values, [number, np.nan, np.nan, np.nan])
    assert not parsed.unreadable.any()


@pytest.mark.parametrize(
    "text", ["about 5", "1,5", "1.2.3", "inf", "1e60", "#DIV/0!", "-5-", "0x1A"]
)
def test_what_is_not_a_number_is_never_taken_for_one(text):
    assert parse_numbers(pa.array(["1", text]), ".").unreadable.tolist() == [False, True]


@pytest.mark.parametrize(
    ("column", "number"),
    [(pa.array([Decimal("1.25")]), 1.25), (pa.array([timedelta(hours=36)]), 1.5)],
)
def test_typed_numbers(column, number):
    assert parse_numbers(column, ".").values.tolist() == [number]


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d/%m/%y",
        "%y-%m-%d",
        "%d-%b-%y",
        "%d %B %Y",
        "%b %d, %Y",
        "%Y-%m-%d 23:59:59",
        "%Y-%m-%dT00:30:00+02:00",
        "%m/%d/%Y 1:05 PM",
    ],
)
def test_dates_are_read_back_from_any_usual_spelling(pattern, read):
    days = [date(2021, 1, 1) + timedelta(37 * step) for step in range(30)]
    lines = [f'"{day:{pattern}}","{days[-1]:{pattern}}"' for day in days]
    _, rows = read(
        "\n".join(["a,b", *lines]), subscriptions={"start": "a", "end": "b", "as_of": "2024-12-31"}
    )
    assert rows["duration"] == [(days[-1] - day).days for day in days]


@pytest.mark.parametrize(
    "cell",
    [
        "44860",
        20221026,
        date(2022, 10, 26),
        datetime(2022, 10, 26, 23, 59, tzinfo=UTC),
        datetime(2022, 10, 26, 0, 30, tzinfo=timezone(timedelta(hours=2))),
        "October 26th, 2022",
        "Wednesday, October 26, 2022",
        "26Oct2022",
        "20221026.0",
        1666828799,
        1666742400000,
    ],
)
def test_a_date_counts_as_written(cell):
    assert parse_dates(pa.array([cell]), None).values.tolist() == [day_of(date(2022, 10, 26))]


def test_stand_ins_for_no_end_are_missing_and_nonsense_is_unreadable():
    parsed = parse_dates(
        pa.array(["No", "", "1900-01-01", "9999-12-31", "2023-02-30", "soon"]), None
    )
    assert np.isnan(parsed.values).all()
    assert parsed.unreadable.tolist() == [False] * 4 + [True] * 2


def test_the_order_of_day_and_month_is_decided_from_all_date_columns_together():
    assert date_format_of("f", {"a": ["03/04/2021"], "b": ["13/04/2021"]}) == "%d/%m/%Y"
    with pytest.raises(ChurncastError, match=r"'a' could be day-first or month-first.*03/04/2021"):
        date_format_of("f", {"a": ["03/04/2021"], "b": ["05/05/2021"]})
    with pytest.raises(ChurncastError, match="mixes day-first and month-first"):
        date_format_of("f", {"a": ["13/04/2021", "04/13/2021"]})


def test_the_training_tables_order_decides_only_what_is_in_doubt():
    assert date_format_of("f", {"a": ["03/04/2021"]}, "%m/%d/%Y") == "%m/%d/%Y"
    assert date_format_of("f", {"a": ["13/04/2021"]}, "%m/%d/%Y") == "%d/%m/%Y"


def test_flags():
    column = pa.array(["Yes", " no", "TRUE", "0", "", "gone"])
    parsed = parse_left(column, True, [], [])
    np.testing.assert_array_equal(parsed.values, [1, 0, 1, 0, np.nan, np.nan])
    assert parsed.unreadable.tolist() == [False] * 5 + [True]
    np.testing.assert_array_equal(
        parse_left(column, True, ["Gone"], []).values, [0, 0, 0, 0, np.nan, 1]
    )


def test_random_text_gives_only_values_or_our_own_errors():
    generator = random.Random(0)
    pieces = [*"0123456789" * 3, *".,-/ :+eE%$€()T'−１", "Jan", "th", "2021", "12", "EUR", "\x00"]
    for _ in range(30):
        texts = ["".join(generator.choices(pieces, k=generator.randint(0, 9))) for _ in range(200)]
        column = pa.array(texts)
        assert count_shapes(column).counts.total() == 200
        results = [parse_numbers(column, "."), parse_numbers(column, ",")]
        results += [parse_dates(column, order) for order in (None, "%d/%m/%Y", "%Q%")]
        for parsed in results:
            assert np.isnan(parsed.values[parsed.unreadable]).all()
            assert not np.isinf(parsed.values).any()


def test_the_first_day_above_twelve_may_come_late(read):
    text = "a,b\n" + "01/02/2024,01/03/2024\n" * 100_000 + "01/02/2024,\n" * 50_000
    text += "13/02/2024,01/03/2024\n"
    _, rows = read(text, subscriptions={"start": "a", "end": "b", "as_of": "2024-12-31"})
    assert (rows["duration"][0], rows["duration"][-1]) == (29, 17)


@pytest.mark.parametrize("odd", ["", "a", " a", "a\t", "a b", "\xa0é", "\x7f", None])
@pytest.mark.parametrize("rows", [slice(None), slice(1, None), slice(2), slice(0)])
def test_text_is_trimmed_as_python_trims_it(odd, rows):
    cells = ["1.5", odd, "x"]
    expected = [(cell or "").strip() for cell in cells[rows]]
    column = pa.array(cells, pa.string())
    for form in (column, pa.chunked_array([column[:1], column[1:]])):
        assert as_text(form[rows]).to_pylist() == expected
