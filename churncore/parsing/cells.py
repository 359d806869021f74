"""Parsing a batch's columns as numbers, dates and flags, and rejecting unreadable rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.config import DecimalMark
from churncore.errors import ChurncastError
from churncore.parsing.dates import parse_dates, without_placeholders
from churncore.parsing.flags import parse_left, with_booleans
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.units import DAYS_IN, days_in

MEND_THE_ROW = "Mend or remove the row."


class CellReader:
    """Parses columns of one batch. A row with an unreadable cell is recorded in `rejected`.

    Args:
        rejected: The batch's rows, and those that have been rejected so far.
        decimals: The decimal mark of each text column of numbers. The default is a point.
        date_format: The order of day and month, where the dates do not show it.
        no_date: The cells that stand for no date, besides the usual ones.
    """

    def __init__(
        self,
        rejected: RejectedRows,
        decimals: Mapping[str, DecimalMark],
        date_format: str | None = None,
        no_date: Sequence[str] = (),
    ) -> None:
        self._no_date = no_date
        self.rejected, self._decimals, self._date_format = rejected, decimals, date_format
        self._cells = rejected.rows.cells
        self._names = set(self._cells.schema.names)

    def has(self, name: str | None) -> bool:
        """Whether the batch has this column."""
        return name in self._names

    def constant(self, value: float) -> Floats:
        """Return an array that holds `value` for every row of the batch."""
        return np.full(len(self._cells), value, float)

    def numbers(self, name: str, cure: str = MEND_THE_ROW) -> Floats:
        """Parse a column of numbers, with NaN where missing. `cure` is advice for a bad cell."""
        parsed = parse_numbers(self._cells[name], self._decimals.get(name, "."))
        if np.count_nonzero(parsed.unreadable):
            parsed = with_booleans(parsed, self._cells[name])
        self.rejected.add(parsed.unreadable, f"unreadable number in {name!r}", name, cure)
        return parsed.values

    def product(self, factors: Sequence[float | str]) -> Floats:
        """Multiply the factors for each row. A factor is a constant or a column's name."""
        values = self.constant(1)
        for factor in factors:
            values *= self.numbers(factor) if isinstance(factor, str) else factor
        return values

    def times(self, name: str, unit: str) -> Floats:
        """Parse a column of durations in `unit`.

        Plain numbers are taken to be in that unit already. Arrow time spans are converted to it, or
        to days if `unit` is empty.
        """
        if not pa.types.is_duration(self._cells[name].type):
            return self.numbers(name)
        if (days := days_in(unit or "day")) is None:
            raise ChurncastError(
                f"{name!r} holds time spans, so unit must be one of {', '.join(DAYS_IN)}."
            )
        return np.round(self.numbers(name) / days, 9)

    def dates(self, name: str, absent: float = np.nan) -> Floats:
        """Parse a column of dates as days since 1970. A missing column is filled with `absent`."""
        if not self.has(name):
            return self.constant(absent)
        parsed = parse_dates(
            without_placeholders(self._cells[name], self._no_date), self._date_format
        )
        cure = "Mend the row, or set data.date_format or data.no_date."
        self.rejected.add(parsed.unreadable, f"unreadable date in {name!r}", name, cure)
        return parsed.values

    def has_left(
        self,
        name: str,
        yes_means_left: bool,
        left_values: Sequence[str],
        active_values: Sequence[str],
    ) -> Floats:
        """Parse a status column as `parse_left` does: 1 for left, 0 for active, NaN if missing."""
        if not self.has(name):
            return self.constant(np.nan)
        parsed = parse_left(self._cells[name], yes_means_left, left_values, active_values)
        cure = "Use yes/no, true/false or 1/0, or list the words in data.left_values."
        self.rejected.add(parsed.unreadable, f"unreadable flag in {name!r}", name, cure)
        return parsed.values
