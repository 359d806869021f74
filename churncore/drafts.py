"""Results are written beside their place and moved into it only when they are whole."""

import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from churncore import storage
from churncore.errors import ChurncastError

_LOCK = ".churncast.lock"
_INVENTORY, _CLAIMS = ".churncast-files.json", ".churncast-results.json"


@dataclass(frozen=True)
class Draft:
    """A hidden folder in which the next version of `target`, a file or a folder, is written."""

    target: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def folder(self) -> str:
        """Where to write."""
        parent, name = posixpath.split(self.target.rstrip("/"))
        return storage.join(parent, f".{name}.draft-{self.token}")

    @property
    def file(self) -> str:
        """Where to write a target that is a single file."""
        return storage.join(self.folder, posixpath.basename(self.target))

    def publish_file(self) -> None:
        """Replace the target file."""
        storage.move(self.file, self.target)

    def publish_folder(self, files: Iterable[str], index: str) -> None:
        """Replace our files in the target folder with these, and leave every other file alone.

        The file named `index` tells readers about the rest, so it moves last. After a failure
        midway it can be called again.
        """
        inventory = storage.join(self.target, _INVENTORY)
        present = set(storage.files_in(self.target))
        old = present.intersection(_listed(inventory))
        new = sorted(files, key=lambda name: name == index)
        if foreign := sorted(present.intersection(new) - old):
            raise _not_ours(storage.join(self.target, foreign[0]))
        # Both sets are listed first, so that a run after a kill knows every file as its own.
        write_whole(inventory, json.dumps(sorted(old.union(new))))
        waiting = set(storage.files_in(self.folder))
        for name in (name for name in new if name in waiting or name not in old):
            storage.move(storage.join(self.folder, name), storage.join(self.target, name))
        for name in old.difference(new):
            storage.delete(storage.join(self.target, name))
        write_whole(inventory, json.dumps(sorted(new)))

    def discard(self) -> None:
        """Remove this draft, and those of the same target that killed runs have left."""
        parent, name = posixpath.split(self.folder)
        sibling = re.compile(re.escape(name.removesuffix(self.token)) + "[0-9a-f]{8}")
        for entry in filter(sibling.fullmatch, storage.names_in(parent or ".", recursive=False)):
            storage.delete(storage.join(parent, entry))


@contextmanager
def drafting(target: str | Draft) -> Iterator[Draft]:
    """A draft that is thrown away afterwards."""
    draft = Draft(target) if isinstance(target, str) else target
    try:
        yield draft
    except BaseException:
        storage.delete(draft.folder)
        raise
    draft.discard()


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keep other runs out of a local output folder. The system frees it if this one is killed."""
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
    """The path of a result file in a folder, refused if a file that is not ours stands there."""
    path, claims = storage.join(folder, name), storage.join(folder, _CLAIMS)
    if name not in (listed := _listed(claims)):
        if storage.is_file(path):
            raise _not_ours(path)
        write_whole(claims, json.dumps([*listed, name]))
    return path


def withdraw(folder: str) -> None:
    """Delete our files in a folder that a new result makes untrue, and leave every other file.

    The folder goes too if that empties it, as do the drafts of it that killed runs have left.
    """
    Draft(folder).discard()
    inventory = storage.join(folder, _INVENTORY)
    if not storage.is_file(inventory):
        return
    listed = set(_listed(inventory))
    for name in sorted(listed.intersection(storage.files_in(folder))):
        storage.delete(storage.join(folder, name))
    # In reverse order, a folder comes before the one that holds it.
    for name in reversed(storage.names_in(folder)):
        if any(file.startswith(f"{name}/") for file in listed):
            storage.delete_if_empty(storage.join(folder, name))
    # The inventory goes last, so that a run after a kill still knows the files as its own.
    Draft(inventory).discard()
    storage.delete(inventory)
    storage.delete_if_empty(folder)


def is_claimed(folder: str, name: str) -> bool:
    """Whether a file of this name in the folder would be ours."""
    return name in _listed(storage.join(folder, _CLAIMS))


def _listed(path: str) -> list[str]:
    return list(json.loads(storage.read_text(path))) if storage.is_file(path) else []


def _not_ours(path: str) -> ChurncastError:
    return ChurncastError(
        f"{path} was not written by churncast, so it will not be replaced. "
        "Move it, or choose another output folder."
    )


def write_whole(path: str, content: str | bytes) -> None:
    """Write a file so that a reader sees the old one or the new one, never a part."""
    with drafting(path) as draft:
        with storage.create(draft.file) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        draft.publish_file()
