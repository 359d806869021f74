"""The earlier models of a job, which are kept in the `history` folder of its output."""

import re
from datetime import UTC, datetime

from churncore.artifacts.json_files import read_result
from churncore.artifacts.manifest import MANIFEST, Folders, Manifest
from churncore.errors import ChurncastError, suggestion
from churncore.io import storage
from churncore.io.atomic import copy_published, delete_published

HISTORY = "history"
_ENTRY = re.compile(r"(\d+)-\d{4}-\d\d-\d\d")


def identity_in(output: str) -> str | None:
    """Return the identity of the model in an output folder, or None if it has no model."""
    manifest = read_result(Manifest, storage.join(Folders.within(output).model, MANIFEST))
    return manifest.identity if manifest else None


def copy_models(source: str, target: str) -> None:
    """Copy one output folder's model to another, with the model that was tested in its place."""
    old, new = Folders.within(source), Folders.within(target)
    copy_published(old.backtest, new.backtest, MANIFEST)
    copy_published(old.model, new.model, MANIFEST)


def delete_models(output: str) -> None:
    """Delete what `copy_models` copies, and the folder if nothing else is in it."""
    folders = Folders.within(output)
    for folder in (folders.backtest, folders.model):
        delete_published(folder)
    storage.delete_if_empty(output)


class History:
    """The entries of a job's history. Each is named by a number and the day of its entry."""

    def __init__(self, output: str) -> None:
        self._output = output

    def path(self, name: str) -> str:
        """Return an entry's folder, which can be given wherever a model's can."""
        return storage.join(self._output, HISTORY, name)

    def names(self) -> list[str]:
        """List the entries, oldest first. A folder that a failed copy has left is none."""
        found = storage.names_in(storage.join(self._output, HISTORY), recursive=False)
        whole = (name for name in found if _ENTRY.fullmatch(name) and identity_in(self.path(name)))
        return sorted(whole, key=_number)

    def add(self, as_newest: bool) -> str | None:
        """Keep the current model, if there is one, and return its entry.

        After a rollback it has an entry already. With `as_newest`, that moves to the end.
        """
        if (identity := identity_in(self._output)) is None:
            return None
        names = self.names()
        kept = [name for name in names if identity_in(self.path(name)) == identity]
        if kept and (kept == names[-1:] or not as_newest):
            return kept[0]
        name = f"{_number(names[-1]) + 1 if names else 1}-{datetime.now(UTC):%Y-%m-%d}"
        copy_models(self._output, self.path(name))
        for older in kept:
            delete_models(self.path(older))
        return name

    def prune(self, keep: int) -> None:
        """Delete all but the last `keep` entries."""
        for name in self.names()[: -keep or None]:
            delete_models(self.path(name))
        storage.delete_if_empty(storage.join(self._output, HISTORY))

    def restore(self, wanted: str | None) -> str:
        """Make an entry the current model, and return its name. The current one is kept too.

        Args:
            wanted: The entry's name or number, or None for the one before the current model's.

        Raises:
            ChurncastError: There is no such entry.
        """
        names, identity = self.names(), identity_in(self._output)
        if wanted is None:
            identities = [identity_in(self.path(name)) for name in names]
            choices = names[: identities.index(identity)] if identity in identities else names
        else:
            choices = [name for name in names if wanted in (name, str(_number(name)))]
        if not choices and wanted and names:
            raise ChurncastError(f"There is no model {wanted!r}. {suggestion(wanted, names)}")
        if not choices:
            raise ChurncastError(f"{self._output} holds no earlier model to go back to.")
        self.add(as_newest=False)
        copy_models(self.path(choices[-1]), self._output)
        return choices[-1]


def _number(name: str) -> int:
    return int(name.partition("-")[0])
