"""`data.where` means the same on text and on typed columns, and reaches nothing but the rows."""

import pandas as pd
import pytest

from churncore.config import Columns
from churncore.errors import ChurncastError
from churncore.io.tables.reading import open_source
from churncore.io.tables.where import filtered

TEXT = """id;Plan Name;fee;paid;joined;is_test;zip
1;trial;0,00;0;31/01/2024;false;01067
2;pro;1.200,50;1200,5;01/02/2024;false;20095
3;;9,90;5;15/03/2024;true;01069
"""


def kept(path, condition):
    columns = Columns(durations={"duration": "t", "event": "e"}, where=condition)
    (part,) = filtered(open_source(str(path)), columns)
    return [int(one) for rows in part.read(["id"]) for one in rows.kept().cells["id"].to_pylist()]


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path):
    (path := tmp_path / "t.csv").write_text(TEXT)
    if request.param == "csv":
        return path
    table = pd.read_csv(path, sep=";", decimal=",", thousands=".", dtype={"zip": str})
    table["joined"] = pd.to_datetime(table.joined, dayfirst=True)
    table.to_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (""" "Plan Name" <> 'trial' """, [2]),
        ("plan_name IS DISTINCT FROM 'trial'", [2, 3]),
        ("fee > 10", [2]),
        ("fee * 2 BETWEEN 1 AND 100 OR id IN (1)", [1, 3]),
        ("paid < fee", [3]),
        ("joined >= '2024-02-01' AND NOT is_test", [2]),
        ("joined < DATE '2024-02-01' OR is_test = true", [1, 3]),
        ("year(joined) = 2024 AND left(zip, 2) = '01'", [1, 3]),
        ("lower(plan_name) LIKE 'pr%' -- a comment", [2]),
    ],
)
def test_a_condition_keeps_the_rows_that_sql_would(path, condition, expected):
    assert kept(path, condition) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("fees > 0", r"(?s)Binder Error.*fees.*Did you mean 'fee'"),
        ("fee >", "Parser Error"),
        ("true; DROP TABLE t", "data.where"),
        ("sum(fee) > 0", "Binder Error"),
        ("id IN (SELECT * FROM read_csv('{path}'))", "no SELECT"),
        ("getenv('HOME') <> ''", "data.where"),
    ],
)
def test_a_bad_condition_is_refused_with_duckdbs_message(path, condition, message):
    with pytest.raises(ChurncastError, match=message):
        kept(path, condition.format(path=path))
