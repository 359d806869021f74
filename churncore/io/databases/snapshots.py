"""The local copies of database tables, which give every pass of a job the same rows."""

import atexit
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

from churncore.config.locations import DatabaseTable, database_table
from churncore.io.tables.parts import Part


class _Snapshot:
    """The tables that one job has copied so far, by their locations."""

    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}

    @cached_property
    def folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="churncast-")

    def delete(self) -> None:
        if "folder" in vars(self):
            self.folder.cleanup()


_CURRENT: ContextVar[_Snapshot | None] = ContextVar("snapshot", default=None)


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Read each database table only once in this block, or in the function that this decorates."""
    if _CURRENT.get():
        yield
        return
    token = _CURRENT.set(snapshot := _Snapshot())
    try:
        yield
    finally:
        _CURRENT.reset(token)
        snapshot.delete()


def copy_together(locations: Iterable[str | None]) -> dict[str, Part]:
    """Copy those of the locations that are database tables, with one transaction for a database.

    The copies last until `one_snapshot` ends, or outside one, until the program does.
    """
    tables = {text: t for text in filter(None, locations) if (t := database_table(text))}
    if not tables:
        return {}
    from churncore.io.databases.connection import transaction
    from churncore.io.databases.reading import copy_table

    if (snapshot := _CURRENT.get()) is None:
        atexit.register((snapshot := _Snapshot()).delete)
    by_database: dict[str, dict[str, DatabaseTable]] = {}
    for location, table in tables.items():
        if location not in snapshot.parts:
            by_database.setdefault(table.database, {})[location] = table
    for group in by_database.values():
        with transaction(next(iter(group.values()))) as cursor:
            for location, table in group.items():
                folder = tempfile.mkdtemp(dir=snapshot.folder.name)
                snapshot.parts[location] = copy_table(cursor, table, folder)
    return snapshot.parts
