"""A bounded sample of the training split, which is the same however the table is cut into parts."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from churncore.arrays import Floats
from churncore.tables.parts import Rows

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 50_000, 20_000, 10_000_000


@dataclass(frozen=True)
class Sample:
    """The rows of the customers with the lowest draws."""

    pieces: tuple[tuple[Rows, Floats], ...] = ()
    cutoff: float = 1.0
    """No row with a higher draw can be in the sample any more."""

    def __add__(self, other: "Sample") -> "Sample":
        cutoff = min(self.cutoff, other.cutoff)
        both = Sample(self.pieces + other.below(cutoff).pieces, cutoff)
        return both.trimmed() if both._rows > 2 * both._limit else both

    def below(self, cutoff: float) -> "Sample":
        """The rows with a draw of at most `cutoff`."""
        picks = ((rows, draw, np.flatnonzero(draw <= cutoff)) for rows, draw in self.pieces)
        pieces = tuple((rows.take(pick), draw[pick]) for rows, draw, pick in picks if len(pick))
        return Sample(pieces, min(cutoff, self.cutoff))

    def trimmed(self) -> "Sample":
        """The sample cut down to its limit, in one piece for each file."""
        kept = self
        if self._rows > self._limit:
            draws = np.concatenate([draw for _, draw in self.pieces])
            kept = self.below(float(np.partition(draws, self._limit)[self._limit]))
        files = (zip(*same, strict=True) for _, same in groupby(kept.pieces, lambda p: p[0].file))
        pieces = tuple((Rows.joined(rows), np.concatenate(draws)) for rows, draws in files)
        return Sample(pieces, kept.cutoff)

    @property
    def _rows(self) -> int:
        return sum(len(draw) for _, draw in self.pieces)

    @property
    def _limit(self) -> int:
        columns = self.pieces[0][0].cells.num_columns if self.pieces else 1
        return int(np.clip(_CELLS // columns, _FEWEST_ROWS, _MOST_ROWS))
