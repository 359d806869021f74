"""Reading `forecast.revenue`, and naming the cells that would make its sum wrong."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from churncast.forecasting.billing_periods import months_by_row, months_in, refuse_other_periods
from churncore.arrays import Floats
from churncore.config import DecimalMark, Forecast
from churncore.errors import ChurncastError
from churncore.io.tables.parts import Part, Rows
from churncore.parsing.cells import CellReader
from churncore.parsing.numbers import currencies_in
from churncore.parsing.profile import decimal_marks, merge_profiles, profile_rows
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import MISSING_WORDS, as_text, name_words

_NAMES_A_CURRENCY = r"^(\w+ )?(currency|ccy)( (iso )?code)?$"
_SAME = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "zł": "PLN"}


@dataclass(frozen=True)
class RevenueReader:
    """Reads each row's monthly revenue."""

    settings: Forecast
    decimals: dict[str, DecimalMark]

    @classmethod
    def of(
        cls,
        settings: Forecast,
        parts: list[Part],
        decimal: DecimalMark | None,
        trained: dict[str, DecimalMark],
    ) -> RevenueReader:
        """Find the columns' formats.

        Raises:
            ChurncastError: They mix currencies, or seem to be for other periods than a month.
        """
        first, names = parts[0], settings.columns
        texts = [name for name in names if first.require(name) and first.holds_text(name)]
        # Revenue that was converted says so in its name, as `mrr_usd` does, or is a product.
        is_converted = any(
            re.search(r"\b(usd|eur|gbp|base|converted|reporting)\b", name_words(n)) for n in names
        )
        labels = [n for n in first.schema.names if re.search(_NAMES_A_CURRENCY, name_words(n))]
        labels = labels if len(names) == 1 and not is_converted else []
        profiles, found = [], {name: set[str]() for name in (*texts, *labels)}
        batches = (rows.kept() for part in parts for rows in part.read(list(found)))
        for rows in batches if found else ():
            profiles.append(profile_rows(rows, None, texts))
            for name in texts:
                found[name] |= currencies_in(rows.cells[name])
            for name in labels:
                values = pc.unique(as_text(rows.cells[name])).to_pylist()
                found[name] |= {
                    text.upper() for text in values if text.lower() not in MISSING_WORDS
                }
        for name, currencies in found.items():
            if len({_SAME.get(one, one) for one in currencies}) > 1:
                raise ChurncastError(
                    f"{first.file}: {name!r} shows several currencies "
                    f"({', '.join(sorted(currencies))}), so {names[0]!r} cannot be added up. "
                    "Convert it to one, in a column with a name such as `mrr_converted`, or "
                    "multiply it by a column of exchange rates."
                )
        reader = cls(
            settings, decimal_marks(merge_profiles(profiles), texts, first, decimal, trained)
        )
        if reader._period_column:
            first.require(reader._period_column)
        elif names and settings.revenue_per is None:
            refuse_other_periods(settings, parts, reader.read)
        return reader

    @property
    def columns(self) -> list[str]:
        """The columns that `read` needs."""
        return [*self.settings.columns, *filter(None, [self._period_column])]

    def read(self, rows: Rows) -> Floats:
        """Return each row's monthly revenue, with NaN where it is missing or unreadable.

        Raises:
            ChurncastError: A row with revenue has a billing period that is not understood.
        """
        revenue = CellReader(RejectedRows(rows), self.decimals).product(
            self.settings.revenue or [0]
        )
        if (column := self._period_column) is None:
            return revenue / months_in(self.settings.revenue_per or "month")
        months = months_by_row(rows.cells[column])
        unknown = as_text(rows.cells[column]).filter(np.isnan(months) & (revenue > 0))
        for text in pc.unique(unknown).to_pylist():
            if text.lower() not in MISSING_WORDS:
                raise ChurncastError(
                    f"{rows.file}: {text!r} in {column!r} is not a billing period. Write one such "
                    "as month, quarterly or 2 years, or a number of months."
                )
        return revenue / months

    @property
    def _period_column(self) -> str | None:
        per = self.settings.revenue_per
        return per if per and np.isnan(months_in(per)) else None

    def notes(self, revenue: Floats, file: str) -> list[str]:
        """Name the bad values among the rows in force today, and raise if there are no others."""
        name = " * ".join(self.settings.columns)
        name += f" per {self._period_column}" if self._period_column else ""
        faults = Counter(
            {"missing or unreadable": np.isnan(revenue).sum(), "negative": (revenue < 0).sum()}
        )
        if self.settings.revenue and not (revenue > 0).any():
            raise ChurncastError(f"{file}: no active customer has revenue above 0 in {name!r}.")
        return [
            f"The revenue, {name!r}, is {fault} in {count:,} of today's rows. They count as 0."
            for fault, count in faults.items()
            if count
        ]
