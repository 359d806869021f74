import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import churncast
from churncast.jobs.predict import predict
from churncast.jobs.score import score
from churncast.scaffold.config import starter_config
from churncore.config import Data
from churncore.config.loading import load_config
from churncore.config.locations import database_table, location_of
from churncore.config.request import Request
from churncore.errors import ChurncastError, without_passwords
from churncore.io.databases import reading
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.databases.writing import write_rows
from churncore.io.tables.parts import whole_table
from churncore.io.tables.reading import open_source, resolve_source

DATES = {"start": "start_date", "end": "end_date", "active": "active"}
ROWS = pa.record_batch({"id": ["a", "b"], "risk": [0.25, None]})


def cells(location):
    (part,) = open_source(location)
    return whole_table([part], part.schema.names).to_pydict()


@pytest.fixture(params=["postgresql", "sqlite", "duckdb"])
def database(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").url
    return str(tmp_path / f"shop one.{request.param}")


def test_tables_in_postgresql_give_the_predictions_that_files_do(
    postgres, business, business_run, copy_of
):
    for name, frame in business.items():
        postgres.load(name, frame)
    folder = copy_of(business_run)
    settings = yaml.safe_load((folder / "config.yaml").read_text())
    settings["data"] |= {"source": postgres.url, "table": "customers"}
    for name, events in settings["data"]["events"].items():
        events |= {"source": None, "table": name}
    settings["predictions"] = {"url": postgres.url, "table": "scores"}
    result = score(load_config(settings | {"output": str(folder / "out")}))
    assert result.predictions == postgres.url.replace(postgres.password, "***") + "#scores"
    found = postgres.sql("SELECT * FROM scores").set_index("customer_id")
    expected = pd.read_csv(business_run / "out/predictions.csv", index_col=0)
    assert list(found) == list(expected)
    risks = ["churn_30", "churn_90"]
    pd.testing.assert_frame_equal(found[risks], expected[risks], atol=1e-6, check_dtype=False)


def test_a_whole_run_shows_and_stores_no_password(postgres, trained, tmp_path, capsys):
    postgres.load("subscribers", pd.read_csv(trained / "customers.csv")[:600])
    data = {"source": postgres.url, "table": "subscribers", "id": "customer_id"}
    quick = {"model": {"members": 1}, "training": {"epochs": 1}, "output": str(tmp_path)}
    predictions = {"url": postgres.url, "table": "first_scores"}
    result = churncast.run(
        {"data": data | {"subscriptions": DATES}, "predictions": predictions, **quick}
    )
    assert len(postgres.sql("SELECT * FROM first_scores")) == 600
    config = starter_config(f"{postgres.url}#subscribers")
    assert "${DATABASE_PASSWORD}@127.0.0.1" in config
    assert postgres.password not in f"{result}{config}{capsys.readouterr()}"
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert postgres.password.encode() not in file.read_bytes(), file


@pytest.mark.parametrize(
    "text",
    [
        "data: {source: [URL]}",
        "data: URL",
        "data: {source: URL, table: [",
        "data:\n  source: URL: x",
        "data: {source: URL, id: a, durations: {duration: d, event: e}}",
        "predictions: {url: URL, tabel: x}",
    ],
)
def test_a_bad_config_does_not_echo_the_password(tmp_path, text):
    url = "postgresql://a_user_whose_name_is_long_enough_to_be_cut:hunter2#x@db.invalid/shop"
    (tmp_path / "c.yaml").write_text(text.replace("URL", url))
    with pytest.raises(ChurncastError) as error:
        load_config(tmp_path / "c.yaml")
    assert "hunt" not in str(error.value)


def test_a_password_may_come_from_the_environment(postgres, monkeypatch):
    postgres.sql("CREATE ROLE reader LOGIN PASSWORD 'a@b/c d'; CREATE TABLE shown AS SELECT 1 AS n")
    postgres.sql("GRANT SELECT ON shown TO reader; CREATE TABLE hidden AS SELECT 1 AS n")
    url = f"postgresql://reader:${{SHOP_PASSWORD}}@127.0.0.1:{postgres.port}/postgres"
    with pytest.raises(ChurncastError, match="needs the environment variable SHOP_PASSWORD"):
        cells(f"{url}#shown")
    monkeypatch.setenv("SHOP_PASSWORD", "a@b/c d")
    assert cells(f"{url}#shown") == {"n": [1]}
    with pytest.raises(ChurncastError, match=r"#hidden: permission denied for table hidden$"):
        cells(f"{url}#hidden")
    with pytest.raises(ChurncastError, match=r'#nowhere: relation "nowhere" does not exist$'):
        cells(f"{url}#nowhere")
    with pytest.raises(ChurncastError, match="permission denied for schema public"):
        write_rows(database_table(f"{url}#new"), ROWS.schema, [ROWS], False, None)
    with pytest.raises(ChurncastError, match=r"owner:\*\*\*@.*password authentication failed"):
        cells(postgres.url.replace(postgres.password, "wrong") + "#shown")


def test_postgresql_s_own_types_keep_their_values(postgres):
    key = "0b5e9a9e-6f0e-4c53-9d1b-0f6f5d0e8a11"
    postgres.sql("CREATE TYPE tier AS ENUM ('free', 'pro')")
    postgres.sql(
        f"CREATE TABLE typed AS SELECT '{key}'::uuid AS key, 12345678901234567891::numeric AS n, "
        "1.234::numeric AS fee, 'pro'::tier AS plan, DATE '2024-02-29' AS day, true AS flag"
    )
    assert cells(f"{postgres.url}#public.typed") == {
        "key": [key],
        "n": ["12345678901234567891"],
        "fee": [1.234],
        "plan": ["pro"],
        "day": [date(2024, 2, 29)],
        "flag": [True],
    }


def test_every_pass_of_a_job_sees_the_same_rows(postgres):
    postgres.sql("CREATE TABLE one AS SELECT 1 AS id; CREATE TABLE two AS SELECT 1 AS id")
    events = {"two": {"table": "two", "time": "t"}}
    data = Data(source=postgres.url, table="one", id="id", subscriptions=DATES, events=events)
    with one_snapshot():
        source = resolve_source(data, None)
        postgres.sql("INSERT INTO one VALUES (2); INSERT INTO two VALUES (2)")
        assert cells(source) == cells(data.event_sources["two"]) == {"id": [1]}
    assert cells(source) == {"id": [1, 2]}


def test_a_query_cannot_write(postgres):
    postgres.sql("CREATE TABLE safe AS SELECT 1 AS id")
    query = "WITH gone AS (DELETE FROM safe RETURNING id) SELECT * FROM gone"
    with pytest.raises(ChurncastError, match="read-only"):
        cells(Data(source=postgres.url, query=query, id="id", subscriptions=DATES).location)


def test_names_are_quoted_and_values_are_parameters(database):
    name = 'x"; DROP TABLE y; --'
    write_rows(database_table(f"{database}#{name}"), ROWS.schema, [ROWS], False, None)
    assert cells(f"{database}#{name}") == ROWS.to_pydict()
    query = """SELECT id, '@who' AS "@who" FROM "x""; DROP TABLE y; --" WHERE id = @who;"""

    def found(who):
        data = Data(
            source=database, query=query, parameters={"who": who}, id="id", subscriptions=DATES
        )
        return [
            rows.cells.to_pydict() for rows in open_source(data.location)[0].read(["id", "@who"])
        ]

    assert found("b") == [{"id": ["b"], "@who": ["@who"]}]
    assert found("b' OR 'a' = 'a") == []


def test_a_table_is_replaced_only_on_request_and_a_date_only_once(database):
    table, later = database_table(f"{database}#Risks"), ROWS.slice(1)
    write_rows(table, ROWS.schema, [ROWS], False, None)
    with pytest.raises(ChurncastError, match=r"exists\. Replace it with --overwrite"):
        write_rows(table, ROWS.schema, [later], False, None)
    with pytest.raises(ChurncastError, match="no `as_of` column"):
        write_rows(table, ROWS.schema, [later], True, date(2025, 1, 6))
    write_rows(table, ROWS.schema, [later], True, None)
    assert cells(table.location)["id"] == ["b"]

    weekly = database_table(f"{database}#weekly")
    for rows, day in ((ROWS, 6), (ROWS, 13), (later, 13)):
        write_rows(weekly, ROWS.schema, [rows], False, date(2025, 1, day))
    found = cells(weekly.location)
    assert sorted(zip(map(str, found["as_of"]), found["id"], strict=True)) == [
        ("2025-01-06", "a"),
        ("2025-01-06", "b"),
        ("2025-01-13", "b"),
    ]


@pytest.mark.parametrize("column", ["risk", "another"])
def test_a_write_that_fails_halfway_leaves_the_old_table(database, column):
    table = database_table(f"{database}#kept_{column}")
    write_rows(table, ROWS.schema, [ROWS], False, None)
    new = ROWS.rename_columns(["id", column])

    def failing():
        yield new
        raise OSError("The disk is gone.")

    with pytest.raises(ChurncastError):
        write_rows(table, new.schema, failing(), True, None)
    assert cells(table.location) == ROWS.to_pydict()


def test_killing_the_server_during_a_write_leaves_the_old_table(postgres):
    table = database_table(f"{postgres.url}#killed")
    write_rows(table, ROWS.schema, [ROWS], False, None)
    many = pa.record_batch({"id": ["c"] * 100_000, "risk": [0.5] * 100_000})

    def interrupted():
        yield many
        postgres.kill()
        yield many

    try:
        with pytest.raises(ChurncastError, match=r"#killed: .*(connection|server)"):
            write_rows(table, ROWS.schema, interrupted(), True, None)
    finally:
        postgres.start()
    assert cells(table.location) == ROWS.to_pydict()


@pytest.mark.parametrize("name", ["shop.db", "shop.duckdb"])
def test_a_database_file_is_scored_into_itself(trained, tmp_path, name):
    frame, path = pd.read_csv(trained / "customers.csv"), tmp_path / name
    frame = frame.sort_values("end_date", na_position="first")  # No type shows in the first rows.
    if name == "shop.db":
        frame.to_sql("customers", connection := sqlite3.connect(path), index=False)
    else:
        (connection := duckdb.connect(path)).execute("CREATE TABLE customers AS FROM frame")
    connection.close()
    with pytest.raises(ChurncastError, match="part of the input"):
        predict(str(trained / "out"), f"{path}#customers", f"{path}#customers", Request(), (), True)
    predict(str(trained / "out"), f"{path}#customers", f"{path}#scores", Request(), append=True)
    found = pd.DataFrame(cells(f"{path}#scores")).set_index("customer_id").sort_index()
    expected = pd.read_csv(trained / "out/predictions.csv", index_col=0)
    pd.testing.assert_series_equal(found.churn_30, expected.churn_30, atol=1e-6, check_dtype=False)
    assert set(map(str, found.as_of)) == {"2025-12-31"}


@pytest.mark.parametrize(
    ("source", "output", "is_input"),
    [
        ("t.db#subs", "./t.db#SUBS", True),
        ("t.duckdb#subs", "duckdb:///t.duckdb#main.subs", True),
        ("postgres://a:b@h:5432/d#public.subs", "postgresql://c@h/d?sslmode=require#subs", True),
        ("t.db#query=select * from subs", "t.db#subs", True),
        ("t.db#query=select * from subs", "t.db#scores", False),
        ("postgresql://h/d#billing.subs", "postgresql://h/d#churn.subs", False),
        ("t.db#subs", "u.db#subs", False),
    ],
)
def test_an_input_table_is_known_however_it_is_spelt(source, output, is_input):
    assert database_table(source).reads(database_table(output)) == is_input


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://u:a b@c/d@h/d#t: failed", "postgresql://u:***@h/d#t: failed"),
        ("postgresql://u@srv:pw@h/d?user=me@x", "postgresql://u@srv:***@h/d?user=me@x"),
        ("x://h/d?PWD=a&token=b&c=d", "x://h/d?PWD=***&token=***&c=d"),
        ("postgresql://u@h:5432/d?user=me@x&password=${PW}", None),
        ("postgresql://u:${PW}@h/d", None),
    ],
)
def test_passwords_are_hidden_and_nothing_else_is(url, shown):
    assert without_passwords(url) == (shown or url)


def test_a_sqlite_column_with_an_empty_text_keeps_its_digits(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE t (fee REAL)")
        connection.execute("INSERT INTO t VALUES (1234567.89), ('')")
    assert cells(f"{tmp_path}/a.db#t") == {"fee": ["1234567.89", ""]}


def test_a_folder_named_like_a_database_is_a_folder(tmp_path):
    (tmp_path / "shop.db").mkdir()
    (tmp_path / "shop.db/a.csv").write_text("id\n7\n")
    assert cells(f"{tmp_path}/shop.db") == {"id": ["7"]}


def test_losing_the_server_during_a_read_gives_one_message(postgres, monkeypatch):
    query = "SELECT n, repeat('x', 100) AS text FROM generate_series(1, 3000000) AS n"
    location, spill = location_of(postgres.url, None, query, {}), reading.spill_batch

    def spill_and_kill(*arguments):
        if arguments[-1] == 0:
            postgres.kill()
        return spill(*arguments)

    monkeypatch.setattr(reading, "spill_batch", spill_and_kill)
    try:
        with pytest.raises(ChurncastError, match=r"#query: .*(connection|server)"):
            cells(location)
    finally:
        postgres.start()
