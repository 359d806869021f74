"""Every customer's spells and revenue over time, as a few numbers for each row of the table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from churncast.forecasting.revenue import RevenueReader
from churncore.arrays import Bools, Floats, Ints
from churncore.config import Forecast
from churncore.config.request import Request
from churncore.execution.flow import Flow
from churncore.execution.parallel import ordered_map
from churncore.feature_sources.inputs import Input, Source, can_join, input_names
from churncore.feature_sources.table import divided_table
from churncore.io.tables.parts import Rows
from churncore.io.tables.shards import SALT
from churncore.outcomes.observations import cell_reader, exclude_placeholders, text_ids
from churncore.outcomes.schema import STANDING, Schema
from churncore.parsing.rejected_rows import RejectedRows
from churncore.spells.episodes import Standing, Status, is_first
from churncore.spells.pipeline import join_spells
from churncore.spells.task import JoinTask
from churncore.splits.id_hashing import hash_ids


def customer_keys(ids: pa.Array) -> Floats:
    """Return the numbers by which `History` knows some customers, given their ids as text."""
    return hash_ids(ids, SALT)


@dataclass(frozen=True)
class History:
    """Spells, sorted by customer and start, and their rows. Times are on the table's timeline.

    Without dates, there is only each customer's current row.
    """

    keys: Floats
    start: Floats
    end: Floats
    """Infinity unless the customer has left."""
    weight: Floats
    spell_of_row: Ints
    row_start: Floats
    row_end: Floats
    row_revenue: Floats
    row_pauses: Floats
    """1 for a row that ends in a pause."""

    @property
    def has_changes(self) -> bool:
        """Whether some spell has several rows, and so could show a change in revenue."""
        return len(self.spell_of_row) > len(self.keys)

    def in_service(self, time: float) -> Bools:
        """Return a mask of the spells that have started by `time` and go on after it."""
        return (self.start <= time) & (self.end > time)

    def rows_in_force(self, time: Floats | float) -> Bools:
        """Return a mask of the rows that cover a time, given for all spells or for each.

        In a pause or a short gap, those that covered its start stay in force.
        """
        time = time[self.spell_of_row] if isinstance(time, np.ndarray) else time
        begun = self.row_start <= time
        reach = np.maximum.reduceat(np.where(begun, self.row_end, -np.inf), self._first_rows)
        return np.asarray(
            begun & ((self.row_end > time) | (self.row_end == reach[self.spell_of_row]))
        )

    def revenue(self, time: Floats | float) -> Floats:
        """Return each spell's revenue at a time, pause or not. Rows side by side add up."""
        return self._summed(self.rows_in_force(time))

    def billed(self, time: float) -> Floats:
        """Return `revenue`, with 0 for those who are in a pause."""
        is_paused = (self.row_pauses > 0) & (self.row_end <= time)
        return self._summed(self.rows_in_force(time) & ~is_paused)

    def _summed(self, rows: Bools) -> Floats:
        counted = np.where(rows & (self.row_revenue > 0), self.row_revenue, 0)
        return np.asarray(np.bincount(self.spell_of_row, counted, len(self.keys)), float)

    def spells_of(self, keys: Floats, time: float = np.inf) -> Ints:
        """Find each customer's latest spell that has started by `time`."""
        begun = np.flatnonzero(self.start <= time)
        order = np.argsort(keys)  # A search for sorted keys is several times as quick.
        found = np.empty(len(keys), int)
        found[order] = begun[np.searchsorted(self.keys[begun], keys[order], "right") - 1]
        return found

    @cached_property
    def _first_rows(self) -> Ints:
        return np.flatnonzero(is_first(self.spell_of_row))


def read_history(
    source: Source, table: Input, settings: Forecast, folder: str
) -> tuple[History, RevenueReader]:
    """Read the spells and the revenue of a source that has been opened as `table`.

    Args:
        source: The table, with any attributes.
        table: The same as a model's input, which has its formats and as-of date.
        settings: They name the revenue.
        folder: A folder for intermediate files.
    """
    schema = table.schema.without_snapshots()
    plain = divided_table(source, schema, Request(decimal=table.decimal))
    parts, reader = (
        plain.parts,
        RevenueReader.of(settings, plain.parts, table.decimal, schema.decimals),
    )
    if table.profile.ids.has_repeated and can_join(schema, parts[0]):
        compared = [*(feature.name for feature in schema.features), *reader.columns]
        names = input_names(schema, parts[0], reader.columns)
        task = JoinTask(schema, table.profile.rows, False, names, compared)
        parts = join_spells(Flow(), parts, task, folder).parts
    names = [*filter(parts[0].find, schema.columns.roles.values()), *reader.columns]
    batches = (rows for part in parts for rows in part.read(names))
    numbers = ordered_map(lambda rows: _numbers(rows, schema, reader, table.several_files), batches)
    columns = np.hstack(list(numbers))
    keys, start, end, weight, *of_rows = columns[:, _by_spell(columns[0], columns[1])]
    opens = is_first(keys) | is_first(start)
    return History(
        keys[opens], start[opens], end[opens], weight[opens], np.cumsum(opens) - 1, *of_rows
    ), reader


def _by_spell(keys: Floats, start: Floats) -> Ints:
    order = np.argsort(keys)
    return order if is_first(keys[order]).all() else np.lexsort((start, keys))


def _numbers(rows: Rows, schema: Schema, reader: RevenueReader, several_files: bool) -> Floats:
    """Return the usable rows' fields of `History`, without `spell_of_row`, shape (8, rows)."""
    rejected, ids = RejectedRows(rows), text_ids(rows, schema.columns.id, several_files)
    exclude_placeholders(rejected, ids, schema.columns)
    cells = cell_reader(rejected, schema)
    spell = schema.churn.read(cells, labelled=False)
    standing = spell.others.get(STANDING, cells.constant(Standing.CURRENT))
    start = cells.constant(0) + spell.starts[0]
    row_start, row_end, is_used = start, cells.constant(np.inf), standing == Standing.CURRENT
    pauses = cells.constant(0)
    if schema.churn.timeline() and "until" in rows.marks:
        service, is_used = schema.churn.read_service(cells, False), standing != Standing.DUPLICATE
        # A dated snapshot holds until the next one, whatever its own end.
        row_start = np.fmax(service.start, service.observed_from)
        row_end = np.where(np.isnan(service.observed_from), service.end, rows.marks["until"])
        pauses += service.status == Status.PAUSED
    weight = schema.columns.weight
    columns = (
        customer_keys(ids),
        start,
        np.where(spell.event, start + spell.duration, np.inf),
        cells.numbers(weight) if weight else cells.constant(1),
        row_start,
        np.where(np.isnan(row_end), np.inf, row_end),
        reader.read(rows),
        pauses,
    )
    return np.array(columns)[:, is_used & rejected.usable]
