"""Workers leave their batches in files named by their place, to be joined in order afterwards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from churncore import storage
from churncore.tables.parts import Part, Rows, numbered

Piece: TypeAlias = str | pa.RecordBatch
"""A batch, or the file that holds it."""


@dataclass(frozen=True)
class Pieces(Part):
    """Batches that an earlier step has left."""

    pieces: list[Piece]

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        return numbered(read_pieces(self.pieces), self.file)


def keep(batch: pa.RecordBatch, folder: str | None, kind: str, part: int, number: int) -> Piece:
    """Keep a batch in a folder, or with none in memory. A retry writes the same file again."""
    if folder is None:
        return batch
    path = storage.join(folder, kind, f"{part:06d}-{number:06d}.arrow")
    with storage.create(path) as file, pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_batch(batch)
    return path


def read_pieces(pieces: Iterable[Piece]) -> Iterator[pa.RecordBatch]:
    """The batches in the order of the input."""
    for piece in sorted(pieces, key=lambda piece: piece if isinstance(piece, str) else ""):
        if isinstance(piece, str):
            with storage.open_stream(piece) as file:
                yield from pa.ipc.open_stream(file)
        else:
            yield piece
