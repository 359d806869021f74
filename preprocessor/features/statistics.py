"""Value counts and vocabularies of categorical features, from the training split alone."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAX_CATEGORIES = 20_000
_MOST_COUNTED = 500_000
_FEWEST_ROWS = 2


def count_values(column: pa.DictionaryArray) -> pa.Table:
    """Count the rows with each value of a column, as a table with `value` and `rows` columns."""
    counts = np.bincount(column.indices.to_numpy(), minlength=len(column.dictionary))
    return pa.table({"value": column.dictionary, "rows": counts}).filter(counts > 0)


def merge_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Sum tables from `count_values`. Only the 500,000 commonest values are kept."""
    merged = (
        pa.concat_tables(tables).group_by("value", use_threads=False).aggregate([("rows", "sum")])
    )
    merged = merged.rename_columns({"rows_sum": "rows"})
    return _commonest_first(merged)[:_MOST_COUNTED] if len(merged) > _MOST_COUNTED else merged


def vocabulary(counts: pa.Table) -> dict[str, int]:
    """Return a categorical feature's vocabulary, as row counts by value, commonest first.

    Spellings that differ only by case are merged under the commonest. Values seen only once are
    dropped, and at most `MAX_CATEGORIES` are kept.
    """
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
