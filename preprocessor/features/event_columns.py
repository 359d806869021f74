"""Which columns of a table of events give features, and which of their values."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.config import Columns
from churncore.errors import ChurncastError
from churncore.events.event_tables import EventTable, open_event_table
from churncore.io.tables.parts import Part, is_text
from churncore.outcomes.schema import EventColumns, Schema
from churncore.parsing.cell_shapes import Shape, count_shapes
from churncore.parsing.dates import DAY_FIRST, parse_dates
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.text import as_category, as_text, name_words
from preprocessor.features.numeric_codes import is_named_as_a_code
from preprocessor.features.types import in_model_order, text_kind, typed_kind
from preprocessor.profiling.scan import PreprocessingJob

_MOST_NUMBERS, _MOST_DATES, _MOST_VALUES_OF_A_COLUMN, _MOST_VALUES_OF_A_TABLE = 12, 4, 12, 20
_FEWEST_EVENTS, _MOST_OF_THE_ROWS, _NEARLY_ALL = 20, 0.9, 0.9
_FEW_CUSTOMERS = 3
_LONG_FORM_SHARE = 0.5  # of a number's variance that a category must explain
_STEPS_IN_A_WINDOW = (7 / 30, 14 / 30, 1, 2, 4, 365 / 30)
_NAMES_A_TIME = r"\b(at|on|day|date|time|timestamp|ts|dt)$|^date\b"
_NAMES_AN_ID = r"\b(id|uuid|guid|key|no|number)$"


@dataclass(frozen=True)
class OpenedEvents:
    """A job's tables of events, and the reason for each of their columns that is left out."""

    tables: list[EventTable]
    left_out: dict[str, str]


def open_for_training(job: PreprocessingJob, schema: Schema) -> OpenedEvents:
    """Open a job's tables of events, with the columns of the warm-start model if there is one."""
    if job.warm_start and (plan := job.warm_start.table.history.snapshots):
        return OpenedEvents(
            [open_event_table(t, job.events, schema.columns) for t in plan.tables], {}
        )
    tables, left_out = [], dict[str, str]()
    for name, parts in job.events.items():
        own, unused = choose_event_columns(name, parts[0], schema.columns, schema.as_of is not None)
        tables.append(open_event_table(own, job.events, schema.columns))
        left_out |= unused
    return OpenedEvents(tables, left_out)


def windows_for(step: float, is_whole: bool) -> list[float]:
    """Choose how far features look back, given the time between snapshots."""
    windows: list[float] = []
    for steps in _STEPS_IN_A_WINDOW:
        window = max(round(steps * step), (windows or [0])[-1] + 1) if is_whole else steps * step
        windows.append(float(f"{window:.4g}"))
    return windows


def choose_event_columns(
    name: str, part: Part, columns: Columns, is_dated: bool
) -> tuple[EventColumns, dict[str, str]]:
    """Sort a table's columns by its first rows, and give the reason for each that is left out."""
    settings = columns.events[name]
    id_name = settings.id or columns.id
    named = [id_name, settings.time, *settings.exclude]
    reserved = {part.require(column) for column in named if column}
    names = in_model_order(
        n for n in part.schema.names if n not in reserved and not part.is_nested(n)
    )
    if (rows := next(part.read([*filter(None, [id_name]), settings.time, *names]), None)) is None:
        raise ChurncastError(f"{part.file} has a header but no rows.")
    kinds = {column: _kind(column, rows.cells[column], is_dated) for column in names}
    for column in [column for column in names if kinds[column] == "number"]:
        if _is_a_second_time(column, rows.cells[column], rows.cells[settings.time], is_dated):
            kinds[column] = "date"
    for column in [column for column in names if kinds[column] == "category"]:
        if id_name and _is_each_customers_own(rows.cells[column], rows.cells[id_name]):
            kinds[column] = "each value belongs to one customer, like the name of a user"
    numbers, categories, dates = (
        [column for column in names if kinds[column] == kind]
        for kind in ("number", "category", "date")
    )
    own = EventColumns(
        name=name,
        numbers=numbers[:_MOST_NUMBERS],
        categories={column: [] for column in categories},
        dates=dates[:_MOST_DATES],
        measured_by=next(
            (c for c in categories if _says_what_is_measured(rows.cells, c, numbers)), None
        ),
    )
    left_out = {c: kinds[c] for c in names if kinds[c] not in ("number", "category", "date")}
    extra = [*numbers[_MOST_NUMBERS:], *dates[_MOST_DATES:]]
    left_out |= dict.fromkeys(extra, "the table has too many columns; exclude others to keep it")
    return own, {f"{name}: {column}": reason for column, reason in left_out.items()}


def with_common_values(table: EventTable) -> EventTable:
    """Choose the values that get features, the commonest first, within a limit for the table."""
    candidates = []
    for column, counts in table.values.items():
        ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        # The other value of a flag, and one that nearly all rows have, only repeat the total.
        skips_first = ranked and (
            len(ranked) == 2 or ranked[0][1] > _MOST_OF_THE_ROWS * counts.total()
        )
        ranked = ranked[1:] if skips_first and column != table.columns.measured_by else ranked
        kept = [value for value, count in ranked if value and count >= _FEWEST_EVENTS]
        candidates += [(rank, column, v) for rank, v in enumerate(kept[:_MOST_VALUES_OF_A_COLUMN])]
    categories: dict[str, list[str]] = {}
    for _, column, value in sorted(candidates)[:_MOST_VALUES_OF_A_TABLE]:
        categories.setdefault(column, []).append(value)
    measured_by = table.columns.measured_by if table.columns.measured_by in categories else None
    changes = {"categories": categories, "measured_by": measured_by}
    return replace(table, columns=table.columns.model_copy(update=changes))


def _kind(name: str, cells: pa.Array, is_dated: bool) -> str:
    """Return `number`, `category` or `date`, or else why the column is of no use."""
    if is_text(cells.type):
        shapes, distinct = count_shapes(cells), pc.unique(as_text(cells))
        is_date = shapes.counts[Shape.DATE] > _NEARLY_ALL * shapes.filled
        kind = text_kind(shapes, distinct)
    else:
        distinct, kind = pc.unique(cells), typed_kind(cells.type)
        is_date = pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    if is_date and is_dated:
        return "date"
    if not isinstance(kind, str):
        return kind.reason
    is_label = re.search(_NAMES_AN_ID, name_words(name)) or is_named_as_a_code(name)
    if (kind == "category" or is_label) and len(distinct) > max(len(cells) / 4, _FEWEST_EVENTS):
        return "nearly every row has a value of its own, like an id or free text"
    return "category" if is_label else kind


def _is_each_customers_own(cells: pa.Array, ids: pa.Array) -> bool:
    """Whether there are many values, and each occurs for only a few of many customers."""
    pairs = pa.table({"value": as_text(cells), "id": as_text(ids)}).group_by(["value", "id"])
    customers = pairs.aggregate([]).group_by("value").aggregate([("id", "count")])["id_count"]
    is_varied = min(len(customers), len(pc.unique(as_text(ids)))) > _FEWEST_EVENTS
    # A type of event with a long tail also has rare values, but its commonest ones are shared.
    is_shared = np.sort(np.asarray(customers))[-_MOST_VALUES_OF_A_COLUMN:] > _FEW_CUSTOMERS
    return bool(is_varied and is_shared.sum() <= 1)  # One may stand for a missing value.


def _is_a_second_time(name: str, cells: pa.Array, times: pa.Array, is_dated: bool) -> bool:
    """Whether numbers say when something happened later. As values, they would show the future.

    They may be a spreadsheet's serial dates, Unix timestamps, or times since the customer's start.
    """
    if not re.search(_NAMES_A_TIME, name_words(name)):
        return False
    later, first = (
        parse_dates(column, DAY_FIRST).values if is_dated else parse_numbers(column, ".").values
        for column in (cells, times)
    )
    filled = np.abs(parse_numbers(cells, ".").values) > 0
    # The order of day and month is not known yet, so a date may be off by up to a year.
    follows = later[filled] >= first[filled] - (366 if is_dated else 0)
    return bool(
        filled.any()
        and np.mean(follows | np.isnan(first[filled]) & np.isfinite(later[filled])) > _NEARLY_ALL
    )


def _says_what_is_measured(cells: pa.RecordBatch, category: str, numbers: list[str]) -> bool:
    """Whether a table is in long form: it has one number, whose scale a category sets."""
    if len(numbers) != 1:
        return False
    values = parse_numbers(cells[numbers[0]], ".").values
    known = ~np.isnan(values)
    groups, values = as_category(cells[category]).indices.to_numpy()[known], values[known]
    if len(values) < _FEWEST_EVENTS:
        return False
    means = np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)
    return bool(means[groups].var() > _LONG_FORM_SHARE * values.var())
