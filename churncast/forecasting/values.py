"""Each customer's expected value, as the rows of `values.csv` and as sums by segment."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from churncast.evaluation.segments import Segments, labels_of
from churncast.forecasting.results import SegmentValue
from churncore.arrays import Bools, Floats, Ints
from churncore.outcomes.schema import ID


def groups_of(segments: Segments, codes: Ints) -> Iterator[tuple[str, str, Bools]]:
    """Yield each segment's column and value, with a mask of its customers, if it has any."""
    for (feature, values), own in zip(segments.items(), codes, strict=True):
        for code, value in enumerate(labels_of(values)):
            if (rows := own == code).any():
                yield feature.name, value, rows


@dataclass(frozen=True)
class Values:
    """What is expected of each customer over so many months."""

    months: int
    ids: pa.ChunkedArray
    weight: Floats
    codes: Ints
    """As `Customers.segments`."""
    extrapolated: Floats
    """The share of the value, or else of the lifetime, that lies past what the data shows."""
    value: Floats | None
    lifetime: Floats | None = None
    purchases: Floats | None = None

    def table(self, id_name: str | None, segments: Segments) -> pa.Table:
        """Return the rows of `values.csv`."""
        money = "value" if self.purchases is None else "spend"
        figures = {
            f"lifetime_months_within_{self.months}": self.lifetime,
            f"purchases_within_{self.months}_months": self.purchases,
            f"{money}_within_{self.months}_months": self.value,
            "extrapolated_share": self.extrapolated,
            "customers": None if (self.weight == 1).all() else self.weight,
        }
        columns = {name: one.astype(np.float32) for name, one in figures.items() if one is not None}
        labels = {
            feature.name: pa.array(labels_of(values)).take(codes)
            for (feature, values), codes in zip(segments.items(), self.codes, strict=True)
            if feature.name not in columns
        }
        return pa.table(
            {id_name if id_name and id_name not in columns else ID: self.ids} | columns | labels
        )

    def summed(self, rows: Bools | bool = True) -> SegmentValue:
        """Sum the values of some customers."""
        weight = self.weight.astype(float) * rows
        basis = weight * next(
            one for one in (self.value, self.lifetime, self.purchases) if one is not None
        )
        return SegmentValue(
            customers=weight.sum(),
            lifetime=None
            if self.lifetime is None
            else weight @ self.lifetime / max(weight.sum(), 1e-30),
            purchases=None if self.purchases is None else weight @ self.purchases,
            value=None if self.value is None else weight @ self.value,
            extrapolated=basis @ self.extrapolated / max(basis.sum(), 1e-30),
        )
