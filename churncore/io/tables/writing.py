"""Writing Arrow batches to one CSV, Parquet or JSON Lines file.

The first column is assumed to be the customer id.
"""

import json
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.io.atomic import atomic_write
from churncore.parsing.ids import in_digits, is_fractional
from churncore.parsing.text import as_text

Batches = Iterable[pa.RecordBatch]
Writer = Callable[[pa.NativeFile, pa.Schema, Batches], None]

# Ids such as -17, +4420 and @ann do not match: they are harmless, and escaping them would stop
# them from joining to the source table.
_FORMULA = r"^\s*(=|[-+@](?s:.*)[(|!])"
_SIGNS_OF_A_FORMULA = b"=(|!"  # Every match has one, and they are far quicker to look for.


def writer_for(path: str) -> Writer:
    """Return the writer for the format that the suffix of `path` names.

    Raises:
        ChurncastError: The suffix is not that of a supported format.
    """
    for suffix, writer in _WRITERS.items():
        if path.lower().endswith(suffix):
            return writer
    raise ChurncastError(f"{path}: the output's name must end in one of {', '.join(_WRITERS)}.")


def write_table(path: str, schema: pa.Schema, batches: Batches) -> None:
    """Write the batches to `path`, in order, in the format that its suffix names."""
    writer = writer_for(path)
    with storage.create(path) as file:
        writer(file, schema, batches)


def publish_table(path: str, schema: pa.Schema, batches: Batches) -> None:
    """Like `write_table`, but atomic: a reader sees the old file or the new one, never a part."""
    with atomic_write(path) as write:
        write_table(write.file, schema, batches)
        write.publish_file()


def without_formula_escapes(cells: pa.Array) -> pa.Array:
    """Return the text that a CSV file's cells had before they were guarded for spreadsheets."""
    return pc.replace_substring_regex(as_text(cells), r"^'([-+=@])", r"\1")


def _write_csv(file: pa.NativeFile, schema: pa.Schema, batches: Batches) -> None:
    def lines(batch: pa.RecordBatch) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        ids, *others = batch.columns
        columns = [in_digits(ids) if is_fractional(ids.type) else ids, *others]
        escaped = pa.record_batch([_escape_formulas(column) for column in columns], schema.names)
        csv.write_csv(escaped, sink, csv.WriteOptions(include_header=False))
        return sink.getvalue()

    names = _escape_formulas(pa.array(schema.names)).to_pylist()
    csv.write_csv(schema.empty_table().rename_columns(names), file)
    for block in ordered_map(lines, batches):
        file.write(block)


def _escape_formulas(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if column.type != pa.string():
        return column
    characters = bytes(column.buffers()[2] or b"")
    if not any(sign in characters for sign in _SIGNS_OF_A_FORMULA):
        return column
    formula = pc.match_substring_regex(column, _FORMULA)
    return pc.if_else(formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _write_parquet(file: pa.NativeFile, schema: pa.Schema, batches: Batches) -> None:
    # Probabilities and ids hardly repeat, so a dictionary for them only costs time. Nor do
    # probabilities compress.
    labels = [field.name for field in list(schema)[1:] if field.type == pa.string()]
    compressed = [field.name for field in schema if not pa.types.is_floating(field.type)]
    options = {
        "compression": dict.fromkeys(compressed, "snappy"),
        "write_statistics": schema.names[:1],
    }
    with pq.ParquetWriter(file, schema, use_dictionary=labels, **options) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_json_lines(file: pa.NativeFile, schema: pa.Schema, batches: Batches) -> None:
    def lines(batch: pa.RecordBatch) -> pa.Buffer:
        fragments = []
        for index, (name, column) in enumerate(zip(schema.names, batch.columns, strict=True)):
            key = f"{', ' if index else '{'}{json.dumps(name)}: "
            is_long_id = index == 0 and is_fractional(column.type)
            values = in_digits(column).fill_null("null") if is_long_id else _json_values(column)
            fragments += [pa.scalar(key), values]
        text = pc.binary_join_element_wise(*fragments, pa.scalar("}\n"), pa.scalar(""))
        return text.buffers()[2][: pc.sum(pc.binary_length(text), min_count=0).as_py()]

    for block in ordered_map(lines, batches):
        file.write(block)


def _json_values(column: pa.Array) -> pa.Array:
    """Encode each cell as JSON text: numbers bare, nulls as `null`, and the rest as strings."""
    if pa.types.is_floating(column.type):  # JSON has no NaN and no infinity.
        column = pc.if_else(pc.is_finite(column), column, None)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.string()).fill_null("null")
    coded = column.cast(pa.string()).dictionary_encode()
    quoted = pa.array(map(json.dumps, coded.dictionary.to_pylist()), pa.string())
    return quoted.take(coded.indices).fill_null("null")


_WRITERS: dict[str, Writer] = {
    ".csv": _write_csv,
    ".csv.gz": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".jsonl.gz": _write_json_lines,
}
