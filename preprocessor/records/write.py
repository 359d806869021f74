"""The second pass over a table, which writes its records, its rejected rows and its summary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from churncore.artifacts.json_files import as_json
from churncore.artifacts.records import SUFFIX
from churncore.artifacts.summary import CHURNED, SET_ASIDE, SUMMARY
from churncore.console import progress
from churncore.errors import ChurncastError
from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.io.atomic import AtomicWrite, claim, is_claimed
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.spill import SpilledBatch, read_spilled, spill_batch
from churncore.io.tables.writing import publish_table
from churncore.parsing.rejected_rows import LISTING_HEAD
from preprocessor.plan import PreprocessingPlan
from preprocessor.records.encoding import encode_records
from preprocessor.records.summary import (
    RecordCounts,
    merge_record_counts,
    split_and_count,
    summarise,
)


def write_records(
    index: int, part: Part, plan: PreprocessingPlan, staging: AtomicWrite
) -> RecordCounts:
    """Write a part's rows as TFRecord files, one for each batch and split.

    A retry writes the same files again.

    Args:
        index: The part's number, which makes its file names unique.
        part: The part to read.
        plan: How rows become records.
        staging: The atomic write whose staging folder receives the files.

    Returns:
        The part's counts, with the paths of its files.
    """

    def write(batch: tuple[int, Rows]) -> RecordCounts:
        number, rows = batch
        splits, rejected, record_counts = split_and_count(rows, plan)
        shards = []
        for name, observations in splits.items():
            if len(observations):
                # With the token in their names, new shards never overwrite the last good ones.
                shards.append(f"{name}/{staging.token}-{index:05d}-{number:05d}{SUFFIX}")
                with storage.create(storage.join(staging.folder, shards[-1])) as file:
                    file.writelines(encode_records(observations, plan.intervals))
        bad = ~rejected.usable & ~rejected.excluded
        aside = (
            (spill_batch(rejected.listing(bad), staging.folder, "aside", index, number),)
            if bad.any()
            else ()
        )
        advance(len(rows), "")
        return replace(record_counts, shards=tuple(shards), set_aside=aside)

    with progress("Writing records", plan.rows, "rows") as advance:
        return merge_record_counts(ordered_map(write, enumerate(part.read(plan.schema.names))))


def publish(
    record_counts: RecordCounts,
    plan: PreprocessingPlan,
    staging: AtomicWrite,
    output: str,
    settings: dict[str, Any],
) -> AtomicWrite:
    """Move the staged records and their summary into place. It is safe to retry.

    It also writes the list of rejected rows and, for a log, the list of churned customers.

    Args:
        record_counts: The counts and file paths for the whole table.
        plan: The plan that the records were made with.
        staging: The atomic write that holds the records.
        output: The job's output folder.
        settings: The config's settings that shaped the records, for the summary.

    Returns:
        `staging`, so that a later step can discard its folder.

    Raises:
        ChurncastError: If the table changed between the passes, or too many rows were bad.
    """
    if record_counts.read != plan.rows:
        raise ChurncastError(f"{plan.job.first_part.file} changed while it was read. Run again.")
    # This list is outside `data`, since a run that stops writes it and must leave `data` alone.
    source_log = plan.job.source_log
    set_aside = record_counts.set_aside + (source_log.shard_files.set_aside if source_log else ())
    if set_aside or is_claimed(output, SET_ASIDE):
        _publish_listing(set_aside, plan, output)
    listed_in = storage.join(output, SET_ASIDE)
    record_counts.dropped.check_bad_share(plan.job.columns.max_bad_share, plan.rows_read, listed_in)
    if source_log:
        churned = pa.Table.from_batches(read_spilled(source_log.churned))
        publish_table(claim(output, CHURNED), churned.schema, churned.to_batches())
    elif is_claimed(output, CHURNED):  # It is an earlier log's.
        storage.delete(storage.join(output, CHURNED))
    summary = summarise(record_counts, plan, settings)
    storage.write_text(storage.join(staging.folder, SUMMARY), as_json(summary))
    staging.publish_folder([*record_counts.shards, SUMMARY], index=SUMMARY)
    return staging


def _publish_listing(pieces: Sequence[SpilledBatch], plan: PreprocessingPlan, output: str) -> None:
    """Write the rejected rows as one table of text, with nulls in the columns that a row lacks."""
    names = [*LISTING_HEAD, *(plan.schema.log.names if plan.schema.log else ()), *plan.schema.names]
    schema = pa.schema((name, pa.string()) for name in dict.fromkeys(names))

    def widened(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        empty = pa.nulls(len(batch), pa.string())
        return pa.record_batch([columns.get(name, empty) for name in schema.names], schema)

    publish_table(claim(output, SET_ASIDE), schema, map(widened, read_spilled(pieces)))
