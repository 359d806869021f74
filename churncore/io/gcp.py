"""Credentials and clients for Google Cloud, and translation of its errors to `ChurncastError`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from churncore.errors import ChurncastError, requires_extra

with requires_extra("gcp"):
    import google.auth
    import grpc
    from google.api_core import exceptions
    from google.auth.credentials import AnonymousCredentials
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.storage import Client as StorageClient

_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


def credentials(emulator_variable: str) -> Any:
    """Return the default credentials, or anonymous ones if `emulator_variable` is set.

    Args:
        emulator_variable: The environment variable that holds the host of the service's emulator.
    """
    return (
        AnonymousCredentials() if os.environ.get(emulator_variable) else _default_credentials()[0]
    )


def project_or_default(project: str | None) -> str:
    """Return the project to bill: `project`, else GOOGLE_CLOUD_PROJECT, else the credentials'."""
    if found := project or os.environ.get("GOOGLE_CLOUD_PROJECT") or _default_credentials()[1]:
        return str(found)
    raise ChurncastError(
        "No Google Cloud project is set. Set cloud.project or GOOGLE_CLOUD_PROJECT."
    )


def grpc_client(kind: Any, emulator_variable: str, **options: Any) -> Any:
    """Create a client of a gRPC service, or of its emulator.

    Args:
        kind: The client's class.
        emulator_variable: The environment variable that, if set, holds the emulator's host.
        **options: Passed to the client of the real service.
    """
    if host := os.environ.get(emulator_variable):
        channel = grpc.insecure_channel(host, [("grpc.max_receive_message_length", -1)])
        return kind(transport=kind.get_transport_class("grpc")(channel=channel))
    return kind(credentials=_default_credentials()[0], **options)


def names_in_bucket(folder: str) -> dict[str, bool]:
    """List one level of `bucket/folder`, as sorted names mapped to whether each is a file."""
    bucket, _, prefix = f"{folder}/".partition("/")
    client = _storage_client(os.environ.get("STORAGE_EMULATOR_HOST"))
    with explained(f"gs://{folder}"):
        listing = client.list_blobs(bucket, prefix=prefix, delimiter="/")
        # The folders are known only once every page of files has been read.
        paths = [blob.name for blob in listing] + list(listing.prefixes)
    names = {path.removeprefix(prefix).rstrip("/"): not path.endswith("/") for path in paths}
    names.pop("", None)  # The folder's own marker object.
    return dict(sorted(names.items()))


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Turn a Google Cloud error in the block into a short `ChurncastError` about `subject`.

    Errors arrive here only after the client's own retries have failed.
    """
    try:
        yield
    except (GoogleAuthError, exceptions.Unauthorized) as error:
        raise ChurncastError(
            f"{subject}: the credentials were refused ({error}). {_SIGN_IN}"
        ) from None
    except exceptions.GoogleAPIError as error:
        reason = getattr(error, "errors", None) and error.errors[0]
        text = reason.get("message") if isinstance(reason, dict) else None
        cure = (
            "\nSee the roles in docs/cloud.md." if isinstance(error, exceptions.Forbidden) else ""
        )
        raise ChurncastError(
            f"{subject}: {text or getattr(error, 'message', error)}{cure}"
        ) from None


@cache
def _storage_client(emulator: str | None) -> Any:
    endpoint = f"http://{emulator}" if emulator and "://" not in emulator else emulator
    return StorageClient(
        project=None,
        credentials=credentials("STORAGE_EMULATOR_HOST"),
        client_options={"api_endpoint": endpoint},
    )


@cache
def _default_credentials() -> tuple[Any, str | None]:
    try:
        found, project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    except GoogleAuthError:
        raise ChurncastError(f"No Google Cloud credentials were found. {_SIGN_IN}") from None
    return found, project
