"""Feature statistics, from the training split alone."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.statistics import NumberStatistics

MAX_CATEGORIES = 20_000
_MOST_COUNTED = 500_000
_FEWEST_ROWS = 2
_QUANTILES = 65


def number_statistics(values: Floats) -> NumberStatistics:
    """The spread of a number in a sample."""
    known = np.sort(values[~np.isnan(values)]).astype(float)
    missing = 1 - len(known) / len(values)
    if not len(known):
        known = np.zeros(1)

    def at(levels: Floats) -> Floats:
        return np.asarray(known[np.round(levels * (len(known) - 1)).astype(int)])

    low, high = at(np.array([0.01, 0.99]))
    tame = np.clip(known, low, high) if low < high else known
    return NumberStatistics(
        quantiles=at(np.linspace(0, 1, _QUANTILES)).tolist(),
        mean=float(tame.mean()),
        deviation=float(tame.std()),
        missing=missing,
    )


def count_values(column: pa.DictionaryArray) -> pa.Table:
    """How many rows have each value of a category."""
    counts = np.bincount(column.indices.to_numpy(), minlength=len(column.dictionary))
    return pa.table({"value": column.dictionary, "rows": counts}).filter(counts > 0)


def merge_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Counts added up. Past half a million values, the rarest are forgotten."""
    merged = (
        pa.concat_tables(tables).group_by("value", use_threads=False).aggregate([("rows", "sum")])
    )
    merged = merged.rename_columns({"rows_sum": "rows"})
    return _commonest_first(merged)[:_MOST_COUNTED] if len(merged) > _MOST_COUNTED else merged


def vocabulary(counts: pa.Table) -> dict[str, int]:
    """The values worth learning, commonest first. Spellings that differ by case are one value."""
    ranked = _commonest_first(merge_counts([counts]))
    keyed = ranked.append_column("key", pc.utf8_lower(ranked["value"]))
    merged = keyed.group_by("key", use_threads=False).aggregate(
        [("value", "first"), ("rows", "sum")]
    )
    merged = merged.sort_by([("rows_sum", "descending"), ("key", "ascending")])
    kept = merged.filter(pc.greater_equal(merged["rows_sum"], _FEWEST_ROWS))[:MAX_CATEGORIES]
    return dict(zip(kept["value_first"].to_pylist(), kept["rows_sum"].to_pylist(), strict=True))


def _commonest_first(counts: pa.Table) -> pa.Table:
    return counts.sort_by([("rows", "descending"), ("value", "ascending")])
