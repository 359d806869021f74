"""The second pass over a table: its records, the rows set aside, and the summary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from churncore import storage
from churncore.console import progress
from churncore.drafts import Draft, claim, is_claimed
from churncore.errors import ChurncastError
from churncore.faults import LISTING_HEAD
from churncore.manifest import CHURNED, SET_ASIDE, SUMMARY, as_json
from churncore.parallel import ordered_map
from churncore.records import SUFFIX
from churncore.tables.parts import Part, Rows
from churncore.tables.pieces import Piece, keep, read_pieces
from churncore.tables.writing import publish_table
from preprocessor.examples import encode_records
from preprocessor.plan import Plan
from preprocessor.tally import Tally, merge_tallies, sort_out, summarise


def write_records(index: int, part: Part, plan: Plan, draft: Draft) -> Tally:
    """Write a shard for each batch and split. A retry writes the same files again."""

    def write(batch: tuple[int, Rows]) -> Tally:
        number, rows = batch
        splits, faults, tally = sort_out(rows, plan)
        shards = []
        for name, observations in splits.items():
            if len(observations):
                # With the token in their names, new shards never overwrite the last good ones.
                shards.append(f"{name}/{draft.token}-{index:05d}-{number:05d}{SUFFIX}")
                with storage.create(storage.join(draft.folder, shards[-1])) as file:
                    file.writelines(encode_records(observations, plan.intervals))
        bad = ~faults.usable
        aside = (
            (keep(faults.listing(bad), draft.folder, "aside", index, number),) if bad.any() else ()
        )
        advance(len(rows), "")
        return replace(tally, shards=tuple(shards), set_aside=aside)

    with progress("Writing records", plan.rows, "rows") as advance:
        return merge_tallies(ordered_map(write, enumerate(part.read(plan.schema.names))))


def publish(tally: Tally, plan: Plan, draft: Draft, output: str, settings: dict[str, Any]) -> Draft:
    """Put the records in their place, unless too many rows were bad. It can be retried."""
    if tally.read != plan.rows:
        raise ChurncastError(f"{plan.job.first_part.file} changed while it was read. Run again.")
    # This list is outside `data`, since a run that stops writes it and must leave `data` alone.
    origin = plan.job.origin
    set_aside = tally.set_aside + (origin.dealt.set_aside if origin else ())
    if set_aside or is_claimed(output, SET_ASIDE):
        _publish_listing(set_aside, plan, output)
    listed_in = storage.join(output, SET_ASIDE)
    tally.dropped.refuse_past(plan.job.columns.max_bad_share, plan.rows, listed_in)
    if origin:
        churned = pa.Table.from_batches(read_pieces(origin.churned))
        publish_table(claim(output, CHURNED), churned.schema, churned.to_batches())
    summary = summarise(tally, plan, settings)
    storage.write_text(storage.join(draft.folder, SUMMARY), as_json(summary))
    draft.publish_folder([*tally.shards, SUMMARY], index=SUMMARY)
    return draft


def _publish_listing(pieces: Sequence[Piece], plan: Plan, output: str) -> None:
    names = [*LISTING_HEAD, *(plan.schema.log.names if plan.schema.log else ()), *plan.schema.names]
    schema = pa.schema((name, pa.string()) for name in dict.fromkeys(names))

    def widened(batch: pa.RecordBatch) -> pa.RecordBatch:
        own = dict(zip(batch.schema.names, batch.columns, strict=True))
        empty = pa.nulls(len(batch), pa.string())
        return pa.record_batch([own.get(name, empty) for name in schema.names], schema)

    publish_table(claim(output, SET_ASIDE), schema, map(widened, read_pieces(pieces)))
