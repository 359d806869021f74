"""Reading and writing the JSON files in which the stages leave their results."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.outcomes.schema import Stored


def read_result[S: Stored](kind: type[S], path: str) -> S | None:
    """Read a stage's JSON result, or return None if it is missing or does not fit `kind`."""
    with suppress(ValidationError):
        return kind.model_validate_json(storage.read_text(path)) if storage.is_file(path) else None
    return None


def result_folder(path: str, name: str, index: str) -> str:
    """Return a stage's folder, given either that folder or the output folder around it.

    Args:
        path: The path that the user gave.
        name: The name of the stage's folder within an output folder, such as `model`.
        index: A file that the stage's folder always holds, such as `manifest.json`.
    """
    inner = storage.join(path, name)
    return inner if storage.is_file(storage.join(inner, index)) else path


def as_json(stored: Stored) -> str:
    """Serialise a stored object as the text of its JSON file."""
    return stored.model_dump_json(indent=1) + "\n"


def read_stored[S: Stored](kind: type[S], path: str, newest: int, cure: str) -> S:
    """Read a JSON file that has a `format_version`.

    Args:
        kind: The pydantic model to read it as.
        path: The file.
        newest: The highest format version that this release can read.
        cure: The advice to give if the file is missing or damaged.

    Raises:
        ChurncastError: The file is missing or damaged, or comes from a later release.
    """
    if not storage.is_file(path):
        storage.check_reachable(path)
        raise ChurncastError(f"{path} is not there. {cure}")
    try:
        values = json.loads(storage.read_text(path))
        if values["format_version"] <= newest:
            return kind.model_validate(values)
    except ValueError, KeyError, TypeError, ValidationError:
        raise ChurncastError(f"{path} is damaged, or is not churncast's. {cure}") from None
    raise ChurncastError(
        f"{path} has format version {values['format_version']}, but this churncast reads only up "
        f"to {newest}. Upgrade churncast."
    )


def digest(text: str) -> str:
    """Return a short hash of a text."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested dicts into one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat
