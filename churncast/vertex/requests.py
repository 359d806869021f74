"""Building the bodies of Vertex AI API requests from a config. Nothing here talks to Google."""

import json
from typing import Any

from churncore.artifacts.manifest import TUNING_METRIC
from churncore.artifacts.records import SUFFIX
from churncore.config import Config, Range, Tuning
from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.tables.reading import is_bigquery

Json = dict[str, Any]

_PORT = 8080


def training_job(config: Config) -> Json:
    """A `CustomJob` that trains on the records in the output folder."""
    return {"display_name": config.cloud.name, "job_spec": _job_spec(config, config.output)}


def tuning_job(config: Config) -> Json:
    """A `HyperparameterTuningJob` over the space that `churncast tune` searches."""
    parameters = [_parameter(key, choice) for key, choice in config.tuning.space.items()]
    return {
        "display_name": config.cloud.name,
        "study_spec": {
            "metrics": [{"metric_id": TUNING_METRIC, "goal": "MINIMIZE"}],
            "parameters": parameters,
        },
        "max_trial_count": config.tuning.trials,
        "parallel_trial_count": min(config.cloud.parallel_trials, config.tuning.trials),
        "trial_job_spec": _job_spec(
            config, storage.join(config.output, "tuning"), "--report-metric"
        ),
    }


def model(config: Config) -> Json:
    """A `Model` that serves the model in the output folder."""
    return {
        "display_name": config.cloud.name,
        "artifact_uri": storage.join(_in_storage(config.output, "output"), "model"),
        "container_spec": {
            "image_uri": _image(config),
            "command": ["python", "-m", "churncast", "serve", "--host", "0.0.0.0"],
            "ports": [{"container_port": _PORT}],
            "predict_route": "/predict",
            "health_route": "/health",
        },
    }


def deployed_model(config: Config, name: str) -> Json:
    """A `DeployedModel` for the registered model whose resource name is `name`."""
    resources = {"machine_spec": _serving_machine(config), "min_replica_count": 1}
    resources["max_replica_count"] = config.cloud.max_replica_count
    return {"model": name, "dedicated_resources": resources} | _account(config)


def prediction_job(config: Config, name: str, source: str, output: str, parameters: Json) -> Json:
    """A `BatchPredictionJob` for a registered model.

    Args:
        config: The job's config, whose `cloud` section gives the machines.
        name: The model's resource name.
        source: TFRecord or JSON Lines files at `gs://`, or a table at `bq://`.
        output: A `gs://` folder or a `bq://` destination.
        parameters: The prediction options that are sent with every request to the model.
    """
    if is_bigquery(source):
        reading = {"instances_format": "bigquery", "bigquery_source": {"input_uri": source}}
    elif _in_storage(source, "The input").endswith((SUFFIX, ".jsonl")):
        kind = "tf-record" if source.endswith(SUFFIX) else "jsonl"
        reading = {"instances_format": kind, "gcs_source": {"uris": [source]}}
    else:
        raise ChurncastError(
            f"{source}: give bq://..., or gs:// files that end in {SUFFIX} or .jsonl."
        )
    if is_bigquery(output):
        writing = {"predictions_format": "bigquery", "bigquery_destination": {"output_uri": output}}
    else:
        folder = {"output_uri_prefix": _in_storage(output, "The output")}
        writing = {"predictions_format": "jsonl", "gcs_destination": folder}
    job = {
        "display_name": config.cloud.name,
        "model": name,
        "input_config": reading,
        "output_config": writing,
        "model_parameters": parameters,
        "dedicated_resources": {
            "machine_spec": _serving_machine(config),
            "starting_replica_count": config.cloud.workers,
        },
        "manual_batch_tuning_parameters": {"batch_size": 1000},
    }
    # By default BigQuery's rows reach the model as arrays without column names. As objects they
    # keep their names, and the id is passed on to each prediction.
    objects = {"instance_config": {"instance_type": "object"}} if is_bigquery(source) else {}
    return job | objects | _account(config)


def _job_spec(config: Config, output: str, *flags: str) -> Json:
    cloud = config.cloud
    settings = config.model_dump(
        include={"model", "training", "calibration", "seed"}, exclude_defaults=True
    )
    # These are sent even at their defaults, or else the values stored with the records would apply.
    settings |= config.model_dump(include={"horizons", "threshold"})
    arguments = [f"--input-dir={_in_storage(config.output, 'output')}/data", *flags]
    arguments += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    machine: Json = {"machine_type": cloud.machine_type}
    if cloud.accelerator_type:
        machine |= {"accelerator_type": cloud.accelerator_type, "accelerator_count": 1}
        arguments.append("--require-gpu")
    disk = {"disk_spec": {"boot_disk_size_gb": cloud.disk_gb}} if cloud.disk_gb else {}
    container = {
        "image_uri": _image(config),
        "command": ["python", "-m", "trainer.task"],
        "args": arguments,
    }
    # The first worker pool holds only the chief, and the second the other workers.
    pools = [
        {"machine_spec": machine, "replica_count": count, "container_spec": container} | disk
        for count in (1, cloud.workers - 1)
        if count
    ]
    return {
        "worker_pool_specs": pools,
        "base_output_directory": {"output_uri_prefix": output},
        "scheduling": {"restart_job_on_worker_restart": cloud.workers > 1},
    } | _account(config)


def _parameter(key: str, choice: Range | list[Any]) -> Json:
    if isinstance(choice, list):
        values = [json.dumps(value, separators=(",", ":")) for value in choice]
        return {"parameter_id": key, "categorical_value_spec": {"values": values}}
    kind, number = ("integer", int) if Tuning.is_whole(key) else ("double", float)
    return {
        "parameter_id": key,
        f"{kind}_value_spec": {"min_value": number(choice.low), "max_value": number(choice.high)},
        "scale_type": "UNIT_LOG_SCALE" if choice.log else "UNIT_LINEAR_SCALE",
    }


def _serving_machine(config: Config) -> Json:
    return {"machine_type": config.cloud.serving_machine_type}


def _account(config: Config) -> Json:
    return {"service_account": config.cloud.service_account} if config.cloud.service_account else {}


def _image(config: Config) -> str:
    if not config.cloud.image:
        raise ChurncastError("Set cloud.image to an image built from churncast's Dockerfile.")
    return config.cloud.image


def _in_storage(path: str, what: str) -> str:
    if not path.startswith("gs://"):
        raise ChurncastError(f"{what} is {path}, where Vertex AI cannot reach it. Use gs://.")
    return path.rstrip("/")
