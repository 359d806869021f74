"""Before any import: Google's clients stay on loopback, and threads are few."""

import gc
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

# The tests run in two processes, and an idle thread of a numerical library spins on the other's
# core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Each collection would walk all of TensorFlow's objects.
gc.set_threshold(200_000)
