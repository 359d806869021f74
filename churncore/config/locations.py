"""Naming a table in a SQL database as one string, such as `postgresql://host/shop#customers`.

Every input and output is passed around as a string, whether it is a file or a table.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any
from urllib.parse import quote, unquote

from pydantic import BeforeValidator

from churncore.errors import ChurncastError, with_escaped_password, without_passwords

_NOT_DATABASES = {"gs", "bq", "s3", "az", "abfs", "abfss", "hdfs", "file", "ftp", "http", "https"}
_DRIVERS_OF_FILES = {
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
    ".db": "sqlite",
    ".duckdb": "duckdb",
}
_QUERY = "query="
_SERVER = re.compile(r"^[^:]*://(.*@)?|:5432(?=/)|\?.*")  # All but the host and the database.
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class DatabaseTable:
    """A table of a SQL database, or the result of a query on one."""

    database: str
    """A URL, which may hold a password, or the path of a SQLite or DuckDB file."""
    table: str | None = None
    query: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        """Describe the table for a message, without the password."""
        return without_passwords(f"{self.database}#{self.table or 'query'}")

    @property
    def driver(self) -> str:
        """The name of the database's ADBC driver, such as `postgresql`."""
        return _driver_of(self.database) or ""

    @property
    def file(self) -> str | None:
        """The path of a SQLite or DuckDB database, or None for a server."""
        if self.driver not in _DRIVERS_OF_FILES.values():
            return None
        return os.path.expandvars(self.database.partition(":///")[2] or self.database)

    def reads(self, other: DatabaseTable) -> bool:
        """Whether this input may be the table `other`, or a query on it, however each is spelt."""
        places = {
            os.path.realpath(one.file) if one.file else _SERVER.sub("", one.database.lower())
            for one in (self, other)
        }
        *schema, name = (other.table or "").lower().replace('"', "").split(".")
        if self.query is not None:
            return len(places) == 1 and name in re.findall(r"\w+", self.query.lower())
        *own_schema, own = (self.table or "").lower().replace('"', "").split(".")
        return len(places) == 1 and own == name and not (schema and own_schema not in ([], schema))

    @property
    def location(self) -> str:
        """The one string that `database_table` reads back."""
        if self.query is None:
            return f"{self.database}#{self.table}" if self.table else self.database
        values = {n: [str(v)] if isinstance(v, date) else v for n, v in self.parameters.items()}
        return f"{self.database}#{_QUERY}{quote(json.dumps([self.query, values]), safe='')}"


def database_table(location: str) -> DatabaseTable | None:
    """Parse a location, or return None if it is not in a SQL database."""
    database, mark, name = location.rpartition("#")
    is_url = "://" in location
    if not mark or (is_url and "@" in name):  # Such a `#` is in the password.
        database, name = location, ""
    if _driver_of(database) is None or (name and not is_url and os.path.exists(location)):
        return None
    if not name.startswith(_QUERY):
        return DatabaseTable(database, name or None)
    text = unquote(name.removeprefix(_QUERY))
    query, values = json.loads(text) if text.startswith('["') else (text, {})
    dated = {n: date.fromisoformat(v[0]) if isinstance(v, list) else v for n, v in values.items()}
    return DatabaseTable(database, None, query, dated)


def location_of(
    source: str, table: str | None, query: str | None, parameters: Mapping[str, Any]
) -> str:
    """Combine the keys that locate an input into one string.

    Raises:
        ValueError: They do not name exactly one table.
    """
    if (named := database_table(source)) is None:
        if table or query:
            raise ValueError(
                f"`{'table' if table else 'query'}` needs a SQL database as the `source`, such as "
                "postgresql://host/shop or shop.duckdb"
            )
        return source
    if sum(map(bool, (named.table or named.query, table, query))) != 1:
        raise ValueError("for a database, give exactly one of `table` and `query`")
    return DatabaseTable(source, table, query, parameters).location if table or query else source


def with_environment(url: str) -> str:
    """Fill in each `${NAME}` of a URL from the environment, escaped as a URL needs."""

    def value(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise ChurncastError(f"{url} needs the environment variable {variable[1]}. Set it.")
        is_credential = "@" in url[variable.end() :] or "?" in url[: variable.start()]
        text = os.environ[variable[1]]
        return quote(text, safe="") if is_credential else text

    return with_escaped_password(_VARIABLE.sub(value, url))


def _driver_of(database: str) -> str | None:
    scheme, separator, _ = database.lower().partition("://")
    if not separator:
        # Hive and Spark give their folders of Parquet files names such as `shop.db`.
        driver = _DRIVERS_OF_FILES.get(os.path.splitext(scheme)[1])
        return driver if driver and not os.path.isdir(database) else None
    name = scheme.partition("+")[0]  # SQLAlchemy's URLs name a Python library after a plus.
    if name in _NOT_DATABASES or not name.isidentifier():
        return None
    return "postgresql" if name == "postgres" else name


def _from_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    keys = {"source" if key == "url" else key: str(text) for key, text in value.items() if text}
    if "source" not in keys or keys.keys() - {"source", "table", "query"}:
        raise ValueError("write a path, or `{url: postgresql://host/shop, table: name}`")
    return location_of(keys["source"], keys.get("table"), keys.get("query"), {})


Location = Annotated[str, BeforeValidator(_from_keys)]
"""A path or a table's name, which a config may also give as `{url: ..., table: ...}`."""
