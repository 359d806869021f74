import logging
from pathlib import Path
from unittest.mock import Mock, create_autospec

import pytest
from apache_beam.runners.dataflow.dataflow_runner import (
    DataflowPipelineResult,
    DataflowRuntimeException,
)
from apache_beam.runners.worker.log_handler import FnApiLogRecordHandler

from churncore.console import note
from churncore.errors import ChurncastError
from churncore.execution.remote_jobs import IMAGE_BEAM, check_image, wait_for

ROOT = Path(__file__).parents[2]
FAILURE = """Dataflow pipeline failed. State: FAILED, Error:
Traceback (most recent call last):
  File "common.py", line 1, in process
churncore.errors.ChurncastError: a.csv has no column 'end'.
Name it. [while running 'Survey-ptransform-4']
"""


@pytest.fixture
def job():
    result = create_autospec(DataflowPipelineResult, instance=True, has_job=True)
    result.job_id.return_value = "2026_1"
    return result


def test_a_worker_s_message_comes_back_alone_after_the_job_s_link(job, capsys):
    job.wait_until_finish.side_effect = DataflowRuntimeException(FAILURE, job)
    with pytest.raises(ChurncastError, match=r"\Aa.csv has no column 'end'.\nName it.\Z"):
        wait_for(job, "shop", "us-east1")
    assert "dataflow/jobs/us-east1/2026_1?project=shop" in capsys.readouterr().err


def test_ctrl_c_cancels_the_job_and_waits_until_it_has_stopped(job):
    job.wait_until_finish.side_effect = [KeyboardInterrupt, DataflowRuntimeException("", job)]
    with pytest.raises(KeyboardInterrupt):
        wait_for(job, "shop", "us-east1")
    assert [call[0] for call in job.method_calls[-2:]] == ["cancel", "wait_until_finish"]


def test_a_worker_s_notes_go_to_beam_s_log_handler(monkeypatch, capsys):
    handler = object.__new__(FnApiLogRecordHandler)  # A whole one would connect to a service.
    handler.handle = Mock()
    monkeypatch.setattr(logging.getLogger(), "handlers", [handler])
    note("Set aside 3 rows.")
    assert handler.handle.call_args.args[0].getMessage() == "Set aside 3 rows."
    assert not capsys.readouterr().err


def test_the_launcher_needs_the_image_s_beam():
    python = (ROOT / ".python-version").read_text().strip()
    assert f"beam_python{python}_sdk:{IMAGE_BEAM} " in (ROOT / "Dockerfile").read_text()
    assert f"apache-beam=={IMAGE_BEAM}\n" in (ROOT / "constraints.txt").read_text()
    check_image("example.com/churncast:beam-9.1.0", "9.1.0")
    with pytest.raises(ChurncastError, match=f"pip install apache-beam=={IMAGE_BEAM}"):
        check_image("example.com/churncast", "9.1.0")
