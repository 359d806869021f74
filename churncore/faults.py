"""Rows that cannot be used, and why."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.errors import ChurncastError, shortened
from churncore.tables.parts import Rows, cast_cells

LISTING_HEAD = ("set_aside_because", "found_at")
_REASONS_SHOWN = 4


@dataclass(frozen=True)
class Fault:
    """Why a row is left out. One with no cure is no mistake: the row has nothing to teach."""

    reason: str
    column: str
    cure: str | None = None


@dataclass(frozen=True)
class FaultCounts:
    """How many rows were left out for each reason."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """For each reason that is a mistake: a row that has it, and the cure."""

    def __add__(self, other: "FaultCounts") -> "FaultCounts":
        return FaultCounts(self.counts + other.counts, other.examples | self.examples)

    def refuse_past(self, share: float, rows: int, listed_in: str | None = None) -> None:
        """Stop if mistakes make up more than this share of the rows."""
        if (bad := self._mistakes.total()) > share * rows:
            head = f"{bad:,} of {rows:,} rows are bad, over {100 * share:g}% (data.max_bad_share)."
            tail = [f"They are listed in {listed_in}."] if listed_in else []
            raise ChurncastError("\n".join([head, *self.explained(), *tail]))

    def refuse_if_all(self, rows: int, source: str) -> None:
        """Stop if there is not one row to score."""
        if not rows:
            raise ChurncastError(f"{source} has no rows.")
        if self.counts.total() == rows:
            raise ChurncastError("\n".join(["No row can be scored.", *self.explained()]))

    def explained(self) -> list[str]:
        """A line on each of the commonest mistakes."""
        commonest = self._mistakes.most_common(_REASONS_SHOWN)
        return [f"{reason} ({count:,}): {self.examples[reason]}" for reason, count in commonest]

    @property
    def _mistakes(self) -> Counter[str]:
        return Counter({reason: self.counts[reason] for reason in self.examples})

    def __str__(self) -> str:
        return "; ".join(f"{reason}: {count:,}" for reason, count in self.counts.most_common())


class Faults:
    """The first fault found in each of some rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._found: list[Fault] = []
        self._codes = np.full(len(rows), -1, np.int32)

    def add(self, where: Bools, reason: str, column: str, cure: str | None = None) -> None:
        """Mark rows that have no fault yet."""
        if where.any():
            self._codes[where & self.usable] = len(self._found)
            self._found.append(Fault(reason, column, cure))

    @property
    def usable(self) -> Bools:
        """Which rows have no fault."""
        return self._codes < 0

    @property
    def mistakes(self) -> Bools:
        """Which rows have a fault that needs a cure."""
        return np.isin(self._codes, [code for code, f in enumerate(self._found) if f.cure])

    def listing(self, rows: Bools) -> pa.RecordBatch:
        """These rows as text, each behind its reason and its place."""
        where = np.flatnonzero(rows)
        some = self.rows.take(where)
        head = self.reasons.take(where), pa.array(some.places(), pa.string())
        names = some.cells.schema.names
        cells = cast_cells(some.cells, pa.schema((name, pa.string()) for name in names))
        return pa.record_batch([*head, *cells.columns], [*LISTING_HEAD, *names])

    @property
    def reasons(self) -> pa.Array:
        """Each row's reason, or null."""
        reasons = pa.array([fault.reason for fault in self._found], pa.string())
        return reasons.take(pa.array(self._codes, mask=self.usable))

    def count(self) -> FaultCounts:
        """The faults by reason."""
        total = FaultCounts()
        for code, fault in enumerate(self._found):
            if len(where := np.flatnonzero(self._codes == code)):
                value = shortened(self.rows.cells[fault.column][where[0]].as_py())
                example = f"{self.rows.place(where[0])}, {fault.column!r} is {value}. {fault.cure}"
                examples = {fault.reason: example} if fault.cure else {}
                total += FaultCounts(Counter({fault.reason: len(where)}), examples)
        return total
