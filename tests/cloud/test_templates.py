"""A template is one graph that is launched many times, so nothing in it may be fixed at staging."""

from contextlib import contextmanager
from decimal import Decimal
from unittest import mock

import apache_beam as beam
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from churncast.jobs.predict import predict as predict_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncore.artifacts.summary import read_summary
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.io.tables import bigquery

STAGE = ["--runner=FnApiRunner", "--template_location=unused"]


@contextmanager
def staging():
    """Keep the pipeline's graph in place of running it, and give a function that launches it."""
    graphs, in_process = [], EmbeddedPythonEnvironment.default()

    def keep(pipeline, *_):
        graphs.append((pipeline.to_runner_api(default_environment=in_process), pipeline.options))
        return mock.Mock()

    def launch():
        graph, options = graphs[0]
        FnApiRunner().run_via_runner_api(type(graph).FromString(graph.SerializeToString()), options)

    with mock.patch.object(beam.Pipeline, "run", keep):
        yield launch


def test_each_launch_reads_the_table_anew_and_writes_its_own_result(
    trained, upload, warehouse, simulated
):
    source, output = upload(simulated(300), "growing"), "bq://test-project.shop.daily"
    with staging() as launch:
        predict_job(str(trained / "out"), source, output, Request(), STAGE, overwrite=True)
    launch()
    assert warehouse.get_table("shop.daily").num_rows == 300
    upload(simulated(200, seed=1), "growing")
    launch()
    assert warehouse.get_table("shop.daily").num_rows == 500


@pytest.mark.parametrize(("job", "file"), [("trained", "customers.csv"), ("shop_run", "log.csv")])
def test_each_launch_lists_the_files_anew(request, tmp_path, job, file):
    folder, source = request.getfixturevalue(job), tmp_path / "source"
    rows = pd.read_csv(folder / file)
    source.mkdir()
    rows[::2].to_csv(source / "a.csv", index=False)
    config = load_config(folder / "config.yaml", [f"data.source={source}", f"output={tmp_path}/o"])
    with staging() as preprocess:
        preprocess_job(config, STAGE)
    with staging() as predict:
        places = str(folder / "out"), str(source), str(tmp_path / "p.csv")
        predict_job(*places, Request(), STAGE, customers=config.data.customers)
    rows[1::2].to_csv(source / "b.csv", index=False)
    preprocess()
    predict()
    assert read_summary(f"{tmp_path}/o/data").rows_read == len(rows)
    assert len(pd.read_csv(tmp_path / "p.csv")) == len(pd.read_csv(folder / "out/predictions.csv"))


def test_a_numeric_id_is_written_as_its_digits(warehouse):
    batch = pa.record_batch({"id": pa.array([Decimal(17)], pa.decimal128(38, 9))})
    bigquery.load_table("bq://test-project.shop.ids", batch.schema, [batch], None, False, "ids")
    assert [row["id"] for row in warehouse.list_rows("shop.ids")] == ["17"]
