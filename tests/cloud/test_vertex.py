"""The real Vertex AI clients against a stand-in that checks each request and runs its command."""

import base64
import json
import os
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import httpx2
import pandas as pd
import proto
import pyarrow as pa
import pytest
import tensorflow as tf
from google.cloud import aiplatform_v1 as api
from google.longrunning import operations_pb2
from typer.testing import CliRunner

from churncast.cli.app import app
from churncore.artifacts.manifest import read_manifest
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables import bigquery
from churncore.io.tables.parts import whole_table
from churncore.io.tables.reading import open_source

PARENT = "projects/test-project/locations/us-central1"


def missing_fields(message, prefix=""):
    """The fields that the API marks as required, which the clients do not check."""
    kind = type(message)
    for name in re.findall(r"^ +(\w+) \(.*\):\n +Required\b", kind.__doc__, re.MULTILINE):
        if name not in message and not kind.meta.fields[name].oneof:
            yield prefix + name
    for name, field in kind.meta.fields.items():
        values = getattr(message, name) if field.repeated else [getattr(message, name)]
        for inner in values if name in message else ():
            if isinstance(inner, proto.Message):
                yield from missing_fields(inner, f"{prefix}{name}.")


def load(table, frame):
    """Write a table to the BigQuery stand-in. As on Vertex AI, it must be a new one."""
    bigquery.check_destination(table, None, overwrite=False)
    rows = pa.table(frame)
    bigquery.load_table(table, rows.schema, rows.to_batches(), None, False, uuid.uuid4().hex)


class StandIn(grpc.GenericRpcHandler):
    def __init__(self, folder, free_port):
        self.folder, self.free_port, self.resources = folder, free_port, {}

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def handle(data, context):
            request = getattr(api, f"{method}Request").deserialize(data)
            if missing := list(missing_fields(request)):
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"missing: {missing}")
            reply = (
                self.resources[request.name]
                if method.startswith("Get")
                else getattr(self, method)(request)
            )
            return (
                reply if isinstance(reply, operations_pb2.Operation) else type(reply).pb(reply)
            ).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle)

    def CreateCustomJob(self, request):
        job = request.custom_job
        return self.finish(
            job, self.train(job.job_spec, job.job_spec.base_output_directory.output_uri_prefix)
        )

    def CreateHyperparameterTuningJob(self, request):
        job = request.hyperparameter_tuning_job
        values = {
            spec.parameter_id: next(iter(spec.categorical_value_spec.values), None)
            or spec.integer_value_spec.max_value
            or spec.double_value_spec.max_value
            for spec in job.study_spec.parameters
        }
        output = f"{job.trial_job_spec.base_output_directory.output_uri_prefix}/1"
        result = self.train(
            job.trial_job_spec, output, *(f"--{key}={value}" for key, value in values.items())
        )
        metric = job.study_spec.metrics[0].metric_id
        loss = float(json.loads((self.folder / "metrics").read_text())[metric])
        trial = api.Trial(
            id="1", final_measurement={"metrics": [{"metric_id": metric, "value": loss}]}
        )
        trial.parameters = [
            api.Trial.Parameter(parameter_id=key, value=value) for key, value in values.items()
        ]
        job.trials.append(trial)
        return self.finish(job, result)

    def UploadModel(self, request):
        self.resources[f"{PARENT}/models/1"] = request.model
        return self.done(api.UploadModelResponse(model=f"{PARENT}/models/1"))

    def CreateEndpoint(self, request):
        assert request.endpoint.dedicated_endpoint_enabled
        return self.done(api.Endpoint(name=f"{PARENT}/endpoints/1"))

    def DeployModel(self, request):
        self.resources[request.endpoint] = self.resources[request.deployed_model.model]
        return self.done(api.DeployModelResponse())

    def CreateBatchPredictionJob(self, request):
        job = request.batch_prediction_job
        body = {
            "instances": self.instances(job),
            "parameters": api.BatchPredictionJob.to_dict(job)["model_parameters"],
        }
        with self.serving(self.resources[job.model]) as url:
            self.predictions = (
                httpx2.post(url, json=body, timeout=60).raise_for_status().json()["predictions"]
            )
        if table := job.output_config.bigquery_destination.output_uri:
            load(table, pd.DataFrame(self.predictions)[["customer_id", "churn_30"]])
        job.output_info.gcs_output_directory = (
            f"{job.output_config.gcs_destination.output_uri_prefix}/prediction-1"
        )
        return self.finish(job, subprocess.CompletedProcess([], 0, stderr=""))

    def instances(self, job):
        if job.input_config.instances_format == "bigquery":
            assert job.instance_config.instance_type == "object"
            return self.table
        (path,) = storage.matching(job.input_config.gcs_source.uris[0])
        if job.input_config.instances_format == "jsonl":
            return [json.loads(line) for line in storage.read_text(path).splitlines()]
        records = tf.data.TFRecordDataset(storage.copy(path, str(self.folder / "records")))
        return [{"b64": base64.b64encode(record.numpy()).decode()} for record in records]

    def train(self, spec, output, *flags):
        container = spec.worker_pool_specs[0].container_spec
        variables = {
            "AIP_MODEL_DIR": f"{output}/model/",
            "AIP_CHECKPOINT_DIR": f"{output}/checkpoints/",
            "AIP_TENSORBOARD_LOG_DIR": f"{output}/logs/",
            "CLOUD_ML_HP_METRIC_FILE": str(self.folder / "metrics"),
        }
        command = [sys.executable, *container.command[1:], *container.args, *flags]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    @contextmanager
    def serving(self, model):
        container, port = model.container_spec, self.free_port()
        # A container listens on every interface. This one must stay on loopback.
        command = [sys.executable, *container.command[1:], "--host", "127.0.0.1"]
        variables = {"AIP_STORAGE_URI": model.artifact_uri, "AIP_HTTP_PORT": str(port)}
        with subprocess.Popen(command, env=os.environ | variables) as process:
            try:
                while process.poll() is None:
                    with suppress(httpx2.TransportError):
                        httpx2.get(
                            f"http://127.0.0.1:{port}{container.health_route}"
                        ).raise_for_status()
                        break
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}{container.predict_route}"
            finally:
                process.terminate()

    def finish(self, job, result):
        job.name = f"{PARENT}/jobs/{len(self.resources)}"
        pending = type(job)(name=job.name, state="JOB_STATE_PENDING")
        job.state = "JOB_STATE_FAILED" if result.returncode else "JOB_STATE_SUCCEEDED"
        job.error = {"message": result.stderr}
        self.resources[job.name] = job
        return pending

    def done(self, response):
        operation = operations_pb2.Operation(name=f"{PARENT}/operations/1", done=True)
        operation.response.Pack(type(response).pb(response))
        return operation


@pytest.fixture
def vertex(tmp_path, free_port, monkeypatch):
    stand_in = StandIn(tmp_path, free_port)
    server = grpc.server(ThreadPoolExecutor(1), [stand_in])
    monkeypatch.setenv(
        "VERTEX_EMULATOR_HOST", f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    )
    server.start()
    yield stand_in
    server.stop(0)


@pytest.fixture
def churncast(trained, bucket, vertex):
    """The command line, on the simulated job with its output in a bucket."""
    changes = [f"output={bucket}", "cloud.image=example.com/churncast", "training.epochs=2"]

    def invoke(command, *arguments):
        sets = [flag for change in changes for flag in ("--set", change)]
        words = [*command.split(), str(trained / "config.yaml"), *sets, *arguments]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return invoke


def test_training_and_tuning_jobs_run_the_task(churncast, bucket):
    churncast("preprocess")
    assert churncast("cloud train") == f"{bucket}/model\n"
    assert storage.is_file(f"{bucket}/model/manifest.json")
    assert storage.files_in(f"{bucket}/logs")

    printed = churncast("cloud tune")
    assert 1.4 < float(printed.splitlines()[0].rpartition(" ")[2]) < 2
    assert "--set 'model.hidden=[64]'" in printed
    assert storage.is_file(f"{bucket}/tuning/1/model/manifest.json")

    storage.delete(f"{bucket}/data/train")
    with pytest.raises(ChurncastError, match=r"(?s)JOB_STATE_FAILED: .*damaged or cut short"):
        churncast("cloud train")


@pytest.mark.parametrize(
    ("command", "model", "changes", "expected"),
    [
        ("cloud train", "model", ["horizons=[45]", "threshold=0.3"], ([45], 0.3)),
        # The defaults are the bucket edges and a half, whatever the records were made with.
        (
            "cloud tune",
            "tuning/1/model",
            ["horizons=", "threshold=0.5"],
            ([60, 120, 180, 240], 0.5),
        ),
    ],
)
def test_horizons_and_threshold_changed_after_preprocessing_reach_the_model(
    churncast, bucket, command, model, changes, expected
):
    churncast("preprocess", "--set=threshold=0.8")
    churncast(command, *(f"--set={change}" for change in changes))
    manifest = read_manifest(f"{bucket}/{model}")
    assert (manifest.horizons, manifest.threshold) == expected


def test_a_registered_model_scores_each_kind_of_input(
    churncast, vertex, trained, bucket, warehouse
):
    storage.copy_folder(str(trained / "out"), bucket)
    model, endpoint = churncast("cloud upload", "--endpoint").split()
    assert vertex.resources[endpoint].artifact_uri == f"{bucket}/model"

    customers = pd.read_csv(trained / "customers.csv")[:50]
    storage.write_text(f"{bucket}/c.jsonl", customers.to_json(orient="records", lines=True))
    # BigQuery's integers come as strings, and its nulls not at all.
    rows = json.loads(customers.astype({"seats": str}).to_json(orient="records"))
    vertex.table = [{key: value for key, value in row.items() if value is not None} for row in rows]
    table = "bq://test-project.shop.to_score"
    load(table, customers)
    expected = pd.read_csv(trained / "out/predictions.csv", index_col=0).churn_30
    for source in (f"{bucket}/data/test/*.tfrecord", f"{bucket}/c.jsonl", table):
        printed = churncast(
            "cloud predict",
            model,
            source,
            f"{bucket}/scores",
            *([] if source.endswith("tfrecord") else ["--as-of", "2025-12-31"]),
        )
        assert printed == f"{bucket}/scores/prediction-1\n"
        found = pd.DataFrame(vertex.predictions).set_index("customer_id").churn_30
        pd.testing.assert_series_equal(found, expected[found.index], atol=1e-6)


def test_a_batch_job_replaces_a_table_only_with_overwrite(churncast, trained, bucket, warehouse):
    storage.copy_folder(str(trained / "out/model"), f"{bucket}/model")
    model, table = churncast("cloud upload").strip(), "bq://test-project.shop.by_vertex"
    customers = pd.read_csv(trained / "customers.csv")[:5]
    storage.write_text(f"{bucket}/c.jsonl", customers.to_json(orient="records", lines=True))
    load(table, customers[:1])
    with pytest.raises(ChurncastError, match="exists"):
        churncast("cloud predict", model, f"{bucket}/c.jsonl", table)
    load(narrow := f"{table}_of_ids", customers[["customer_id"]])
    with pytest.raises(ChurncastError, match="has no column"):
        churncast("cloud predict", model, narrow, f"{bucket}/scores")
    churncast("cloud predict", model, f"{bucket}/c.jsonl", table, "--set=overwrite=true")
    assert len(whole_table(open_source(table), ["churn_30"])) == 5


def test_a_job_that_asks_for_a_gpu_fails_without_one(churncast):
    if tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine has a GPU")
    churncast("preprocess")
    with pytest.raises(ChurncastError, match="asks for a GPU, and TensorFlow sees none"):
        churncast("cloud train", "--set=cloud.accelerator_type=NVIDIA_TESLA_T4")


def test_a_dry_run_sends_nothing_and_no_wait_returns_the_name(churncast, vertex, trained, bucket):
    machines = "cloud={image: i, workers: 3, accelerator_type: NVIDIA_TESLA_T4, disk_gb: 500}"
    request = json.loads(churncast("cloud train", "--dry-run", "--set", machines))
    pools = request["customJob"]["jobSpec"]["workerPoolSpecs"]
    assert [pool["replicaCount"] for pool in pools] == ["1", "2"]
    assert pools[1]["machineSpec"]["acceleratorType"] == "NVIDIA_TESLA_T4"
    assert pools[1]["diskSpec"] == {"bootDiskSizeGb": 500}
    for command, *arguments in (
        ["cloud tune"],
        ["cloud upload"],
        ["cloud predict", "1", "bq://p.d.t", "bq://p.d.u"],
    ):
        assert json.loads(churncast(command, *arguments, "--dry-run"))["parent"] == PARENT
    assert vertex.resources == {}

    storage.copy_folder(str(trained / "out/model"), f"{bucket}/model")
    assert churncast("cloud upload", "--no-wait") == f"{PARENT}/operations/1\n"
    with pytest.raises(ChurncastError, match="Invalid enum value T4"):
        churncast("cloud train", "--dry-run", "--set", "cloud.accelerator_type=T4")


def test_the_stand_in_refuses_a_request_without_a_required_field():
    request = api.CreateCustomJobRequest(parent=PARENT, custom_job={"display_name": "a"})
    assert list(missing_fields(request)) == ["custom_job.job_spec"]
