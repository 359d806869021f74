import json
import subprocess
import sys

import pandas as pd
import pytest

from churncast.jobs.predict import predict as predict_job
from churncast.jobs.preprocess import preprocess as preprocess_job
from churncore.config.loading import load_config
from churncore.config.request import Request
from churncore.errors import ChurncastError
from churncore.execution.beam_options import Runner
from churncore.io import storage

# Even with --no_auth, Beam would spend 20 s looking for credentials.
WITHOUT_CREDENTIALS = """
import google.auth, google.auth.credentials, runpy
google.auth.default = lambda *_, **__: (google.auth.credentials.AnonymousCredentials(), None)
runpy.run_module("churncast", run_name="__main__")
"""
# The package's own files must be the ones imported, and must be all that the pipelines need.
IMPORT_THE_PIPELINES = """
import sys
sys.path.insert(0, "site")
import preprocessor.pipeline, serving.batch.pipeline, churncore.io.tables.bigquery
assert all("site" in m.__file__.split("/") for m in (preprocessor, serving, churncore))
"""


def test_both_jobs_stage_with_a_package_that_installs(trained, bucket, tmp_path, python):
    storage.copy(str(trained / "customers.csv"), f"{bucket}/c.csv")
    storage.copy_folder(str(trained / "out/model"), f"{bucket}/model")
    flags = "--runner DataflowRunner --project test-project --region us-central1 --no_auth"
    flags += f" --temp_location {bucket}/tmp --staging_location {bucket}/staging"
    changes = ["--set", f"data.source={bucket}/c.csv", "--set", f"output={bucket}/out"]
    commands = {
        "Second pass": ["preprocess", trained / "config.yaml", *changes],
        "Score": ["predict", f"{bucket}/model", f"{bucket}/c.csv", f"{bucket}/p.csv"],
    }
    for step, command in commands.items():
        result = python(
            "-c",
            WITHOUT_CREDENTIALS,
            *command,
            *flags.split(),
            "--template_location",
            f"{bucket}/job",
        )
        assert result.returncode == 0, result.stderr
        assert "churncast-" in json.dumps(json.loads(storage.read_text(f"{bucket}/job")))
        graphs = [name for name in storage.files_in(bucket) if name.endswith("pipeline.pb")]
        assert any(step.encode() in storage.open_file(f"{bucket}/{name}").read() for name in graphs)

    package = next(name for name in storage.files_in(bucket) if name.endswith(".tar.gz"))
    local = storage.copy(f"{bucket}/{package}", str(tmp_path / package.rpartition("/")[2]))
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run(
        [*install, "--target", tmp_path / "site", local], check=True, capture_output=True
    )
    result = python("-c", IMPORT_THE_PIPELINES, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_every_bundle_may_run_twice(trained, tmp_path):
    twice = ["--runner=FnApiRunner", "--direct_runner_bundle_repeat=1"]
    summary = preprocess_job(load_config(trained / "config.yaml", [f"output={tmp_path}"]), twice)
    assert summary.rows == 6000
    assert len(list(tmp_path.glob("data/*/*.tfrecord"))) == 3
    output = tmp_path / "p.csv"
    predict_job(str(trained / "out"), str(trained / "customers.csv"), str(output), Request(), twice)
    assert pd.read_csv(output).equals(pd.read_csv(trained / "out/predictions.csv"))


def test_the_beam_section_becomes_flags_that_the_command_line_overrides():
    options = {
        "runner": "DataflowRunner",
        "no_auth": "true",
        "streaming": False,
        "experiments": ["a", "b"],
    }
    runner = Runner.of(options, ["--runner", "FnApiRunner"])
    assert runner.flags[:4] == (
        "--runner=DataflowRunner",
        "--no_auth",
        "--experiments=a",
        "--experiments=b",
    )
    assert not runner.is_remote


def options_of(section, *flags):
    """The options that Beam's pipeline ends up with."""
    with Runner.of({"runner": "FnApiRunner", **section}, flags).beam_flow() as flow:
        return flow._pipeline.options.get_all_options(retain_unknown_options=True)


@pytest.mark.parametrize("false", [False, "false"])
def test_a_false_in_the_beam_section_reaches_beam(false):
    with_a_negation = ["use_public_ips", "save_main_session", "direct_runner_use_stacked_bundle"]
    names = [*with_a_negation, "streaming", "no_auth", "dry_run"]
    options = options_of(dict.fromkeys(names, false))
    assert {name: options[name] for name in names} == dict.fromkeys(names, False)


def test_a_false_negation_leaves_the_option_on():
    options = options_of({"no_pipeline_type_check": False, "no_use_public_ips": False})
    assert (options["pipeline_type_check"], options["use_public_ips"]) == (True, None)


def test_a_flag_overrides_a_false():
    assert options_of({"use_public_ips": False}, "--use_public_ips")["use_public_ips"] is True


def test_a_false_that_beam_does_not_know_is_passed_on_with_a_note(capsys):
    assert options_of({"object_reuse": False})["object_reuse"] == "false"
    assert "Beam has no option 'object_reuse'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("section", "flags", "message"),
    [
        ({"enable_streaming_engine": False}, [], "beam.enable_streaming_engine cannot be false"),
        ({"num_workers": False}, [], "beam.num_workers cannot be false"),
        ({}, ["--use_public_ips", "false"], "Write --no_use_public_ips"),
    ],
)
def test_a_false_that_beam_would_ignore_is_refused(section, flags, message):
    with pytest.raises(ChurncastError, match=message):
        options_of(section, *flags)


def test_a_staged_job_without_public_addresses_asks_for_private_ones(trained, bucket, python):
    storage.copy(str(trained / "customers.csv"), f"{bucket}/c.csv")
    section = "runner: DataflowRunner, project: test-project, region: us-central1, no_auth: true"
    section += f", temp_location: '{bucket}/tmp', template_location: '{bucket}/job'"
    changes = [f"data.source={bucket}/c.csv", f"output={bucket}/out", f"beam={{{section}}}"]
    sets = [f"--set={change}" for change in (*changes, "beam.use_public_ips=false")]
    result = python("-c", WITHOUT_CREDENTIALS, "preprocess", trained / "config.yaml", *sets)
    assert result.returncode == 0, result.stderr
    assert "WORKER_IP_PRIVATE" in storage.read_text(f"{bucket}/job")


def test_a_local_path_for_remote_workers_and_a_mistyped_option_are_refused(trained):
    config = load_config(trained / "config.yaml")
    with pytest.raises(ChurncastError, match="workers cannot reach it"):
        preprocess_job(config, ["--runner=DataflowRunner"])
    with pytest.raises(ChurncastError, match="--horizon is not an argument"):
        preprocess_job(config, ["--horizon", "30"])
