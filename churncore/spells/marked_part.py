"""Reading the copy of a table back, with the results of the joining on its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from churncore.io.tables.parts import Part, Rows, batch_rows
from churncore.io.tables.shards import (
    Shard,
)
from churncore.io.tables.spill import read_spilled
from churncore.spells.episodes import (
    Episodes,
    Service,
)

IS_JOINED = "is joined"


@dataclass(frozen=True)
class MarkedPart(Part):
    """The copy of a part, read with each row's episode as its marks."""

    copy: Part
    episodes: list[Shard]
    current_only: bool

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        streams = [read_spilled(shard) for shard in self.episodes]
        own = [name for name in columns if name in self.copy.schema.names]
        derived = set(self.schema.names) - set(self.copy.schema.names)
        for rows in self.copy.read(own):
            # A row that could not be joined stays, so that it is rejected and counted as usual.
            alone = np.flatnonzero(~rows.marks[IS_JOINED] & (not self.current_only))
            nothing = np.full(len(alone), np.nan)
            blank = Service(nothing, nothing, np.zeros(len(alone), np.int8), nothing, nothing)
            unjoined = {"row": alone.astype(np.int32), **Episodes.of_single_rows(blank)._asdict()}
            tables = [pa.table(unjoined), *(pa.table(next(stream)) for stream in streams)]
            found = pa.concat_tables(tables, promote_options="permissive").sort_by("row")
            rows = replace(rows, cells=rows.cells.select(own or rows.cells.schema.names[:1]))
            for batch in found.combine_chunks().to_batches(batch_rows(len(columns) or 1)):
                yield _with_episodes(rows, batch, derived, columns)


def _with_episodes(
    rows: Rows, batch: pa.RecordBatch, derived: set[str], columns: list[str]
) -> Rows:
    """Return the rows that a batch of episodes points to, with its marks and its features."""
    names = batch.schema.names
    picked = rows.take(np.asarray(batch["row"]))
    cells = dict(zip(picked.cells.schema.names, picked.cells.columns, strict=True))
    for name in derived.intersection(columns):
        cells[name] = batch[name] if name in names else pa.nulls(len(batch), pa.float32())
    marks = {name: np.asarray(batch[name]) for name in names[1:] if name not in derived}
    return replace(picked, cells=pa.record_batch(cells), marks={**picked.marks, **marks})
