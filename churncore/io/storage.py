"""File operations that work alike on local paths and on `gs://` paths in Cloud Storage."""

import fnmatch
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache

import pyarrow as pa
from pyarrow import fs

from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map

_RETRY_TIME = timedelta(minutes=2)
_WILDCARD = re.compile(r"[*?\[]")


def locate(path: str) -> tuple[fs.FileSystem, str]:
    """Return the Arrow file system that holds `path`, and the path within that file system."""
    if path.startswith("gs://"):
        return _cloud_storage(os.environ.get("STORAGE_EMULATOR_HOST")), path[5:].rstrip("/")
    if "://" in path:
        raise ChurncastError(f"{path}: a path here is local, or starts with gs://.")
    return fs.LocalFileSystem(), os.path.abspath(path)


@cache
def _cloud_storage(emulator: str | None) -> fs.FileSystem:
    if emulator:
        scheme, _, host = emulator.rpartition("://")
        options = {"anonymous": True, "scheme": scheme or "http", "endpoint_override": host}
        return fs.GcsFileSystem(retry_time_limit=_RETRY_TIME, **options)

    from churncore.io.gcp import credentials

    # Arrow finds the same credentials, but without them it would retry for minutes.
    credentials("STORAGE_EMULATOR_HOST")
    return fs.GcsFileSystem(retry_time_limit=_RETRY_TIME)


def check_reachable(path: str) -> None:
    """Raise `ChurncastError` if `path` is in a bucket that is missing or cannot be listed."""
    system, inner = locate(path)
    if "://" in path:
        bucket = inner.partition("/")[0]
        with _explained(f"gs://{bucket}"):
            system.get_file_info(fs.FileSelector(bucket))


@contextmanager
def local_copies(paths: Sequence[str]) -> Iterator[list[str]]:
    """Yield a local path for each file, for libraries that cannot read from Cloud Storage.

    Remote files are downloaded to a temporary folder, which is deleted after the block.
    """
    with tempfile.TemporaryDirectory() as folder:

        def local(numbered: tuple[int, str]) -> str:
            number, path = numbered
            return copy(path, join(folder, str(number))) if "://" in path else path

        yield list(ordered_map(local, enumerate(paths)))


@contextmanager
def mirrored(folder: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield a local copy of a folder, and a function that uploads the copy back to it.

    A folder that is already local is created if needed and used directly, and the function does
    nothing.
    """
    if "://" not in folder:
        os.makedirs(folder, exist_ok=True)
        yield folder, lambda: None
        return
    with tempfile.TemporaryDirectory() as local:
        copy_folder(folder, local)
        yield local, lambda: copy_folder(local, folder)


def copy(source: str, target: str) -> str:
    """Copy a file's bytes between any two file systems, and return `target`."""
    system, inner = _with_folder(target)
    with open_file(source) as original, system.open_output_stream(inner, None) as file:
        shutil.copyfileobj(original, file, 1 << 22)
    return target


def copy_folder(source: str, target: str) -> None:
    """Copy every file below the folder `source` to the same relative path below `target`."""
    for name in files_in(source):
        copy(join(source, name), join(target, name))


def join(folder: str, *names: str) -> str:
    """Join a folder and names into a path, with forward slashes."""
    return posixpath.join(folder, *names)


def is_file(path: str) -> bool:
    """Whether there is a file at `path`."""
    system, inner = locate(path)
    with _explained(path):
        return bool(system.get_file_info(inner).is_file)


def size(path: str) -> int:
    """Return a file's size in bytes."""
    system, inner = locate(path)
    return int(system.get_file_info(inner).size)


def lies_in(path: str, folder: str) -> bool:
    """Whether `path` is `folder` itself or lies below it."""
    inner, outer = (name if "://" in name else os.path.realpath(name) for name in (path, folder))
    return f"{inner}/".startswith(outer.rstrip("/") + "/")


def names_in(folder: str, recursive: bool = True) -> dict[str, bool]:
    """List the files and folders below a folder.

    Args:
        folder: The folder to list. One that does not exist gives an empty result.
        recursive: Whether to list the contents of sub-folders too.

    Returns:
        Sorted paths, relative to `folder`, each mapped to whether it is a file.
    """
    system, inner = locate(folder)
    if system.get_file_info(inner).type != fs.FileType.Directory:
        return {}
    if "://" in folder and not recursive:
        from churncore.io.gcp import names_in_bucket

        # Arrow's listing of one level omits every folder that has no marker object.
        return names_in_bucket(inner)
    found = system.get_file_info(fs.FileSelector(inner, recursive=recursive))
    return dict(sorted((posixpath.relpath(info.path, inner), info.is_file) for info in found))


def files_in(folder: str) -> list[str]:
    """Return the sorted paths of all files below a folder, relative to that folder."""
    return [name for name, is_a_file in names_in(folder).items() if is_a_file]


def matching(pattern: str) -> list[str]:
    """Expand a file, a folder or a glob into a list of files.

    A folder gives all files below it, except under names that start with `.` or `_`.
    """
    if is_file(pattern):
        return [pattern]
    if names := files_in(pattern):
        return [join(pattern, name) for name in names if not re.search(r"(^|/)[._]", name)]
    folder, name = posixpath.split(pattern.rstrip("/"))
    if not _WILDCARD.search(pattern):
        return []
    return [
        path
        for parent in _folders(folder)
        for entry in fnmatch.filter(names_in(parent or ".", recursive=False), name)
        if not entry.startswith(".")
        for path in matching(join(parent, entry))
    ]


def _folders(pattern: str) -> list[str]:
    """Expand the wildcards in the folder part of a glob."""
    if not _WILDCARD.search(pattern) or names_in(pattern, recursive=False):
        return [pattern]
    folder, name = posixpath.split(pattern)
    return [
        join(parent, entry)
        for parent in _folders(folder)
        for entry in fnmatch.filter(names_in(parent or ".", recursive=False), name)
        # As in a shell, a wildcard skips hidden folders, such as a killed run's staging folder.
        if name.startswith(".") or not entry.startswith(".")
    ]


def open_stream(path: str) -> pa.NativeFile:
    """Open a file for sequential reading, decompressing it if its suffix (`.gz`) says to."""
    system, inner = locate(path)
    return system.open_input_stream(inner)


def open_file(path: str) -> pa.NativeFile:
    """Open a file for random-access reading, without decompressing it."""
    system, inner = locate(path)
    return system.open_input_file(inner)


def create(path: str) -> pa.NativeFile:
    """Open a file for writing, creating its folder. A suffix such as `.gz` compresses it."""
    system, inner = _with_folder(path)
    return system.open_output_stream(inner)


def read_bytes(path: str) -> bytes:
    """Read a file's bytes as they are stored, without decompressing them."""
    with open_file(path) as file:
        return bytes(file.read())


def read_text(path: str) -> str:
    """Read a UTF-8 text file."""
    with open_stream(path) as file:
        return str(file.read(), "utf-8")


def write_text(path: str, text: str) -> None:
    """Write a UTF-8 text file."""
    with create(path) as file:
        file.write(text.encode())


def move(source: str, target: str) -> None:
    """Move a file within one file system, replacing any file at `target`."""
    system, inner = _with_folder(target)
    system.move(locate(source)[1], inner)


def delete(path: str) -> None:
    """Delete a file, or a folder and its contents. A path that does not exist is ignored."""
    system, inner = locate(path)
    kind = system.get_file_info(inner).type
    if kind == fs.FileType.Directory and "://" in path:
        # A bucket has no folders, only files whose names start alike.
        for name in files_in(path):
            system.delete_file(join(inner, name))
    elif kind == fs.FileType.Directory:
        system.delete_dir(inner)
    elif kind == fs.FileType.File:
        system.delete_file(inner)


def delete_if_empty(folder: str) -> None:
    """Delete a local folder if it is empty. In a bucket, folders vanish with their last file."""
    if "://" not in folder:
        with suppress(OSError):
            os.rmdir(folder)


def cause_of(error: Exception) -> str:
    """Return an error's message, without the pages of metadata that Cloud Storage adds."""
    return str(error).partition(" error_info=")[0].rpartition("Status(")[2]


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turn a Cloud Storage error in the block into a short `ChurncastError` about `path`."""
    try:
        yield
    except OSError as error:
        if "://" not in path:
            raise
        if isinstance(error, FileNotFoundError):
            raise ChurncastError(f"{path}: there is no such bucket.") from None
        raise ChurncastError(
            f"{path}: {cause_of(error)}\nSee the roles in docs/cloud.md."
        ) from None


def _with_folder(path: str) -> tuple[fs.FileSystem, str]:
    """Like `locate`, but first create the parent folder of a local path."""
    system, inner = locate(path)
    if isinstance(system, fs.LocalFileSystem):
        system.create_dir(posixpath.dirname(inner))
    return system, inner
