"""The second pass over a table: its records, the rows set aside, and the summary."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from churncore import storage
from churncore.console import progress
from churncore.drafts import Draft, claim, drafting, is_claimed
from churncore.errors import ChurncastError
from churncore.faults import Faults
from churncore.manifest import SUMMARY, as_json
from churncore.parallel import ordered_map
from churncore.records import SUFFIX
from churncore.tables.parts import Part, Rows
from churncore.tables.pieces import read_pieces, write_piece
from churncore.tables.writing import write_table
from preprocessor.examples import encode_records
from preprocessor.plan import Plan
from preprocessor.tally import Tally, merge_tallies, sort_out, summarise

SET_ASIDE = "set_aside.csv"


def write_records(numbered: tuple[int, Part], plan: Plan, draft: Draft) -> Tally:
    """Write a shard for each batch and split. A retry writes the same files again."""
    index, part = numbered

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
        aside = (
            ()
            if faults.usable.all()
            else (write_piece(draft.folder, index, number, _aside(faults)),)
        )
        advance(len(rows), "")
        return replace(tally, shards=tuple(shards), set_aside=aside)

    with progress("Writing records", plan.rows, "rows") as advance:
        return merge_tallies(ordered_map(write, enumerate(part.read(plan.schema.names))))


def publish(tally: Tally, plan: Plan, draft: Draft, output: str, settings: dict[str, Any]) -> Draft:
    """Put the records in their place, unless too many rows were bad. It can be retried."""
    if tally.rows.total() + tally.dropped.counts.total() != plan.rows:
        raise ChurncastError(f"{plan.job.first_part.file} changed while it was read. Run again.")
    # This list is outside `data`, since a run that stops writes it and must leave `data` alone.
    listed_in = storage.join(output, SET_ASIDE)
    if tally.set_aside or is_claimed(output, SET_ASIDE):
        with drafting(claim(output, SET_ASIDE)) as listing:
            write_table(
                listing.file, _aside_schema(plan.schema.names), read_pieces(tally.set_aside)
            )
            listing.publish_file()
    tally.dropped.refuse_past(plan.job.columns.max_bad_share, plan.rows, listed_in)
    summary = summarise(tally, plan, settings)
    storage.write_text(storage.join(draft.folder, SUMMARY), as_json(summary))
    draft.publish_folder([*tally.shards, SUMMARY], index=SUMMARY)
    return draft


def _aside_schema(names: list[str]) -> pa.Schema:
    return pa.schema((name, pa.string()) for name in ("set_aside_because", "found_at", *names))


def _aside(faults: Faults) -> pa.RecordBatch:
    where = np.flatnonzero(~faults.usable)
    rows = faults.rows.take(where)
    cells = [column.cast(pa.string()) for column in rows.cells.columns]
    columns = [faults.reasons.take(where), pa.array(map(rows.place, range(len(rows)))), *cells]
    return pa.record_batch(columns, _aside_schema(rows.cells.schema.names))
