"""A bounded sample of the training split, which is the same however the table is cut into parts."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from churncore.arrays import Floats
from churncore.io.tables.parts import Rows

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 50_000, 20_000, 10_000_000


@dataclass(frozen=True)
class Sample:
    """The rows of the customers with the lowest id hashes. Use `+` to merge two samples."""

    pieces: tuple[tuple[Rows, Floats], ...] = ()
    """Batches of raw rows, each paired with its rows' id hashes."""
    cutoff: float = 1.0
    """The highest id hash that a row may have and still be added to the sample."""

    def __add__(self, other: Sample) -> Sample:
        cutoff = min(self.cutoff, other.cutoff)
        both = Sample(self.pieces + other.below(cutoff).pieces, cutoff)
        return both.trimmed() if both._rows > 2 * both._limit else both

    def below(self, cutoff: float) -> Sample:
        """Return the sample of the rows whose id hash is at most `cutoff`."""
        pieces = []
        for rows, id_hashes in self.pieces:
            kept = np.flatnonzero(id_hashes <= cutoff)
            if len(kept):
                pieces.append((rows.take(kept), id_hashes[kept]))
        return Sample(tuple(pieces), min(cutoff, self.cutoff))

    def trimmed(self) -> Sample:
        """Return the sample cut down to its size limit, with each file's batches joined."""
        kept = self
        if self._rows > self._limit:
            all_hashes = np.concatenate([id_hashes for _, id_hashes in self.pieces])
            kept = self.below(float(np.partition(all_hashes, self._limit)[self._limit]))
        pieces = []
        for _, same_file in groupby(kept.pieces, lambda piece: piece[0].file):
            batches, batch_hashes = zip(*same_file, strict=True)
            pieces.append((Rows.joined(batches), np.concatenate(batch_hashes)))
        return Sample(tuple(pieces), kept.cutoff)

    @property
    def _rows(self) -> int:
        return sum(len(id_hashes) for _, id_hashes in self.pieces)

    @property
    def _limit(self) -> int:
        columns = self.pieces[0][0].cells.num_columns if self.pieces else 1
        return int(np.clip(_CELLS // columns, _FEWEST_ROWS, _MOST_ROWS))
