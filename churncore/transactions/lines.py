"""A log's rows, parsed into lines: customer, day, amount, order and the other columns."""

import numpy as np
import pyarrow as pa

from churncore.faults import Faults
from churncore.outcomes import OutcomeReader
from churncore.schema import ID, Schema
from churncore.tables.parts import Rows
from churncore.values.dates import day_of
from churncore.values.ids import id_text
from churncore.values.text import as_category, is_missing

# No feature's key starts with an underscore.
DAY, AMOUNT, ORDER = "_day", "_amount", "_order"


def parse_lines(rows: Rows, log: Schema) -> tuple[pa.RecordBatch, Faults]:
    """The usable rows as lines, and the faults of the others."""
    settings, name = log.transactions, log.columns.id
    assert settings is not None
    assert name is not None
    faults = Faults(rows)
    reader, ids = OutcomeReader(log, faults, labelled=True), _coded_ids(rows.cells[name])
    faults.add(np.asarray(is_missing(ids.dictionary).take(ids.indices)), "no customer", name)

    day = reader.dates(settings.time)
    faults.add(np.isnan(day), "missing time", settings.time, "Mend or remove the row.")
    if settings.as_of:
        faults.add(day > day_of(settings.as_of), "after as_of", settings.time)

    columns = {
        ID: ids.dictionary_decode(),
        DAY: np.nan_to_num(day).astype(np.int32),
        AMOUNT: np.nan_to_num(reader.product(settings.amount or ())),
    }
    if settings.order:
        columns[ORDER] = id_text(rows.cells[settings.order])
    for feature in log.features:
        if feature.kind == "number":
            cure = "Empty the cell, or list the column in data.categorical or data.exclude."
            columns[feature.key] = reader.numbers(feature.name, cure)
        else:
            columns[feature.key] = as_category(rows.cells[feature.name]).dictionary_decode()
    lines = pa.record_batch(columns)
    return (lines if faults.usable.all() else lines.filter(faults.usable)), faults


def _coded_ids(column: pa.Array) -> pa.DictionaryArray:
    """A log repeats its ids many times, so each distinct one is turned into text only once."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    text = pa.concat_arrays([id_text(coded.dictionary), pa.array([""])])
    return pa.DictionaryArray.from_arrays(coded.indices.fill_null(len(text) - 1), text, safe=False)
