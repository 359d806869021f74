import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest

import churncast
from churncast.jobs.predict import predict as predict_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncast.jobs.run import run as run_job
from churncast.jobs.tune import tune
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables import bigquery

DATES = {"start": "start_date", "end": "end_date", "active": "active"}
TIMES = {"id": "id", "durations": {"duration": "tenure", "event": "gone"}}


@pytest.fixture(scope="module")
def customers(upload, simulated):
    return upload(simulated(6000).sort_by("monthly_fee"), "customers")


def rows_of(warehouse, name):
    return pd.DataFrame([dict(row) for row in warehouse.list_rows(f"shop.{name}")])


def test_from_bigquery_through_a_bucket_to_bigquery_as_on_a_laptop(
    trained, customers, bucket, warehouse, monkeypatch
):
    monkeypatch.setattr(bigquery, "_ROWS_IN_A_STREAM", 2000)
    output = "bq://test-project.shop.scores"
    changes = [f"data.source={customers}", f"output={bucket}", f"predictions={output}"]
    config = load_config(trained / "config.yaml", changes)
    run = run_job(config)

    expected = pd.read_csv(trained / "out/predictions.csv")
    found = rows_of(warehouse, "scores").sort_values("customer_id", ignore_index=True)
    pd.testing.assert_frame_equal(
        found.fillna(-1), expected.fillna(-1), check_dtype=False, atol=1e-5
    )
    local = json.loads((trained / "out/metrics.json").read_text())
    assert run.metrics.concordance.model == pytest.approx(local["concordance"]["model"])
    files = storage.files_in(bucket)
    assert {name.split("/")[0] for name in files if name[0] != "."} == {
        "data",
        "logs",
        "outlook.json",
        "report.html",
        "metrics.json",
        "model",
    }
    assert not [name for name in files if "draft" in name]

    with pytest.raises(ChurncastError, match="scores exists"):
        run_job(config)
    predict_job(bucket, f"{bucket}/data/test", output, Request(), overwrite=True)
    assert len(rows_of(warehouse, "scores")) == run.summary.splits["test"].rows
    predict_job(bucket, f"{bucket}/data/test", f"{output}_2", Request(horizons=[0.5]))
    assert "churn_0_5" in rows_of(warehouse, "scores_2")


def test_a_query_runs_once_with_its_values_as_parameters(customers, warehouse, config_for, capsys):
    query = "SELECT * FROM shop.customers WHERE plan != @plan AND start_date >= @since;"
    values = {"plan": "x' OR 'a'='a", "since": "2025-01-01"}
    data = {
        "source": None,
        "query": query,
        "parameters": values,
        "id": "customer_id",
        "subscriptions": DATES,
    }
    before = len(
        list(warehouse.list_tables(warehouse.create_dataset("churncast_us", exists_ok=True)))
    )
    run = run_job(config_for(None, data, training={"epochs": 1}))
    recent = rows_of(warehouse, "customers").start_date.astype(str) >= "2025-01-01"
    assert run.summary.rows == len(pd.read_csv(run.predictions)) == recent.sum()
    assert len(list(warehouse.list_tables("churncast_us"))) == before + 1
    assert capsys.readouterr().err.count("The query will scan") == 1


def test_a_query_past_the_byte_limit_is_not_run(warehouse, monkeypatch):
    # The stand-in says that every query scans nothing.
    monkeypatch.setattr(bigquery.bigquery.QueryJob, "total_bytes_processed", 5000)
    with pytest.raises(ChurncastError, match=r"more than data.maximum_bytes_billed, 4,999"):
        bigquery.run_query("SELECT 1", {}, None, 4999)


def test_bigquerys_types_and_nulls_work_and_nested_columns_are_left_out(warehouse, config_for):
    warehouse.query(
        """CREATE TABLE shop.typed AS SELECT
          n AS id,
          TIMESTAMP_ADD(TIMESTAMP '2024-01-01 23:30:00', INTERVAL n DAY) AS began,
          IF(MOD(n, 2) = 0, DATE_ADD(DATE '2024-01-11', INTERVAL n DAY), NULL) AS ended,
          IF(MOD(n, 7) = 0, NULL, CAST(1.25 + MOD(n, 3) AS NUMERIC)) AS fee,
          IF(MOD(n, 5) = 0, NULL, 'pro') AS plan,
          [n, 1] AS tags,
          STRUCT(n AS a) AS address
        FROM UNNEST(GENERATE_ARRAY(1, 200)) AS n"""
    ).result()
    data = {"id": "id", "subscriptions": {"start": "began", "end": "ended"}}
    summary = preprocess_job(config_for("bq://test-project.shop.typed", data))
    assert (summary.rows, summary.events, str(summary.as_of)) == (200, 100, "2024-07-29")
    assert summary.left_out["tags"] == summary.left_out["address"] == "it is nested or repeated"
    fee = summary.statistics.numbers["fee"]
    assert (fee.quantiles[0], fee.quantiles[-1]) == (1.25, 3.25)
    assert fee.missing == pytest.approx(1 / 7, abs=0.05)
    assert set(summary.statistics.categories["plan"]) == {"pro", ""}


def test_the_google_analytics_example(warehouse, tmp_path):
    warehouse.create_dataset("bigquery-public-data.google_analytics_sample")
    warehouse.query(
        """CREATE TABLE `bigquery-public-data.google_analytics_sample.ga_sessions_20170801`
        AS SELECT
          CAST(MOD(n, 400) AS STRING) AS fullVisitorId,
          IF(MOD(n, 3) = 0, 'Direct', 'Social') AS channelGrouping,
          STRUCT(IF(MOD(n, 4) = 0, 'mobile', 'desktop') AS deviceCategory) AS device,
          STRUCT(IF(MOD(n, 5) = 0, 'Asia', 'Europe') AS continent) AS geoNetwork,
          STRUCT(MOD(n, 9) AS pageviews, NULLIF(MOD(n, 11), 0) AS timeOnSite) AS totals
        FROM UNNEST(GENERATE_ARRAY(1, 500)) AS n"""
    ).result()
    example = Path(__file__).parents[2] / "configs/google_analytics.yaml"
    run = run_job(load_config(example, [f"output={tmp_path}", "training.epochs=2"]))
    assert (run.summary.rows, run.summary.dropped, len(run.summary.features)) == (400, {}, 6)
    # The made-up stays are uniform on 500 days.
    assert pd.read_csv(run.predictions).survival_120.mean() == pytest.approx(
        1 - 120 / 500, abs=0.08
    )


def test_files_configs_studies_and_models_in_a_bucket(trained, bucket):
    for name in ("customers.csv", "config.yaml"):
        storage.copy(str(trained / name), f"{bucket}/{name}")
    config = load_config(
        f"{bucket}/config.yaml", ["data.source=*.csv", "training.epochs=1", "tuning.trials=1"]
    )
    first, again = tune(config), tune(config)
    assert again.trials == first.trials
    assert load_config(first.config).output == f"{bucket}/out"
    churncast.load(first.model).save(f"{bucket}/copy")
    predict_job(f"{bucket}/copy", f"{bucket}/customers.csv", f"{bucket}/p.csv.gz", Request())
    assert len(storage.read_text(f"{bucket}/p.csv.gz").splitlines()) == 6001


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({"source": "bq://test-project.shop.nothing"}, {}, r"shop.nothing: .*[Nn]ot found"),
        ({"source": "bq://shop.a`; DROP"}, {}, "Write bq://project.dataset.table"),
        ({"source": "gs://nothing/c.csv"}, {}, "gs://nothing: there is no such bucket"),
        ({"source": "gs://bkt/nothing.csv"}, {}, "there is no such file"),
        ({"query": "SELECT FROM WHERE"}, {}, "^data.query: "),
        ({"query": "SELECT 1 AS id, 2 AS tenure, true AS gone LIMIT 0"}, {}, "no rows"),
        ({"query": "SELECT 1"}, {"predictions": "bq://test-project.nothing.a"}, "[Nn]ot found"),
    ],
)
def test_each_mistake_gets_one_message_and_writes_nothing(
    warehouse, config_for, tmp_path, data, settings, message
):
    with pytest.raises(ChurncastError, match=message):
        run_job(config_for(None, TIMES | {"source": None} | data, **settings))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("variable", "source"),
    [("BIGQUERY_EMULATOR_HOST", "bq://p.d.t"), ("STORAGE_EMULATOR_HOST", "gs://bkt/c.csv")],
)
def test_missing_credentials_and_denied_permission(config_for, monkeypatch, variable, source):
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ChurncastError, match="No Google Cloud credentials"):
        preprocess_job(config_for(source, TIMES))

    class Denying(BaseHTTPRequestHandler):
        def do_GET(self):
            body = b'{"error": {"code": 403, "message": "Access Denied"}}'
            self.send_response(403)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Denying) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(ChurncastError, match="Access Denied"):
            preprocess_job(config_for(source, TIMES))
        server.shutdown()


def test_each_pass_has_a_session_of_its_own_as_of_one_moment(customers, config_for, monkeypatch):
    reader, sessions, read = bigquery._reader(), [], []

    class Watched:
        def create_read_session(self, **request):
            sessions.append(request["read_session"].table_modifiers.snapshot_time)
            return reader.create_read_session(**request)

        def read_rows(self, name):
            read.append(name)
            return reader.read_rows(name)

    monkeypatch.setattr(bigquery, "_reader", Watched)
    data = {"id": "customer_id", "subscriptions": DATES}
    assert preprocess_job(config_for(customers, data)).rows == 6000
    assert len(read) == len(set(read)) == len(sessions) == 2
    assert sessions[0] == sessions[1] is not None


def test_a_range_column_is_left_out_like_other_nested_ones(customers, monkeypatch):
    client = bigquery._client(None)
    table = client.get_table(customers.removeprefix("bq://"))
    term = bigquery.bigquery.SchemaField("term", "RANGE", range_element_type="DATE")
    table.schema = [*table.schema, term]  # The stand-in cannot store one.
    monkeypatch.setattr(type(client), "get_table", lambda *_: table)
    (part,) = bigquery.table_parts(customers, None)
    assert [name for name in part.schema.names if part.is_nested(name)] == ["term"]
