"""Submitting training, tuning, deployment and prediction jobs to Vertex AI, and awaiting them."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

from churncast.contact_list.files import keep_unrecorded_list
from churncast.jobs.stale_results import OF_A_MODEL, retire
from churncast.vertex import requests
from churncore.artifacts.json_files import read_result
from churncore.artifacts.manifest import MANIFEST, Manifest, read_manifest
from churncore.artifacts.records import SUFFIX
from churncore.artifacts.summary import read_summary
from churncore.config import Config
from churncore.config.request import Request
from churncore.console import note, progress
from churncore.errors import ChurncastError, requires_extra
from churncore.io import storage
from churncore.io.gcp import explained, grpc_client, project_or_default
from churncore.io.tables import bigquery
from churncore.io.tables.reading import is_bigquery
from churncore.outcomes.kinds import seams_of

with requires_extra("gcp"):
    from google.api_core import retry
    from google.cloud import aiplatform_v1 as api
    from google.protobuf import json_format

_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED", "PARTIALLY_SUCCEEDED")
_LONGEST_PAUSE = 30


@dataclass(frozen=True)
class Vertex:
    """Runs one config's jobs on Vertex AI. Each method returns the text to show the user.

    Attributes:
        config: The job's config.
        dry_run: Send nothing, and return the requests as JSON.
        wait: Wait for the job and return its result. Otherwise its resource name is returned.
    """

    config: Config
    dry_run: bool
    wait: bool

    def train(self) -> str:
        """Train on the records in the output folder. The result is the model's folder."""
        request = self._request(
            api.CreateCustomJobRequest, custom_job=requests.training_job(self.config)
        )
        if self.dry_run:
            return _shown(request)
        read_summary(storage.join(self.config.output, "data"), self.config)
        # Old results are retired now, since this process may be gone when the job finishes.
        keep_unrecorded_list(self.config)
        retire(self.config.output, OF_A_MODEL)
        job = self._run("custom_job", request)
        return storage.join(self.config.output, "model") if self.wait else str(job.name)

    def tune(self) -> str:
        """Search the config's `tuning` space, with a model per trial. The result is the best."""
        request = self._request(
            api.CreateHyperparameterTuningJobRequest,
            hyperparameter_tuning_job=requests.tuning_job(self.config),
        )
        if self.dry_run:
            return _shown(request)
        read_summary(storage.join(self.config.output, "data"), self.config).require_validation()
        job = self._run("hyperparameter_tuning_job", request)
        if not self.wait:
            return str(job.name)
        scored = [trial for trial in job.trials if trial.final_measurement.metrics]
        if not scored:
            raise ChurncastError(f"No trial of {job.name} reported its loss. See the job's logs.")
        best = min(scored, key=lambda trial: trial.final_measurement.metrics[0].value)
        loss = best.final_measurement.metrics[0].value
        settings = " ".join(f"--set '{p.parameter_id}={p.value}'" for p in best.parameters)
        return (
            f"Best trial: {best.id}, validation loss {loss:.4f}\n"
            f"Settings:   {settings}\n"
            f"Model:      {storage.join(self.config.output, 'tuning', best.id, 'model')}"
        )

    def upload(self, deploy: bool) -> str:
        """Register the output folder's model and, if `deploy`, serve it from a new endpoint."""
        upload = self._request(api.UploadModelRequest, model=requests.model(self.config))
        # A shared endpoint would take requests of only 1.5 MB.
        dedicated = {"display_name": self.config.cloud.name, "dedicated_endpoint_enabled": True}
        create = self._request(api.CreateEndpointRequest, endpoint=dedicated)

        def deployment(endpoint: str, model: str) -> Any:
            deployed = requests.deployed_model(self.config, model)
            return api.DeployModelRequest(
                endpoint=endpoint, deployed_model=deployed, traffic_split={"0": 100}
            )

        if self.dry_run:
            return _shown(upload, *([create, deployment("ENDPOINT", "MODEL")] if deploy else []))
        read_manifest(upload.model.artifact_uri)
        with explained("Vertex AI"):
            operation = self._client(api.ModelServiceClient).upload_model(upload)
            if not self.wait and not deploy:
                return str(operation.operation.name)
            model = _result("Registering", operation).model
            if not deploy:
                return str(model)
            endpoints = self._client(api.EndpointServiceClient)
            endpoint = _result("Making an endpoint", endpoints.create_endpoint(create)).name
            note(f"{endpoint} is billed by the hour until its model is undeployed.")
            operation = endpoints.deploy_model(deployment(endpoint, model))
            if self.wait:
                _result("Deploying", operation)
        return f"{model}\n{endpoint}"

    def predict(self, model: str, source: str, output: str, as_of: date | None) -> str:
        """Run a batch prediction job. The result is the location of the predictions.

        Args:
            model: A registered model's id, or its full resource name.
            source: TFRecord or JSON Lines files at `gs://`, or a table at `bq://`.
            output: A `gs://` folder or a `bq://` destination.
            as_of: The date on which tenures are measured, or None for today. Records take none.

        Raises:
            ChurncastError: The input is a transaction log, the job fails, or some rows are not
                scored.
        """
        name = model if "/" in model else f"{self._parent()}/models/{model}"
        if source.endswith(SUFFIX):
            Request(as_of=as_of).refuse_dates()
        elif not seams_of(self.config.data.kind).feature_source.row_for_row:
            raise ChurncastError(
                "Vertex AI would cut a customer's history between requests. Score a log with "
                "`churncast predict`, on Dataflow if it is large."
            )
        # One date for the whole job, even if it runs past midnight.
        parameters = {"as_of": (as_of or date.today()).isoformat(), "keep_bad_rows": True}
        parameters |= self.config.model_dump(include={"horizons", "threshold"}, exclude_none=True)
        if is_bigquery(source):
            parameters["absent_is_null"] = True
        written = output if self.dry_run else self._checked_tables(source, output)
        job = requests.prediction_job(self.config, name, source, written, parameters)
        request = self._request(api.CreateBatchPredictionJobRequest, batch_prediction_job=job)
        if self.dry_run:
            return _shown(request)
        done = self._run("batch_prediction_job", request)
        if not self.wait:
            return str(done.name)
        if failed := done.completion_stats.failed_count:
            cause = done.partial_failures[0].message if done.partial_failures else ""
            raise ChurncastError(f"{done.name}: {failed:,} rows were not scored. {cause}")
        if written != output:
            bigquery.move_table(written, output, self.config.cloud.project)
            return output
        place = done.output_info
        return str(
            place.gcs_output_directory
            or f"{place.bigquery_output_dataset}.{place.bigquery_output_table}"
        )

    def _checked_tables(self, source: str, output: str) -> str:
        """Check a batch job's BigQuery tables, and return where Vertex AI is to write.

        It refuses a table that exists, so one to be replaced is first written under another name.
        """
        config, project = self.config, self.config.cloud.project
        manifest = read_result(Manifest, storage.join(config.output, "model", MANIFEST))
        if manifest and is_bigquery(source):  # The server cannot tell a null from a missing column.
            (table,) = bigquery.table_parts(source, project)
            for feature in manifest.table.feature_source.input_schema.features:
                table.require(feature.name)
        names_a_table = is_bigquery(output) and output.count(".") >= 2
        if not (names_a_table and bigquery.check_destination(output, project, config.overwrite)):
            return output
        if not self.wait:
            raise ChurncastError(f"{output} is replaced when the job ends. Leave out --no-wait.")
        return f"{output}_{uuid.uuid4().hex[:8]}"

    def _parent(self) -> str:
        cloud = self.config.cloud
        return f"projects/{project_or_default(cloud.project)}/locations/{cloud.region}"

    def _request(self, kind: Any, **fields: Any) -> Any:
        request = kind()
        try:
            json_format.ParseDict({"parent": self._parent(), **fields}, kind.pb(request))
        except json_format.ParseError as error:
            raise ChurncastError(f"cloud: {str(error).splitlines()[0]}") from None
        return request

    def _client(self, kind: Any) -> Any:
        options = {"api_endpoint": f"{self.config.cloud.region}-aiplatform.googleapis.com"}
        return grpc_client(kind, "VERTEX_EMULATOR_HOST", client_options=options)

    def _run(self, kind: str, request: Any) -> Any:
        client = self._client(api.JobServiceClient)
        with explained("Vertex AI"):
            job = getattr(client, f"create_{kind}")(request)
            if not self.wait:
                return job
            note(f"Started {job.name}. It goes on if you stop waiting.")
            get = getattr(client, f"get_{kind}")
            job = _polled("Vertex AI", lambda: _with_state(get(name=job.name, retry=retry.Retry())))
        if job.state != api.JobState.JOB_STATE_SUCCEEDED:
            raise ChurncastError(f"{job.name} ended as {job.state.name}: {job.error.message}")
        return job


def _with_state(job: Any) -> tuple[Any, str]:
    """The job if it has ended and else None, and the name of its state."""
    state = job.state.name.removeprefix("JOB_STATE_")
    return job if state in _ENDED else None, state.lower()


def _result(title: str, operation: Any) -> Any:
    return _polled(title, lambda: (operation if operation.done() else None, "running")).result()


def _polled(title: str, look: Callable[[], tuple[Any, str]]) -> Any:
    """Call `look` with exponential back-off until its (result, status) pair has a result."""
    pause = 0.25
    with progress(title, None, "s,") as advance:
        while (found := look())[0] is None:
            time.sleep(pause)
            advance(int(pause), found[1])
            pause = min(2 * pause, _LONGEST_PAUSE)
    return found[0]


def _shown(*messages: Any) -> str:
    """Format API requests as JSON, for a dry run."""
    dicts = [
        json.loads(
            type(message).to_json(
                message, use_integers_for_enums=False, always_print_fields_with_no_presence=False
            )
        )
        for message in messages
    ]
    return json.dumps(dicts[0] if len(dicts) == 1 else dicts, indent=2)
