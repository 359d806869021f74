"""Spilling batches to files, so that a later step can read them back in the input's order.

Each file is named by its part number and batch number, so workers may finish in any order.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncore.io import storage
from churncore.io.tables.parts import Part, Rows, as_rows

type SpilledBatch = str | pa.RecordBatch
"""A spilled batch: the path of its file, or the batch itself if it is kept in memory."""
_POSITION, _LINE = "(position in the file)", "(line in the file)"
_MARK = "(mark) "


@dataclass(frozen=True)
class SpillFiles(Part):
    """A part made of the batches that an earlier step spilled."""

    pieces: list[SpilledBatch]

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        return as_rows(read_spilled(self.pieces), self.file)


@dataclass(frozen=True)
class SpilledRows(Part):
    """A cached copy of a part, which is quicker to read than the original file.

    Each row keeps its position and line in the original, for error messages.
    """

    batches: list[tuple[SpilledBatch, str, tuple[tuple[int, str], ...]]]
    """The result of `spill_rows` for each batch."""

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        for piece, file, starts in self.batches:
            (cells,) = read_spilled([piece])
            lines = np.asarray(cells[_LINE]) if _LINE in cells.schema.names else None
            marks = {
                name.removeprefix(_MARK): np.asarray(cells[name])
                for name in cells.schema.names
                if name.startswith(_MARK)
            }
            yield Rows(cells, file, np.asarray(cells[_POSITION]), lines, starts, marks)


def spill_rows(
    rows: Rows, folder: str | None, part: int, number: int
) -> tuple[SpilledBatch, str, tuple[tuple[int, str], ...]]:
    """Spill a batch of rows with their positions and lines, for `SpilledRows` to read back.

    `folder`, `part` and `number` are as in `spill_batch`.

    Returns:
        The spilled batch, and the `file` and `starts` of the rows.
    """
    cells = rows.cells.append_column(_POSITION, pa.array(rows.positions))
    if rows.lines is not None:
        cells = cells.append_column(_LINE, pa.array(rows.lines))
    for name, values in rows.marks.items():
        cells = cells.append_column(_MARK + name, pa.array(values))
    return spill_batch(cells, folder, "rows", part, number), rows.file, rows.starts


def spill_batch(
    batch: pa.RecordBatch, folder: str | None, kind: str, part: int, number: int
) -> SpilledBatch:
    """Spill a batch to an Arrow file. A retried step overwrites the same file.

    Args:
        batch: The batch to spill.
        folder: Where to write, or None to keep the batch in memory.
        kind: The sub-folder, which separates the different outputs of a step.
        part: The index of the input part that the batch came from.
        number: The index of the batch within that part.

    Returns:
        The file's path, or the batch itself if `folder` is None.
    """
    if folder is None:
        return batch
    path = storage.join(folder, kind, f"{part:06d}-{number:06d}.arrow")
    with storage.create(path) as file, pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_batch(batch)
    return path


def in_order(pieces: Iterable[SpilledBatch]) -> list[SpilledBatch]:
    """Sort spilled batches: files by part and batch number, in-memory ones as given."""
    return sorted(pieces, key=lambda piece: piece if isinstance(piece, str) else "")


def read_spilled(pieces: Iterable[SpilledBatch]) -> Iterator[pa.RecordBatch]:
    """Read spilled batches back, in the input's order."""
    for piece in in_order(pieces):
        if isinstance(piece, str):
            with storage.open_stream(piece) as file:
                yield from pa.ipc.open_stream(file)
        else:
            yield piece
