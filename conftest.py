"""Keeps Google's clients on loopback. It must run before any of them is imported."""

import os
import tempfile

_CLOSED_PORT = "127.0.0.1:9"
_EMPTY_FOLDER = tempfile.TemporaryDirectory()

os.environ.pop("GOOGLE_APPLICATION_CREDENTIALS", None)
os.environ.update(
    NO_GCE_CHECK="true",
    GCE_METADATA_HOST=_CLOSED_PORT,
    GCE_METADATA_ROOT=_CLOSED_PORT,
    GCE_METADATA_IP=_CLOSED_PORT,
    CLOUDSDK_CONFIG=_EMPTY_FOLDER.name,
    GOOGLE_CLOUD_PROJECT="test-project",
)
