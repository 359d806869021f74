"""A table after its rows have been joined, and the counts of what the joining found."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Columns
from churncore.io.tables.parts import Part
from churncore.parsing.dates import date_of
from churncore.parsing.profile import TableProfile
from churncore.spells.episodes import (
    JoinedRows,
    Standing,
    Status,
)

_LONGEST_GAP_COUNTED = 400


@dataclass(frozen=True)
class SpellCounts:
    """What the joining found. Use `+` to merge the counts of shards."""

    rows: int = 0
    starts: Counter[int] = field(default_factory=Counter)
    """The number of spells that start at each time."""
    ends: Counter[int] = field(default_factory=Counter)
    departures: Counter[int] = field(default_factory=Counter)
    """As `ends`, without the spells that are marked as active."""
    gaps: Counter[int] = field(default_factory=Counter)
    """The number of returns after a gap of each length."""
    duplicates: int = 0

    def __add__(self, other: SpellCounts) -> SpellCounts:
        return SpellCounts(**{name: own + vars(other)[name] for name, own in vars(self).items()})

    @property
    def continuing_rows(self) -> int:
        """The number of rows that continue another."""
        return self.rows - self.duplicates - self.starts.total()


@dataclass(frozen=True)
class SpellTable:
    """A table after the joining. If there was nothing to join, it has its own parts."""

    parts: list[Part]
    counts: SpellCounts | None
    copies: list[Part]
    """The table as it was, in a form that is quick to read again."""
    notes: list[str] = field(default_factory=list)

    def profile(self, of_rows: TableProfile, columns: Columns) -> TableProfile:
        """Return the profile of a table of subscriptions as if it had a row for each spell."""
        if self.counts is None or columns.subscriptions is None:
            return of_rows
        start, end, left_on = (
            Counter({str(date_of(day)): count for day, count in days.items()})
            for days in (self.counts.starts, self.counts.ends, self.counts.departures)
        )
        dates = {columns.subscriptions.start: start, columns.subscriptions.end: end}
        return replace(of_rows, rows=start.total(), left_out=0, dates=dates, left_on=left_on)


def count_spells(joined: JoinedRows, rows: int) -> SpellCounts:
    """Count the spells that so many rows were joined into."""

    def counted(times: Floats | Ints) -> Counter[int]:
        values, counts = np.unique(times[~np.isnan(times)].astype(int), return_counts=True)
        return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    episodes = joined.episodes
    closing = episodes.standing <= Standing.OTHER_SPELL
    return SpellCounts(
        rows=rows,
        starts=counted(episodes.start[closing]),
        ends=counted(episodes.end[closing]),
        departures=counted(episodes.end[closing & (episodes.status != Status.ACTIVE)]),
        gaps=counted(np.minimum(joined.gaps, _LONGEST_GAP_COUNTED)),
        duplicates=int((episodes.standing == Standing.DUPLICATE).sum()),
    )
