"""A first pass over a table, for what only whole columns can tell: formats and ranges of dates."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from churncore.config import Columns, DecimalMark
from churncore.schema import Schema
from churncore.tables.delimited import DelimitedFile
from churncore.tables.parts import Part, Rows, is_text
from churncore.values.dates import date_format_of, parse_day, without_time
from churncore.values.flags import parse_left
from churncore.values.shapes import Shapes, count_shapes, decimal_mark
from churncore.values.text import as_text

T = TypeVar("T", Shapes, Counter[str])


@dataclass(frozen=True)
class Survey:
    """What some rows show. Surveys of a table's parts add up to the table's."""

    rows: int = 0
    shapes: dict[str, Shapes] = field(default_factory=dict)
    """Of each text column that may hold numbers."""
    dates: dict[str, Counter[str]] = field(default_factory=dict)
    """The distinct cells of each date column."""
    left_on: Counter[str] = field(default_factory=Counter)
    """The distinct ends of those who are not marked as active."""

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            _merged(self.shapes, other.shapes),
            _merged(self.dates, other.dates),
            self.left_on + other.left_on,
        )


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    """The survey of all these rows."""
    return sum(surveys, Survey())


def date_columns(columns: Columns) -> list[str]:
    """The columns of dates."""
    if columns.transactions:
        return [columns.transactions.time]
    roles = columns.subscriptions.columns if columns.subscriptions else {}
    return [name for role, name in roles.items() if role != "active"]


def number_columns(columns: Columns) -> list[str]:
    """The columns of durations or of amounts."""
    if columns.transactions:
        return columns.transactions.factors
    roles = columns.durations.columns if columns.durations else {}
    return [name for role, name in roles.items() if role != "event"]


def survey_rows(rows: Rows, columns: Columns, maybe_numbers: Sequence[str]) -> Survey:
    """Survey those of the date columns, and of `maybe_numbers`, that the rows have."""
    cells = dict(zip(rows.cells.schema.names, rows.cells.columns, strict=True))
    shapes = {
        name: count_shapes(cells[name])
        for name in maybe_numbers
        if name in cells and is_text(cells[name].type)
    }
    days = {name: without_time(cells[name]) for name in date_columns(columns) if name in cells}
    left_on: Counter[str] = Counter()
    if (outcome := columns.subscriptions) and outcome.end in days:
        ends = days[outcome.end]
        if outcome.active in cells:
            words = columns.left_values, columns.active_values
            ends = ends.filter(parse_left(cells[outcome.active], False, *words).values != 0)
        left_on = _distinct(ends)
    return Survey(len(rows), shapes, {name: _distinct(days[name]) for name in days}, left_on)


def with_formats(
    schema: Schema, survey: Survey, part: Part, date_format: str | None, decimal: DecimalMark | None
) -> Schema:
    """The schema with the formats that the user set for the surveyed table, or else that it shows.

    A model's schema has the formats of its training table. They decide what this one leaves open.
    """
    columns = schema.columns
    trained = columns.date_format
    date_format = date_format or date_format_of(part.file, survey.dates, trained) or trained

    numbers = [*number_columns(columns), *(f.name for f in schema.features if f.kind == "number")]
    shapes = {name: survey.shapes[name] for name in numbers if name in survey.shapes}
    shown = {own.decimal for own in shapes.values() if own.decimal}
    semicolons = isinstance(part, DelimitedFile) and part.dialect.separator == ";"

    def mark(name: str) -> DecimalMark:
        if decimal:
            return decimal
        expected = schema.decimals.get(name)
        elsewhere = shown if len(shown) == 1 or not expected else {expected}
        return decimal_mark(part.file, name, shapes[name], elsewhere, semicolons)

    columns = columns.model_copy(update={"date_format": date_format})
    return schema.model_copy(update={"columns": columns, "decimals": {n: mark(n) for n in shapes}})


def start_days(survey: Survey, columns: Columns) -> Counter[int]:
    """How many customers started on each day, or how many rows a log has on it."""
    return _days(survey.dates.get(date_columns(columns)[0], {}), columns.date_format)


def end_days(survey: Survey, columns: Columns) -> Counter[int]:
    """How many customers left on each day."""
    return _days(survey.left_on, columns.date_format)


def all_end_days(survey: Survey, columns: Columns) -> Counter[int]:
    """How many rows end on each day, also among those that are marked as active."""
    name = columns.outcome.columns.get("end", "")
    return _days(survey.dates.get(name, {}), columns.date_format)


def _days(texts: Mapping[str, int], date_format: str | None) -> Counter[int]:
    days: Counter[int] = Counter()
    for text, count in texts.items():
        if (day := parse_day(text, date_format)) is not None and not math.isnan(day):
            days[int(day)] += count
    return days


def _distinct(column: pa.Array) -> Counter[str]:
    values, counts = pc.value_counts(column).flatten()
    return Counter(dict(zip(as_text(values).to_pylist(), counts.to_pylist(), strict=True)))


def _merged(first: dict[str, T], second: dict[str, T]) -> dict[str, T]:
    return first | second | {name: first[name] + second[name] for name in first if name in second}
