"""Connecting to a database, quoting its names, and explaining its errors."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from churncore.config.locations import DatabaseTable, with_environment
from churncore.errors import ChurncastError, MissingExtraError, passwords_in, requires_extra

with requires_extra("sql"):
    from adbc_driver_manager import Error, dbapi

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^.]+)')
_DRIVER_TALK = re.compile(
    r"^[A-Z_]+: |\[(libpq|SQLite)\] |Failed to (prepare|execute) query: |could not begin COPY: "
    r"|(ERROR|FATAL): +|\s*(Query was|LINE \d|\n[Qq]uery:|\.? SQLSTATE)(?s:.*)"
)
_SECONDS_TO_CONNECT = 30


@contextmanager
def transaction(table: DatabaseTable, writes: bool = False) -> Iterator[Any]:
    """Yield a cursor in a transaction, which is committed only if the block writes and succeeds.

    Everything that the block reads is from one moment.
    """
    with explained(table):
        connection = _connect(table, writes)
    cursor = connection.cursor()
    try:
        with explained(table):
            if table.driver == "postgresql" and not writes:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield cursor
            if writes:
                connection.commit()
    finally:
        for opened in (cursor, connection):
            with suppress(Error):  # A connection that was lost cannot be closed.
                opened.close()


@contextmanager
def explained(table: DatabaseTable) -> Iterator[None]:
    """Turn a driver's error into a `ChurncastError` that names the table and no password."""
    try:
        yield
    except (Error, pa.ArrowException, OSError) as error:
        cause = str(error)
        for password in passwords_in(with_environment(table.database)):
            cause = cause.replace(password, "***").replace(unquote(password), "***")
        raise ChurncastError(f"{table}: {' '.join(_DRIVER_TALK.sub('', cause).split())}") from None


def name_parts(table: DatabaseTable) -> list[str]:
    """Split `schema.table` at its dots. A part in double quotes may hold dots of its own."""
    if not (parts := _NAME_PART.findall(table.table or "")):
        raise ChurncastError(f"{table.database} is a database. Name a table, as in DATABASE#TABLE.")
    return [bare or in_quotes.replace('""', '"') for in_quotes, bare in parts]


def quoted(*parts: str) -> str:
    """Write a name for SQL, so that none of it can be read as code."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def placeholder(table: DatabaseTable, number: int) -> str:
    """Write the place of a statement's parameter, which is counted from 1."""
    return f"${number}" if table.driver == "postgresql" else "?"


def _connect(table: DatabaseTable, writes: bool) -> Any:
    url = with_environment(table.database)
    try:
        driver = import_module(f"adbc_driver_{table.driver}.dbapi")
    except ModuleNotFoundError:
        raise MissingExtraError(
            f"{table} needs its driver. Run: pip install adbc-driver-{table.driver}"
        ) from None
    if table.driver == "postgresql":
        os.environ.setdefault("PGCONNECT_TIMEOUT", str(_SECONDS_TO_CONNECT))
        return driver.connect("postgresql://" + url.partition("://")[2])
    if (path := table.file) is None:
        return driver.connect(url)
    if not (writes or os.path.isfile(path)):
        raise ChurncastError(f"{path}: there is no such file.")
    if table.driver == "sqlite":
        return driver.connect(f"file:{quote(path)}?mode={'rwc' if writes else 'ro'}")
    options = {"path": path, "access_mode": "read_write" if writes else "read_only"}
    library = import_module("adbc_driver_duckdb").driver_path()
    return dbapi.connect(driver=library, entrypoint="duckdb_adbc_init", db_kwargs=options)
