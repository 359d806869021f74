"""Sorting several files into the table of customers, their attributes and their events."""

import posixpath
import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.scaffold.guess_columns import guess_columns
from churncast.scaffold.guesses import Guess, Guesses
from churncast.scaffold.sample import Column, TableSample, first_rows, names_of, share
from churncore.config.locations import database_table
from churncore.errors import ChurncastError
from churncore.io.tables.parts import Part, whole_table
from churncore.io.tables.reading import open_source
from churncore.parsing.ids import id_text
from churncore.parsing.text import name_words

_OF_SERVICE = r"subscri|contract|membership|polic|enrol|\bmrr"
_OF_EVENTS = r"ticket|case|invoice|payment|charge|usage|event|\blog|session|visit|activit|order"
_A_TIME = r"\b(time|days?|weeks?|months?|t)\b"
_FEWEST_MATCHED = 0.3


@dataclass(frozen=True)
class OpenedFile:
    """A table and where it is."""

    source: str
    parts: list[Part]

    @property
    def name(self) -> str:
        """The file's name without its folder and suffixes, as a key of the config."""
        stem = posixpath.basename(self.source.rstrip("/*")).split(".")[0]
        if table := database_table(self.source):
            stem = (table.table or "").rpartition(".")[2]
        return re.sub(
            r"^(?=\d)|^$", "events_", re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_")
        )


@dataclass(frozen=True)
class GuessedEvents:
    """A table of events, with the columns of its customers and its times."""

    file: OpenedFile
    id: str
    time: Guess


@dataclass
class RelatedTables:
    """What each of some files is for."""

    main: OpenedFile
    guesses: Guesses
    customers: OpenedFile | None = None
    events: dict[str, GuessedEvents] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    """Why each other file has no place, by its path."""


def sort_tables(sources: tuple[str, ...]) -> RelatedTables:
    """Find the table that says who has left, and join the others to it by their ids.

    Raises:
        ChurncastError: A file cannot be read, or has no rows.
    """
    files = [OpenedFile(source, open_source(source)) for source in dict.fromkeys(sources)]
    # A table of tickets also has a start and an end, so a file's name counts before its columns.
    likely = [f for f in files if not _is_named(f, _OF_EVENTS) or _is_named(f, _OF_SERVICE)]
    tables = min((RelatedTables(f, guess_columns(f.parts)) for f in likely or files), key=_doubt)
    if len(files) == 1:
        return tables
    if (id_name := tables.guesses.id.name) is None:
        raise ChurncastError(f"{tables.main.source} has no id column to join the other files by.")
    ids = pc.unique(id_text(whole_table(tables.main.parts, [id_name])[id_name]))
    for file in files:
        if file is not tables.main and (reason := _place(file, ids, tables)):
            tables.unused[file.source] = reason
    return tables


def _is_named(file: OpenedFile, pattern: str) -> bool:
    return bool(re.search(pattern, name_words(file.name)))


def _doubt(tables: RelatedTables) -> tuple[bool, bool, bool, bool, int]:
    """Rank a table as the main one. The least doubtful sorts first."""
    guesses, roles = tables.guesses, tables.guesses.roles.values()
    # Beside a table with starts and ends, a log with no amounts is more likely of usage.
    is_bare_log = not guesses.layout.rows_are_service and guesses.roles.keys() == {"time"}
    return (
        any(guess.name is None for guess in roles),
        not _is_named(tables.main, _OF_SERVICE),
        is_bare_log,
        not all(guess.sure for guess in roles),
        guesses.layout.rank,
    )


def _place(file: OpenedFile, ids: pa.Array, tables: RelatedTables) -> str | None:
    """Add a file to `tables` as attributes or as events, or else say why it is neither."""
    head, own_name = first_rows(file.parts[0]), tables.guesses.id.name

    def matched(column: Column) -> float:
        return share(np.asarray(pc.is_in(id_text(column.cells), ids)))

    # Small whole numbers match ids by chance, so a column's name counts first.
    candidates = [c for c in head.columns if matched(c) >= _FEWEST_MATCHED]
    if not candidates:
        return f"no column holds the values of {own_name!r}"
    key = max(candidates, key=lambda c: (c.name == own_name, c.named(r"\w id$"), c.distinct))
    times = _times(head, key, tables.guesses.layout.has_dates)
    is_unique = key.rows_per_value == 1 and not _is_named(file, _OF_EVENTS)
    if is_unique and key.name == own_name and tables.customers is None:
        tables.customers = file
    elif is_unique:
        return f"data.customers takes one table of attributes, whose id is named {own_name!r}"
    elif not times:
        return "it has several rows for a customer, and no column of times"
    else:
        name = file.name + (f"_{len(tables.events) + 1}" if file.name in tables.events else "")
        tables.events[name] = GuessedEvents(file, key.name, Guess.first_of(names_of(times)))
    return None


def _times(head: TableSample, key: Column, has_dates: bool) -> list[Column]:
    """List the columns that could date an event, the likeliest first."""
    if not has_dates:
        return [c for c in head.named(_A_TIME) if c.is_number and c is not key]
    # A second date, such as that of a payment, is later and sometimes empty.
    fullest = max((share(column.has_date) for column in head.dates), default=0)
    dates = [column for column in head.dates if share(column.has_date) == fullest]
    return sorted(dates, key=lambda column: float(np.nanmean(column.days)))
