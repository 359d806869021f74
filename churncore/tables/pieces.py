"""Workers leave their batches in files named by their place, to be joined in order afterwards."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from churncore import storage


def write_piece(folder: str, part: int, number: int, batch: pa.RecordBatch) -> str:
    """Keep a batch, and give its path. A retry writes the same file again."""
    path = storage.join(folder, "pieces", f"{part:06d}-{number:06d}.arrow")
    with storage.create(path) as file, pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_batch(batch)
    return path


def read_pieces(paths: Iterable[str]) -> Iterator[pa.RecordBatch]:
    """The batches in the order of the input."""
    for path in sorted(paths):
        with storage.open_stream(path) as file:
            yield from pa.ipc.open_stream(file)
