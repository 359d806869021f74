"""Credentials and clients for Google Cloud, and its errors as ours."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from churncore.errors import ChurncastError, extra

with extra("gcp"):
    import google.auth
    import grpc
    from google.api_core import exceptions
    from google.auth.credentials import AnonymousCredentials
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.storage import Client as StorageClient

_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


def credentials(emulator_variable: str) -> Any:
    """The default credentials, or none if this environment variable names a stand-in."""
    return AnonymousCredentials() if os.environ.get(emulator_variable) else _default()[0]


def project_or_default(project: str | None) -> str:
    """The project that is billed."""
    if found := project or os.environ.get("GOOGLE_CLOUD_PROJECT") or _default()[1]:
        return str(found)
    raise ChurncastError(
        "No Google Cloud project is set. Set cloud.project or GOOGLE_CLOUD_PROJECT."
    )


def grpc_client(kind: Any, emulator_variable: str, **options: Any) -> Any:
    """A client of a gRPC service, or of the stand-in that this environment variable names."""
    if host := os.environ.get(emulator_variable):
        channel = grpc.insecure_channel(host, [("grpc.max_receive_message_length", -1)])
        return kind(transport=kind.get_transport_class("grpc")(channel=channel))
    return kind(credentials=_default()[0], **options)


def names_in_bucket(folder: str) -> dict[str, bool]:
    """The names directly in `bucket/folder`, in order, each with whether it is a file."""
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
    """Give an error that the client's own retries did not cure as one message on its subject."""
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
def _default() -> tuple[Any, str | None]:
    try:
        found, project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    except GoogleAuthError:
        raise ChurncastError(f"No Google Cloud credentials were found. {_SIGN_IN}") from None
    return found, project
