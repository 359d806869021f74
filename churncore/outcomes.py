"""From each kind of input to one kind of outcome: entry, duration and event."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats
from churncore.config import Durations, Subscriptions
from churncore.errors import ChurncastError
from churncore.faults import Faults
from churncore.schema import Schema
from churncore.values.dates import day_of, parse_dates
from churncore.values.flags import parse_left
from churncore.values.numbers import parse_numbers

_MEND = "Mend or remove the row."
_DAYS_IN = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 30.4375,
    "year": 365.25,
}


def days_in(unit: str) -> float | None:
    """The length of a unit of time, if it is a known one."""
    return _DAYS_IN.get(unit.lower().removesuffix("s"))


@dataclass(frozen=True)
class Outcomes:
    """What happened to some customers, in time since each one's start."""

    entry: Floats
    duration: Floats
    event: Bools
    censor_time: Floats
    """The time up to which an end would have been seen, or NaN where that is unknown."""
    days_to_scheduled_end: Floats | None = None
    """For scoring: the days from the as-of date until a customer is known to leave, or NaN."""


class OutcomeReader:
    """Reads the outcome columns of some rows, and records their faults.

    To learn from a row (`labelled`), its whole outcome must be known. To score it, only the tenure
    matters: an absent column means a customer who has just started, or who has not left.
    """

    def __init__(self, schema: Schema, faults: Faults, labelled: bool) -> None:
        self._schema, self._faults, self._labelled = schema, faults, labelled
        self._cells = faults.rows.cells
        self._present = set(self._cells.schema.names)

    def read(self) -> Outcomes:
        """The rows' outcomes. Those of a row with a fault mean nothing."""
        columns = self._schema.columns
        if columns.subscriptions:
            return self._subscriptions(columns.subscriptions)
        assert columns.durations is not None  # A log has become snapshots by now.
        return self._durations(columns.durations)

    def numbers(self, name: str, cure: str = _MEND) -> Floats:
        """A column of numbers."""
        parsed = parse_numbers(self._cells[name], self._schema.decimals.get(name, "."))
        self._faults.add(parsed.unreadable, f"unreadable number in {name!r}", name, cure)
        return parsed.values

    def product(self, factors: Sequence[float | str]) -> Floats:
        """Numbers and columns of numbers, multiplied."""
        values = self._constant(1)
        for factor in factors:
            values *= self.numbers(factor) if isinstance(factor, str) else factor
        return values

    def _durations(self, columns: Durations) -> Outcomes:
        add = self._faults.add
        duration = entry = self._constant(0)
        if columns.duration in self._present:
            duration = self._times(columns.duration, columns.unit)
            add(np.isnan(duration), "missing duration", columns.duration, _MEND)
            add(duration < 0, "negative duration", columns.duration, _MEND)
        left = self._left(columns.event, yes_means_left=True)
        if self._labelled:
            add(np.isnan(left), "missing event", columns.event, _MEND)
        if self._labelled and columns.entry:
            entry = self._times(columns.entry, columns.unit)
            add(np.isnan(entry), "missing entry", columns.entry, "Write 0 for no late entry.")
            add(entry < 0, "negative entry", columns.entry, _MEND)
            add(
                entry > duration,
                "entry after duration",
                columns.entry,
                "Both count from the start.",
            )
            add((entry == duration) & (entry > 0), "never observed", columns.entry)
        censor_time = self._constant(np.nan)
        if self._labelled and (name := columns.censor_time):
            censor_time = self._times(name, columns.unit)
            add(~(censor_time >= duration), "censor_time missing or before duration", name, _MEND)
        return Outcomes(entry, duration, left == 1, censor_time)

    def _times(self, name: str, unit: str) -> Floats:
        """A column of numbers, or of time spans, which come as days and must be put in the unit."""
        if not pa.types.is_duration(self._cells[name].type):
            return self.numbers(name)
        if (days := days_in(unit or "day")) is None:
            raise ChurncastError(
                f"{name!r} holds time spans, so unit must be one of {', '.join(_DAYS_IN)}."
            )
        return np.round(self.numbers(name) / days, 9)

    def _subscriptions(self, columns: Subscriptions) -> Outcomes:
        assert columns.as_of is not None
        add, as_of = self._faults.add, day_of(columns.as_of)
        start = self.dates(columns.start, absent=as_of)
        end = self.dates(columns.end)
        add(np.isnan(start), "missing start", columns.start, _MEND)
        if columns.start in self._present:
            add(end < start, "end before start", columns.end, _MEND)
        event = end <= as_of
        if columns.active and columns.active in self._present:
            left = self._left(columns.active, yes_means_left=False)
            # Someone paid up to the as-of day itself may be marked either way.
            wrong = (left == 0) & (end < as_of)
            if columns.end in self._present:
                wrong |= (left == 1) & np.isnan(end)
                event &= left != 0
            else:
                event = left == 1
            cure = "Those who have left need an end date, and the active none before as_of."
            add(wrong, "active flag contradicts end", columns.active, cure)

        duration = np.where(event, np.fmin(end, as_of), as_of) - start
        entry, days_left = self._constant(0), None
        if self._labelled:
            add(start > as_of, "start after as_of", columns.start)
            entry = self._entry(columns, start, duration, event)
        elif columns.scheduled_ends is not False:
            days_left = np.where(end > as_of, end - as_of, np.nan)
        return Outcomes(entry, np.maximum(duration, 0), event, as_of - start, days_left)

    def _entry(
        self, columns: Subscriptions, start: Floats, duration: Floats, event: Bools
    ) -> Floats:
        observed_from = columns.observed_from
        if observed_from is None:
            return self._constant(0)
        if isinstance(observed_from, date):
            entry = np.maximum(day_of(observed_from) - start, 0)
            # An end on the first day of the records is in the records, so it counts.
            entry = np.where(event & (entry == duration) & (entry > 0), entry - 0.5, entry)
        else:
            # An empty cell means that the customer was observed from the start.
            entry = np.fmax(self.dates(observed_from) - start, 0)
        self._faults.add((entry >= duration) & (entry > 0), "never observed", columns.end)
        return entry

    def dates(self, name: str, absent: float = np.nan) -> Floats:
        """A column of dates, as days since 1970."""
        if name not in self._present:
            return self._constant(absent)
        parsed = parse_dates(self._cells[name], self._schema.columns.date_format)
        cure = "Mend the row, or set data.date_format."
        self._faults.add(parsed.unreadable, f"unreadable date in {name!r}", name, cure)
        return parsed.values

    def _left(self, name: str, yes_means_left: bool) -> Floats:
        if name not in self._present:
            return self._constant(np.nan)
        columns = self._schema.columns
        words = columns.left_values, columns.active_values
        parsed = parse_left(self._cells[name], yes_means_left, *words)
        cure = "Use yes/no, true/false or 1/0, or list the words in data.left_values."
        self._faults.add(parsed.unreadable, f"unreadable flag in {name!r}", name, cure)
        return parsed.values

    def _constant(self, value: float) -> Floats:
        return np.full(len(self._cells), value, float)
