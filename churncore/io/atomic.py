"""Atomic writes: a result is written to a staging folder and moved into place once complete.

Hidden JSON files record which files churncast wrote, so that a user's own files are never replaced
or deleted. The inventory lists the files of a published folder, and the claims file lists the
single result files in an output folder.
"""

import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from churncore.errors import ChurncastError
from churncore.io import storage

_LOCK = ".churncast.lock"
_INVENTORY, _CLAIMS = ".churncast-files.json", ".churncast-results.json"


@dataclass(frozen=True)
class AtomicWrite:
    """A pending write of `target`, staged in a hidden folder beside it.

    Attributes:
        target: The file or folder to create or replace.
        token: A random suffix that keeps the staging folders of different runs apart.
    """

    target: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def folder(self) -> str:
        """The path of the staging folder."""
        parent, name = posixpath.split(self.target.rstrip("/"))
        return storage.join(parent, f".{name}.draft-{self.token}")

    @property
    def file(self) -> str:
        """The path to write in the staging folder, when the target is a single file."""
        return storage.join(self.folder, posixpath.basename(self.target))

    def publish_file(self) -> None:
        """Move the staged file over the target file."""
        storage.move(self.file, self.target)

    def publish_folder(self, files: Iterable[str], index: str) -> None:
        """Replace churncast's files in the target folder with the staged ones.

        Files that churncast did not write are left alone. After a failure midway, this can be
        called again.

        Args:
            files: The staged files, relative to the staging folder.
            index: The file that tells readers about the others, such as a manifest. It moves last.

        Raises:
            ChurncastError: A file that churncast did not write would be replaced.
        """
        inventory = storage.join(self.target, _INVENTORY)
        present = set(storage.files_in(self.target))
        old = present.intersection(_listed(inventory))
        new = sorted(files, key=lambda name: name == index)
        if foreign := sorted(present.intersection(new) - old):
            raise _not_ours(storage.join(self.target, foreign[0]))
        # List old and new files first, so that after a kill the next run recognises all of them.
        write_atomically(inventory, json.dumps(sorted(old.union(new))))
        staged = set(storage.files_in(self.folder))
        for name in new:
            if name in staged or name not in old:
                storage.move(storage.join(self.folder, name), storage.join(self.target, name))
        for name in old.difference(new):
            storage.delete(storage.join(self.target, name))
        write_atomically(inventory, json.dumps(sorted(new)))

    def discard(self) -> None:
        """Delete this staging folder, and any that killed runs left for the same target."""
        parent, name = posixpath.split(self.folder)
        sibling = re.compile(re.escape(name.removesuffix(self.token)) + "[0-9a-f]{8}")
        for entry in filter(sibling.fullmatch, storage.names_in(parent or ".", recursive=False)):
            storage.delete(storage.join(parent, entry))


@contextmanager
def atomic_write(target: str | AtomicWrite) -> Iterator[AtomicWrite]:
    """Yield an `AtomicWrite` of the target, and delete its staging folder afterwards.

    The caller must publish within the block. Otherwise the target stays as it was.
    """
    write = AtomicWrite(target) if isinstance(target, str) else target
    try:
        yield write
    except BaseException:
        storage.delete(write.folder)
        raise
    write.discard()


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Lock a local output folder against other runs. A Cloud Storage folder is not locked.

    The operating system releases the lock if this process is killed.

    Raises:
        ChurncastError: Another run holds the lock.
    """
    if "://" in folder:
        yield
        return
    from filelock import FileLock, Timeout

    is_new = not os.path.exists(folder)
    lock = FileLock(os.path.realpath(os.path.join(folder, _LOCK)), timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise ChurncastError(
            f"Another run is writing to {folder}. Wait for it, or choose another output folder."
        ) from None
    try:
        yield
    finally:
        lock.release()
        if is_new and set(os.listdir(folder)) <= {_LOCK, _CLAIMS}:  # It failed before any result.
            shutil.rmtree(folder)


def claim(folder: str, name: str) -> str:
    """Record that the file `name` in `folder` is a churncast result, and return its path.

    Raises:
        ChurncastError: A file of that name exists, and churncast did not write it.
    """
    path, claims = storage.join(folder, name), storage.join(folder, _CLAIMS)
    if name not in (listed := _listed(claims)):
        if storage.is_file(path):
            raise _not_ours(path)
        write_atomically(claims, json.dumps([*listed, name]))
    return path


def delete_published(folder: str) -> None:
    """Delete the files that churncast published in a folder whose result is out of date.

    Other files are left alone. The folder is deleted if it ends up empty, as are the staging
    folders that killed runs left for it.
    """
    AtomicWrite(folder).discard()
    inventory = storage.join(folder, _INVENTORY)
    if not storage.is_file(inventory):
        return
    listed = set(_listed(inventory))
    for name in sorted(listed.intersection(storage.files_in(folder))):
        storage.delete(storage.join(folder, name))
    # In reverse order, each sub-folder comes before its parent.
    for name in reversed(storage.names_in(folder)):
        if any(file.startswith(f"{name}/") for file in listed):
            storage.delete_if_empty(storage.join(folder, name))
    # The inventory goes last, so that after a kill the next run still recognises the files.
    AtomicWrite(inventory).discard()
    storage.delete(inventory)
    storage.delete_if_empty(folder)


def copy_published(source: str, target: str, index: str) -> None:
    """Make `target` hold the files that churncast published in `source`, or none if it has none."""
    names = sorted(set(_listed(storage.join(source, _INVENTORY))) & set(storage.files_in(source)))
    if not names:
        delete_published(target)
        return
    with atomic_write(target) as staging:
        for name in names:
            storage.copy(storage.join(source, name), storage.join(staging.folder, name))
        staging.publish_folder(names, index)


def is_claimed(folder: str, name: str) -> bool:
    """Whether the file `name` in `folder` has been recorded by `claim` as a churncast result."""
    return name in _listed(storage.join(folder, _CLAIMS))


def _listed(path: str) -> list[str]:
    """Read the names in an inventory or a claims file. A missing file lists nothing."""
    return list(json.loads(storage.read_text(path))) if storage.is_file(path) else []


def _not_ours(path: str) -> ChurncastError:
    return ChurncastError(
        f"{path} was not written by churncast, so it will not be replaced. "
        "Move it, or choose another output folder."
    )


def write_atomically(path: str, content: str | bytes) -> None:
    """Write a file atomically: a reader sees the old file or the new one, never a part."""
    with atomic_write(path) as write:
        with storage.create(write.file) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        write.publish_file()


def replace_results(draft: str, output: str, names: Iterable[str]) -> None:
    """Move the named files from `draft` to `output`, and delete an older one that it lacks."""
    for name in names:
        if storage.is_file(path := storage.join(draft, name)):
            storage.move(path, claim(output, name))
        elif is_claimed(output, name):
            storage.delete(storage.join(output, name))
