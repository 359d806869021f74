"""Parses a transaction log's raw rows into lines: customer, day, amount, order and the rest."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from churncore.events.order_cells import without_copies
from churncore.events.statuses import FAILED
from churncore.io.tables.parts import LEFT_OUT, Rows
from churncore.outcomes.observations import cell_reader, exclude_placeholders
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.dates import day_of
from churncore.parsing.ids import coded_ids, id_text
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category, is_missing

# The underscore keeps these apart from any feature's key.
DAY, AMOUNT, ORDER = "_day", "_amount", "_order"


def parse_lines(rows: Rows, log: Schema) -> tuple[pa.RecordBatch, RejectedRows]:
    """Parse a batch of a log's rows, and return the usable lines and the rejected rows."""
    settings, id_name = log.transactions, log.columns.id
    assert settings is not None
    assert id_name is not None
    rejected = _without_failures(rows)
    reader, ids = cell_reader(rejected, log), coded_ids(rows.cells[id_name])
    rejected.add(np.asarray(is_missing(ids.dictionary).take(ids.indices)), "no customer", id_name)

    exclude_placeholders(rejected, ids, log.columns)

    day = reader.dates(settings.time)
    rejected.add(np.isnan(day), "missing time", settings.time, "Mend or remove the row.")
    if settings.as_of:
        rejected.add(day > day_of(settings.as_of), "after as_of", settings.time)

    amount = reader.product(settings.amount or ())
    for name in settings.factors:
        amount = without_copies(amount, rows, name)
    columns = {
        ID: ids.dictionary_decode(),
        DAY: np.nan_to_num(day).astype(np.int32),
        AMOUNT: np.nan_to_num(amount),
    }
    if settings.order:
        columns[ORDER] = id_text(rows.cells[settings.order])
    for feature in log.features:
        if feature.kind == "number":
            advice = "Empty the cell, or list the column in data.categorical or data.exclude."
            values = reader.numbers(feature.name, advice)
            columns[feature.key] = without_copies(values, rows, feature.name)
        else:
            columns[feature.key] = as_category(rows.cells[feature.name]).dictionary_decode()
    lines = pa.record_batch(columns)
    return (lines if rejected.usable.all() else lines.filter(rejected.usable)), rejected


def _without_failures(rows: Rows) -> RejectedRows:
    """Start a batch's rejections, counting failed rows apart from those that fail `data.where`."""
    if (failed := rows.marks.get(FAILED)) is None:
        return RejectedRows(rows)
    marks = {**rows.marks, LEFT_OUT: rows.marks[LEFT_OUT] & ~failed}
    rejected = RejectedRows(replace(rows, marks=marks))
    rejected.exclude(failed, FAILED)
    return rejected
