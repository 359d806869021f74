"""A model that does not load is called damaged only if it is."""

import os
import resource
import shutil
import tempfile
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import tensorflow as tf

from churncore.errors import ChurncastError
from churncore.io import storage
from serving.models.saved_model import load_saved

SAMPLE = Path(__file__).parents[1] / "formats/2/model"
FILES = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
NOBODY = 65534


@pytest.fixture
def model():
    """A copy that any user can reach, which one in `tmp_path` is not."""
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copytree(SAMPLE, Path(folder), dirs_exist_ok=True)


def failure(folder):
    with pytest.raises(ChurncastError) as raised:
        load_saved(str(folder), None)
    return str(raised.value)


def assert_names_the_cause(message, cause):
    assert cause in message
    assert "damaged" not in message
    assert "Train" not in message


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", [None, 0, 100])
def test_a_file_that_is_missing_or_cut_short_is_damage(model, name, kept):
    if kept is None:
        (model / "saved_model" / name).unlink()
    else:
        os.truncate(model / "saved_model" / name, kept)
    message = failure(model)
    assert "is damaged" in message
    assert message.endswith("Train the model again.")


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_may_not_be_read_is_not_damage(model, name):
    (model / "saved_model" / name).chmod(0)
    user = os.geteuid()
    os.seteuid(user or NOBODY)  # Root may read any file.
    try:
        message = failure(model)
    finally:
        os.seteuid(user)
    assert_names_the_cause(message, "lack of permission")
    assert name in message


def test_a_temporary_disk_with_no_room_is_not_damage(bucket):
    storage.copy_folder(str(SAMPLE), bucket)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, limits[1]))
    try:
        message = failure(bucket)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_names_the_cause(message, "File too large")
    assert load_saved(bucket, None).signatures


def test_a_missing_temporary_folder_is_not_a_missing_model(bucket, tmp_path, monkeypatch):
    storage.copy_folder(str(SAMPLE), bucket)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert_names_the_cause(failure(bucket), str(tmp_path / "gone"))


@pytest.mark.parametrize(
    "error", [MemoryError(), tf.errors.ResourceExhaustedError(None, None, "OOM")]
)
def test_too_little_memory_is_not_damage(model, monkeypatch, error):
    def load(_):
        raise error

    monkeypatch.setattr(tf.saved_model, "load", load)
    assert_names_the_cause(failure(model), "out of memory")


@pytest.mark.parametrize(("status", "cause"), [(403, "PERMISSION_DENIED"), (503, "UNAVAILABLE")])
def test_a_bucket_that_refuses_or_is_down_is_not_damage(monkeypatch, status, cause):
    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()

    monkeypatch.setattr(storage, "_RETRY_TIME", timedelta(milliseconds=100))
    with HTTPServer(("127.0.0.1", 0), Failing) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever).start()
        try:
            message = failure("gs://bkt/model")
        finally:
            server.shutdown()
    assert_names_the_cause(message, cause)
