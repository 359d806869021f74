"""Results are written beside their place and moved into it only when they are whole."""

import json
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from churncore import storage
from churncore.errors import ChurncastError

_INVENTORY = ".churncast-files.json"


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
        self._discard_all()

    def publish_folder(self, index: str = "") -> None:
        """Replace our files in the target folder, and leave every other file alone.

        The file named `index` tells readers about the rest, so it moves last.
        """
        inventory = storage.join(self.target, _INVENTORY)
        listed = json.loads(storage.read_text(inventory)) if storage.is_file(inventory) else []
        present = set(storage.files_in(self.target))
        old = present.intersection(listed)
        new = sorted(storage.files_in(self.folder), key=lambda name: name == index)
        if foreign := sorted(present.intersection(new) - old):
            raise ChurncastError(
                f"{storage.join(self.target, foreign[0])} was not written by churncast, so it will "
                "not be replaced. Move it, or choose another output folder."
            )
        # Both sets are listed first, so that a run after a kill knows every file as its own.
        write_whole(inventory, json.dumps(sorted(old.union(new))))
        for name in new:
            storage.move(storage.join(self.folder, name), storage.join(self.target, name))
        for name in old.difference(new):
            storage.delete(storage.join(self.target, name))
        write_whole(inventory, json.dumps(sorted(new)))
        self._discard_all()

    def _discard_all(self) -> None:
        """Remove this draft, and those of the same target that killed runs have left."""
        parent, name = posixpath.split(self.folder)
        sibling = re.compile(re.escape(name.removesuffix(self.token)) + "[0-9a-f]{8}")
        for entry in filter(sibling.fullmatch, storage.names_in(parent or ".", recursive=False)):
            storage.delete(storage.join(parent, entry))


@contextmanager
def drafting(target: str) -> Iterator[Draft]:
    """A draft that is thrown away if the work fails."""
    draft = Draft(target)
    try:
        yield draft
    except BaseException:
        storage.delete(draft.folder)
        raise


def write_whole(path: str, text: str) -> None:
    """Write a text file so that a reader sees the old one or the new one, never a part."""
    with drafting(path) as draft:
        storage.write_text(draft.file, text)
        draft.publish_file()
