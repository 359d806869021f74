"""A split's rows, shuffled into chunks of one shape. Too many for memory wait on disk."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
import tensorflow as tf

from churncore.parallel import ordered_map

LONGEST_RUN = 16
_CHUNK_BYTES, _MOST_BYTES_HELD = 1 << 27, 1 << 31
_MOST_CHUNKS = 400


class Tensors(NamedTuple):
    """What training needs, with a row for each observation."""

    numbers: tf.Tensor
    codes: tf.Tensor
    labels: tf.Tensor
    """Survival less failure, in float16. The two are never both set, so this loses nothing."""
    customers: tf.Tensor
    """A hash of the id, which keeps a customer's rows in one fold."""


@dataclass(frozen=True)
class Chunk:
    """Rows in a random order, and then at least one whole run of padding, which has no labels."""

    rows: int
    store: Tensors | IO[bytes]

    def tensors(self) -> Tensors:
        """The rows, from wherever they are."""
        if isinstance(self.store, Tensors):
            return self.store
        self.store.seek(0)
        return Tensors(
            *(tf.constant(np.load(self.store, allow_pickle=False)) for _ in Tensors._fields)
        )


def shuffled(blocks: Iterable[np.ndarray], layout: np.dtype, rows: int) -> list[Chunk]:
    """Chunks of about so many rows, which have the tensors' fields and a `hash`.

    Sorting by the hash makes the model the same whatever order the rows came in. The files have no
    names, so that not even a killed run leaves one behind.
    """
    count = int(np.clip(-(-rows * layout.itemsize // _CHUNK_BYTES), 1, _MOST_CHUNKS))
    held = rows * layout.itemsize <= _MOST_BYTES_HELD
    with ExitStack() as stack:
        piles = [
            stack.enter_context(tempfile.SpooledTemporaryFile(0 if held else 1))
            for _ in range(count)
        ]
        for block in blocks:
            numbers = (block["hash"] % count).astype(np.int16)
            ends = np.bincount(numbers, minlength=count).cumsum()
            for pile, some in zip(
                piles, np.split(block.take(np.argsort(numbers, kind="stable")), ends), strict=False
            ):
                pile.write(some.view(np.uint8).data)
        longest = max(pile.tell() for pile in piles) // layout.itemsize
        size = (-(-longest // LONGEST_RUN) + 1) * LONGEST_RUN

        def chunk(pile: IO[bytes]) -> Chunk:
            own, dealt = pile.tell() // layout.itemsize, np.zeros(size, layout)
            pile.seek(0)
            pile.readinto(dealt.view(np.uint8))  # type: ignore[attr-defined]
            pile.close()
            dealt = dealt.take(np.append(np.argsort(dealt["hash"][:own]), np.arange(own, size)))
            if held:
                return Chunk(own, Tensors(*(tf.constant(dealt[name]) for name in Tensors._fields)))
            file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the chunk)
            for name in Tensors._fields:
                np.save(file, dealt[name], allow_pickle=False)
            return Chunk(own, file)

        return list(ordered_map(chunk, piles, threads=2))
