"""Tracking which input rows are rejected, and why.

A rejection that has a `cure` is a mistake in the data, and counts towards `data.max_bad_share`. One
without a cure is a valid row that has nothing to teach the model.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.errors import ChurncastError, shortened
from churncore.io.tables.parts import LEFT_OUT, Rows, cast_cells, cells_as_text

LISTING_HEAD = ("set_aside_because", "found_at")
"""The columns that a listing of rejected rows starts with: the reason and the location."""
_REASONS_SHOWN = 4


@dataclass(frozen=True)
class Rejection:
    """One reason for rejecting rows.

    Attributes:
        reason: A short description, by which rejections are counted.
        column: The column whose value is shown in an example.
        cure: How to fix the row, or None if the row is not a mistake.
    """

    reason: str
    column: str
    cure: str | None = None


@dataclass(frozen=True)
class RejectionCounts:
    """How many rows were rejected for each reason. Add to merge the counts of batches."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """For each reason that is a mistake: a message with an example row and how to fix it."""

    def __add__(self, other: RejectionCounts) -> RejectionCounts:
        return RejectionCounts(self.counts + other.counts, other.examples | self.examples)

    def check_bad_share(self, share: float, rows: int, listed_in: str | None = None) -> None:
        """Raise `ChurncastError` if too many rows have mistakes.

        Args:
            share: The largest share of rows with mistakes that is allowed, from 0 to 1.
            rows: The number of rows read.
            listed_in: The file that lists the rejected rows, to name in the message.
        """
        if (bad := self._mistakes.total()) > share * rows:
            head = f"{bad:,} of {rows:,} rows are bad, over {100 * share:g}% (data.max_bad_share)."
            tail = [f"They are listed in {listed_in}."] if listed_in else []
            raise ChurncastError("\n".join([head, *self.explained(), *tail]))

    def refuse_if_all(self, rows: int, source: str) -> None:
        """Raise `ChurncastError` if `source` has no rows, or all `rows` of them were rejected."""
        if not rows:
            raise ChurncastError(f"{source} has no rows.")
        if self.counts.total() == rows:
            raise ChurncastError("\n".join(["No row can be scored.", *self.explained()]))

    def explained(self) -> list[str]:
        """Describe the most common mistakes, each on a line with its count and an example."""
        commonest = self._mistakes.most_common(_REASONS_SHOWN)
        return [f"{reason} ({count:,}): {self.examples[reason]}" for reason, count in commonest]

    @property
    def _mistakes(self) -> Counter[str]:
        return Counter({reason: self.counts[reason] for reason in self.examples})

    def __str__(self) -> str:
        return "; ".join(f"{reason}: {count:,}" for reason, count in self.counts.most_common())


class RejectedRows:
    """Records which rows of one batch are rejected. Each row keeps only its first reason."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._rejections: list[Rejection] = []
        self._codes = np.full(len(rows), -1, np.int32)
        self.excluded = np.zeros(len(rows), bool)
        """A mask of the rows that are not about customers at all, and so are not worth listing."""
        if LEFT_OUT in rows.marks:
            self.exclude(rows.marks[LEFT_OUT], "left out by data.where")

    def exclude(self, where: Bools, reason: str) -> None:
        """Reject rows that are in the table on purpose, but are not to be learnt from."""
        self.excluded |= where & self.usable
        self.add(where, reason, self.rows.cells.schema.names[0])

    def add(self, where: Bools, reason: str, column: str, cure: str | None = None) -> None:
        """Reject the rows in the mask `where`, unless they are rejected already.

        The other arguments are the fields of `Rejection`.
        """
        if np.count_nonzero(where):
            self._codes[where & self.usable] = len(self._rejections)
            self._rejections.append(Rejection(reason, column, cure))

    @property
    def usable(self) -> Bools:
        """A mask of the rows that have not been rejected."""
        return self._codes < 0

    @property
    def mistakes(self) -> Bools:
        """A mask of the rows that were rejected for a mistake that the user should fix."""
        # A usable row's code is -1, which reads the last entry.
        is_mistake = np.array([*(bool(rejection.cure) for rejection in self._rejections), False])
        return is_mistake[self._codes]

    def listing(self, rows: Bools) -> pa.RecordBatch:
        """Return the rows in the mask `rows` as text, after columns of reason and location."""
        where = np.flatnonzero(rows)
        selected = self.rows.take(where)
        head = self.reasons.take(where), pa.array(selected.places(), pa.string())
        names = selected.cells.schema.names
        cells = cast_cells(selected.cells, pa.schema((name, pa.string()) for name in names))
        return pa.record_batch([*head, *cells.columns], [*LISTING_HEAD, *names])

    @property
    def reasons(self) -> pa.Array:
        """Each row's reason for rejection, or null if the row is usable."""
        if not self._rejections:
            return pa.nulls(len(self._codes), pa.string())
        reasons = pa.array([rejection.reason for rejection in self._rejections], pa.string())
        return reasons.take(pa.array(self._codes, mask=self.usable))

    def count(self) -> RejectionCounts:
        """Count the rejected rows by reason, with an example of each mistake."""
        total = RejectionCounts()
        for code, rejection in enumerate(self._rejections):
            if len(where := np.flatnonzero(self._codes == code)):
                cell = cells_as_text(self.rows.cells[rejection.column].slice(where[0], 1))[0]
                value = shortened(cell.as_py())
                place = self.rows.place(where[0])
                example = f"{place}, {rejection.column!r} is {value}. {rejection.cure}"
                examples = {rejection.reason: example} if rejection.cure else {}
                total += RejectionCounts(Counter({rejection.reason: len(where)}), examples)
        return total
