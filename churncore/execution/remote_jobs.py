"""Waiting for a pipeline that runs on other machines, and explaining how it failed."""

import re
from contextlib import suppress
from typing import Any

from churncore.console import note
from churncore.errors import ChurncastError

IMAGE_BEAM = "2.79.0"
"""The version of Beam in the Dockerfile's image."""
_WORKER_ERROR = re.compile(
    r"ChurncastError: (.*?)(?: \[while running|\n\n|\nTraceback|\Z)", re.DOTALL
)


def check_image(image: str, beam_version: str) -> None:
    """Refuse to launch workers that would stop at once, because their Beam is not this one."""
    if beam_version != IMAGE_BEAM and beam_version not in image:
        raise ChurncastError(
            f"This is Beam {beam_version}, and churncast's image has {IMAGE_BEAM}. The two must be "
            f"equal. Run: pip install apache-beam=={IMAGE_BEAM}\n"
            f"If you built the image with {beam_version}, put that version in its tag."
        )


def wait_for(result: Any, project: str | None, region: str | None) -> None:
    """Wait for a submitted pipeline. If this process is stopped, the job is cancelled.

    Raises:
        ChurncastError: The job failed, with the worker's own message if the input was at fault.
    """
    if getattr(result, "has_job", False):
        note(
            f"Started the Dataflow job {result.job_id()}: https://console.cloud.google.com/"
            f"dataflow/jobs/{region}/{result.job_id()}?project={project}"
        )
    try:
        result.wait_until_finish()
    except KeyboardInterrupt:
        note("Cancelling the job. Its unfinished files are deleted once it has stopped.")
        result.cancel()
        with suppress(Exception):  # Beam reports a cancelled job as one that failed.
            result.wait_until_finish()
        raise
    except Exception as error:
        if found := _WORKER_ERROR.search(str(error)):
            raise ChurncastError(found[1].strip()) from None
        last = str(error).strip().splitlines()[-1:]
        raise ChurncastError(f"The job failed. See its logs. {' '.join(last)}") from None
