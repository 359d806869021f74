"""Files by path, on any file system that Arrow knows."""

import fnmatch
import os
import posixpath
import re

import pyarrow as pa
from pyarrow import fs

_WILDCARD = re.compile(r"[*?\[]")


def locate(path: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds `path`, and the path within it."""
    if "://" in path:
        system, inner = fs.FileSystem.from_uri(path)
        return system, inner
    return fs.LocalFileSystem(), os.path.abspath(path)


def join(folder: str, *names: str) -> str:
    """The path of something in a folder."""
    return posixpath.join(folder, *names)


def is_file(path: str) -> bool:
    """Whether there is a file at `path`."""
    system, inner = locate(path)
    return bool(system.get_file_info(inner).is_file)


def names_in(folder: str, recursive: bool = True) -> dict[str, bool]:
    """The paths below a folder, relative to it and in order, each with whether it is a file."""
    system, inner = locate(folder)
    if system.get_file_info(inner).type != fs.FileType.Directory:
        return {}
    found = system.get_file_info(fs.FileSelector(inner, recursive=recursive))
    return dict(sorted((posixpath.relpath(info.path, inner), info.is_file) for info in found))


def files_in(folder: str) -> list[str]:
    """The files below a folder, relative to it and in order."""
    return [name for name, file in names_in(folder).items() if file]


def matching(pattern: str) -> list[str]:
    """The files that a path names: itself, a folder's data files, or a glob's matches."""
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
    if not _WILDCARD.search(pattern) or names_in(pattern, recursive=False):
        return [pattern]
    folder, name = posixpath.split(pattern)
    return [
        join(parent, entry)
        for parent in _folders(folder)
        for entry in fnmatch.filter(names_in(parent or ".", recursive=False), name)
    ]


def open_stream(path: str) -> pa.NativeFile:
    """Read a file from its start, unpacking it if its name says that it is compressed."""
    system, inner = locate(path)
    return system.open_input_stream(inner)


def open_file(path: str) -> pa.NativeFile:
    """Read a file at any position."""
    system, inner = locate(path)
    return system.open_input_file(inner)


def create(path: str) -> pa.NativeFile:
    """Write a file, making its folder, and packing it if its name says that it is compressed."""
    system, inner = _with_folder(path)
    return system.open_output_stream(inner)


def read_text(path: str) -> str:
    """A UTF-8 file's text."""
    with open_stream(path) as file:
        return str(file.read(), "utf-8")


def write_text(path: str, text: str) -> None:
    """Write a UTF-8 file."""
    with create(path) as file:
        file.write(text.encode())


def move(source: str, target: str) -> None:
    """Move a file within one file system, over any file at `target`."""
    system, inner = _with_folder(target)
    system.move(locate(source)[1], inner)


def delete(path: str) -> None:
    """Delete a file, or a folder with all that it holds, if it is there."""
    system, inner = locate(path)
    kind = system.get_file_info(inner).type
    if kind == fs.FileType.Directory:
        system.delete_dir(inner)
    elif kind == fs.FileType.File:
        system.delete_file(inner)


def _with_folder(path: str) -> tuple[fs.FileSystem, str]:
    system, inner = locate(path)
    if isinstance(system, fs.LocalFileSystem):
        system.create_dir(posixpath.dirname(inner))
    return system, inner
