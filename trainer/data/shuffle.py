"""Shuffling a split's rows into equally sized chunks, which are kept on disk if they are large."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
import tensorflow as tf

from churncore.execution.parallel import ordered_map

# Batches are gathered in runs of consecutive rows, and this is the most rows in a run.
LONGEST_RUN = 16
_CHUNK_BYTES, _MOST_BYTES_HELD = 1 << 27, 1 << 31
_MOST_CHUNKS = 400


class Tensors(NamedTuple):
    """The tensors that training needs, with a row for each observation."""

    numbers: tf.Tensor
    """The numeric features, float32 of shape (rows, numbers)."""
    codes: tf.Tensor
    """The categorical features' codes, int32 of shape (rows, categories)."""
    labels: tf.Tensor
    """Survival minus failure, float16 of shape (rows, intervals).

    The two are never both set in an interval, so `dataset.unpacked` can separate them.
    """
    customers: tf.Tensor
    """A hash of the id, which keeps a customer's rows in one fold."""
    causes: tf.Tensor
    """The index of each row's cause of leaving, or -1."""


@dataclass(frozen=True)
class Chunk:
    """Shuffled rows, followed by at least `LONGEST_RUN` rows of padding, whose labels are zero."""

    rows: int
    """The number of real rows, without the padding."""
    store: Tensors | IO[bytes]
    """The tensors, or the temporary file that holds them."""

    def tensors(self) -> Tensors:
        """Return the chunk's tensors, reading them from disk if they are not in memory."""
        if isinstance(self.store, Tensors):
            return self.store
        self.store.seek(0)
        return Tensors(
            *(tf.constant(np.load(self.store, allow_pickle=False)) for _ in Tensors._fields)
        )


def shuffled(blocks: Iterable[np.ndarray], layout: np.dtype, rows: int) -> list[Chunk]:
    """Shuffle rows into chunks that all have the same shape.

    Sorting by the hash makes the model the same whatever order the rows came in. The temporary
    files have no names, so that not even a killed run leaves one behind.

    Args:
        blocks: Batches of rows, as structured arrays.
        layout: Their dtype, which has the fields of `Tensors` and a `hash`.
        rows: About how many rows there are in all. It sets the number of chunks, and whether they
            are kept in memory.

    Returns:
        The chunks, at least one.
    """
    count = int(np.clip(-(-rows * layout.itemsize // _CHUNK_BYTES), 1, _MOST_CHUNKS))
    in_memory = rows * layout.itemsize <= _MOST_BYTES_HELD
    with ExitStack() as stack:
        piles = [
            stack.enter_context(tempfile.SpooledTemporaryFile(0 if in_memory else 1))
            for _ in range(count)
        ]
        for block in blocks:
            pile_of = (block["hash"] % count).astype(np.int16)
            ends = np.bincount(pile_of, minlength=count).cumsum()
            groups = np.split(block.take(np.argsort(pile_of, kind="stable")), ends)
            for pile, group in zip(piles, groups, strict=False):
                pile.write(group.view(np.uint8).data)
        longest = max(pile.tell() for pile in piles) // layout.itemsize
        size = (-(-longest // LONGEST_RUN) + 1) * LONGEST_RUN

        def chunk(pile: IO[bytes]) -> Chunk:
            real_rows, padded = pile.tell() // layout.itemsize, np.zeros(size, layout)
            pile.seek(0)
            pile.readinto(padded.view(np.uint8))  # type: ignore[attr-defined]
            pile.close()
            padded = padded.take(
                np.append(np.argsort(padded["hash"][:real_rows]), np.arange(real_rows, size))
            )
            if in_memory:
                return Chunk(
                    real_rows, Tensors(*(tf.constant(padded[name]) for name in Tensors._fields))
                )
            file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the chunk)
            for name in Tensors._fields:
                np.save(file, padded[name], allow_pickle=False)
            return Chunk(real_rows, file)

        return list(ordered_map(chunk, piles, threads=2))
