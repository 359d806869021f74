"""Batches into one CSV, Parquet or JSON Lines file. The first column is taken to be the id."""

import json
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from churncore import storage
from churncore.drafts import drafting
from churncore.errors import ChurncastError
from churncore.parallel import ordered_map
from churncore.values.ids import in_digits, is_fractional

Batches = Iterable[pa.RecordBatch]
Writer = Callable[[pa.NativeFile, pa.Schema, Batches], None]

# Ids such as -17, +4420 and @ann can do no harm, and must still join to their source.
_FORMULA = r"^\s*(=|[-+@](?s:.*)[(|!])"


def writer_for(path: str) -> Writer:
    """The writer of the format that a file's name asks for."""
    for suffix, writer in _WRITERS.items():
        if path.lower().endswith(suffix):
            return writer
    raise ChurncastError(f"{path}: the output's name must end in one of {', '.join(_WRITERS)}.")


def write_table(path: str, schema: pa.Schema, batches: Batches) -> None:
    """Write the batches, in order."""
    writer = writer_for(path)
    with storage.create(path) as file:
        writer(file, schema, batches)


def publish_table(path: str, schema: pa.Schema, batches: Batches) -> None:
    """Write the batches so that a reader sees the old file or the new one, never a part."""
    with drafting(path) as draft:
        write_table(draft.file, schema, batches)
        draft.publish_file()


def _write_csv(file: pa.NativeFile, schema: pa.Schema, batches: Batches) -> None:
    def lines(batch: pa.RecordBatch) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        ids, *others = batch.columns
        columns = [in_digits(ids) if is_fractional(ids.type) else ids, *others]
        harmless = pa.record_batch([_harmless(column) for column in columns], schema.names)
        csv.write_csv(harmless, sink, csv.WriteOptions(include_header=False))
        return sink.getvalue()

    names = _harmless(pa.array(schema.names)).to_pylist()
    csv.write_csv(schema.empty_table().rename_columns(names), file)
    for block in ordered_map(lines, batches):
        file.write(block)


def _harmless(column: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula, behind the apostrophe that keeps it text."""
    if column.type != pa.string():
        return column
    formula = pc.match_substring_regex(column, _FORMULA)
    if not formula.true_count:
        return column
    return pc.if_else(formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _write_parquet(file: pa.NativeFile, schema: pa.Schema, batches: Batches) -> None:
    # Probabilities and ids hardly repeat, so a dictionary for them only costs time. Nor do
    # probabilities compress.
    labels = [field.name for field in list(schema)[1:] if field.type == pa.string()]
    packed = [field.name for field in schema if not pa.types.is_floating(field.type)]
    options = {"compression": dict.fromkeys(packed, "snappy"), "write_statistics": schema.names[:1]}
    with pq.ParquetWriter(file, schema, use_dictionary=labels, **options) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_json_lines(file: pa.NativeFile, schema: pa.Schema, batches: Batches) -> None:
    def lines(batch: pa.RecordBatch) -> pa.Buffer:
        pieces = []
        for index, (name, column) in enumerate(zip(schema.names, batch.columns, strict=True)):
            key = f"{', ' if index else '{'}{json.dumps(name)}: "
            is_long_id = index == 0 and is_fractional(column.type)
            values = in_digits(column).fill_null("null") if is_long_id else _json_values(column)
            pieces += [pa.scalar(key), values]
        text = pc.binary_join_element_wise(*pieces, pa.scalar("}\n"), pa.scalar(""))
        return text.buffers()[2][: pc.sum(pc.binary_length(text), min_count=0).as_py()]

    for block in ordered_map(lines, batches):
        file.write(block)


def _json_values(column: pa.Array) -> pa.Array:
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
