"""Reading the tables of `data.events`: their formats, their span, and their rows as numbers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.config import Columns, DecimalMark
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.events.event_features import TIME
from churncore.execution.flow import Flow, added_by_key
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part, Rows, pieces_of
from churncore.io.tables.shards import SALT
from churncore.io.tables.where import filtered, where_columns
from churncore.outcomes.schema import EventColumns, Schema
from churncore.parsing.as_of import first_day, without_strays
from churncore.parsing.cells import CellReader
from churncore.parsing.dates import date_format_of, date_of, day_of, without_time
from churncore.parsing.flags import NO, YES
from churncore.parsing.ids import coded_ids
from churncore.parsing.profile import (
    TableProfile,
    count_cells,
    count_days,
    decimal_marks,
    profile_rows,
)
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category
from churncore.splits.id_hashing import hash_ids

CUSTOMER = "_customer"
_VALUES_COUNTED = 200
_MISSING_EVENTS, _DAYS_COMPARED, _ROWS_TO_SHOW_A_START = 30, 60, 1000
_SPELLINGS = dict.fromkeys(YES[3:], "true") | dict.fromkeys(NO[3:], "false")


@dataclass(frozen=True)
class EventTable:
    """An opened table of events, with what a pass over it has shown."""

    columns: EventColumns
    id: str
    time: str
    parts: list[Part]
    rows: int = 0
    decimals: dict[str, DecimalMark] = field(default_factory=dict)
    date_format: str | None = None
    values: dict[str, Counter[str]] = field(default_factory=dict)
    """How often each category has its commoner values."""

    @property
    def names(self) -> list[str]:
        """The columns to read."""
        own = self.columns
        return [self.id, self.time, *own.numbers, *own.categories, *own.dates]


@dataclass(frozen=True)
class _Seen:
    profile: TableProfile = field(default_factory=TableProfile)
    values: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __add__(self, other: _Seen) -> _Seen:
        return _Seen(self.profile + other.profile, self.values + other.values)


def open_event_table(
    own: EventColumns, sources: Mapping[str, list[Part]], columns: Columns
) -> EventTable:
    """Check a table's columns, and apply its `where`."""
    settings, name = columns.events[own.name], own.name
    if name not in sources:
        raise ChurncastError(
            f"The model needs the table of events {name!r}, without which everyone would seem "
            f"idle. Give it with --events {name}=FILE, or in Python with "
            f"events={{{name!r}: table}}."
        )
    assert columns.id is not None
    table = EventTable(own, settings.id or columns.id, settings.time, [])
    parts = filtered(sources[name], columns.model_copy(update={"where": settings.where}))
    for part in parts:
        for column in table.names:
            part.require(column)
    return replace(table, parts=parts)


def open_event_tables(schema: Schema, sources: Mapping[str, list[Part]]) -> list[EventTable]:
    """Open each table of events that a model was trained with."""
    assert schema.snapshots is not None
    return [open_event_table(own, sources, schema.columns) for own in schema.snapshots.tables]


def event_names(schema: Schema) -> dict[str, list[str]]:
    """List the columns that a model reads from each of its tables of events."""
    names, schema = {}, schema.history
    for own in schema.snapshots.tables if schema.snapshots else ():
        settings = schema.columns.events[own.name]
        table = EventTable(own, settings.id or schema.columns.id or "", settings.time, [])
        condition = schema.columns.model_copy(update={"where": settings.where})
        names[own.name] = list(dict.fromkeys([*table.names, *where_columns(condition)]))
    return names


def numbered_parts(tables: list[EventTable]) -> list[tuple[int, Part]]:
    """Divide some tables for one pass, and list each piece after its table's index."""
    pieces = (pieces_of(table.parts, table.names) for table in tables)
    return [(index, piece) for index, own in enumerate(pieces) for piece in own]


def profile_event_tables(flow: Flow, tables: list[EventTable], schema: Schema) -> list[EventTable]:
    """Read some tables once, to find their formats, their commonest values and when they begin.

    Raises:
        ChurncastError: A table stops well before the as-of date.
    """
    parts = flow.call("List the events", numbered_parts, tables)
    seen = flow.gather("Profile the events", _profile_part, added_by_key, parts, tables, schema)
    return flow.call("Decide the events' formats", _with_profiles, seen, tables, schema)


def _profile_part(
    _: int, numbered: tuple[int, Part], tables: list[EventTable], schema: Schema
) -> dict[int, _Seen]:
    (index, part), table = numbered, tables[numbered[0]]
    own, times = table.columns, [table.time, *table.columns.dates]
    dates, numbers = (times, own.numbers) if schema.as_of else ([], [*own.numbers, *times])
    # A model has its values already.
    categories = [name for name, values in own.categories.items() if not values]

    def look(rows: Rows) -> _Seen:
        cells, values = rows.kept().cells, Counter[tuple[str, str]]()
        for name in categories:
            coded = as_category(cells[name])
            counts = np.bincount(coded.indices, minlength=len(coded.dictionary))
            for code in np.argsort(-counts)[:_VALUES_COUNTED]:
                values[name, _plain(coded.dictionary[code].as_py())] += int(counts[code])
        days = {name: count_cells(without_time(cells[name])) for name in dates}
        advance(len(rows), "")
        return _Seen(replace(profile_rows(rows, None, numbers), dates=days), values)

    names = [*dates, *filter(part.holds_text, numbers), *categories]
    with progress(f"Reading {own.name}", None, "rows") as advance:
        return {index: sum(ordered_map(look, part.read(names)), _Seen())}


def _with_profiles(
    seen: dict[int, _Seen], tables: list[EventTable], schema: Schema
) -> list[EventTable]:
    return [_with_profile(table, seen[index], schema) for index, table in enumerate(tables)]


def _with_profile(table: EventTable, seen: _Seen, schema: Schema) -> EventTable:
    part, profile, columns, own = table.parts[0], seen.profile, schema.columns, table.columns
    date_format = (
        date_format_of(part.file, profile.dates, columns.date_format) or columns.date_format
    )
    days = count_days(profile.dates.get(table.time, {}), date_format)
    if days and schema.as_of and (timeline := schema.churn.timeline()):
        _refuse_if_stale(days, day_of(schema.as_of), part.file)
        # A few rows say nothing of when their table begins, so a model's own date stands.
        if own.first_time is None or profile.rows >= _ROWS_TO_SHOW_A_START:
            first = float(timeline.time_of_day(np.array(first_day(days))))
            own = own.model_copy(update={"first_time": max(first, own.first_time or first)})
    values: dict[str, Counter[str]] = {name: Counter() for name in own.categories}
    for (name, value), count in seen.values.items():
        values[name][value] = count
    return replace(
        table,
        columns=own,
        rows=profile.rows,
        decimals=decimal_marks(profile, list(profile.shapes), part, columns.decimal, {}),
        date_format=date_format,
        values=values,
    )


def _refuse_if_stale(days: Counter[int], as_of: int, file: str) -> None:
    """Stop if many events were due between a table's last day and the as-of date."""
    last = without_strays(days)
    recent = sorted(day for day in days if last - _DAYS_COMPARED < day <= last)
    # Weekends and billing days leave gaps of their own.
    longest_gap = np.diff([day for day in sorted(days) if day <= last][-30:]).max(initial=0)
    missing = sum(days[day] for day in recent) / _DAYS_COMPARED * (as_of - last - longest_gap - 1)
    if missing > _MISSING_EVENTS and days.total() >= _ROWS_TO_SHOW_A_START:
        raise ChurncastError(
            f"{file} stops on {date_of(last)}, {as_of - last} days before the as-of date, "
            f"{date_of(as_of)}, so everyone would seem idle. Export it again, or set as_of "
            "(or --as-of) to its last day."
        )


def parse_events(
    rows: Rows, table: EventTable, schema: Schema
) -> tuple[pa.RecordBatch, RejectedRows]:
    """Parse the usable rows into a hash of the customer, a time, numbers and category codes."""
    rejected, own, timeline = RejectedRows(rows), table.columns, schema.churn.timeline()
    cells = CellReader(rejected, table.decimals, table.date_format, schema.columns.no_date)

    def times(name: str) -> np.ndarray:
        return timeline.time_of_day(cells.dates(name)) if timeline else cells.numbers(name)

    ids = coded_ids(rows.cells[table.id])
    texts, codes = ids.dictionary, ids.indices.to_numpy()
    rejected.exclude(np.asarray(pc.equal(texts, ""))[codes], "no customer")
    columns = {CUSTOMER: hash_ids(texts, SALT)[codes], TIME: times(table.time)}
    rejected.exclude(np.isnan(columns[TIME]), "no date")
    if timeline:
        rejected.exclude(columns[TIME] > timeline.now, "after as_of")
    advice = f"Empty the cell, or list the column in data.events.{own.name}.exclude."
    columns |= {name: cells.numbers(name, advice) for name in own.numbers}
    columns |= {name: times(name) for name in own.dates}
    for name, values in own.categories.items():
        coded = as_category(rows.cells[name])
        places = {value: code for code, value in enumerate(values)}
        known = [places.get(_plain(text), -1) for text in coded.dictionary.to_pylist()]
        columns[name] = np.array(known, np.int8)[coded.indices.to_numpy()]
    batch = pa.record_batch(columns)
    return (batch if rejected.usable.all() else batch.filter(rejected.usable)), rejected


def _plain(text: str) -> str:
    """Return a category's value in lower case, with one spelling for a flag."""
    return _SPELLINGS.get(text.lower(), text.lower())
