"""Reading only the ids and features of a table, for a promotion model, which needs no outcome."""

from collections.abc import Iterator

import pyarrow as pa

from churncore.config import DecimalMark
from churncore.console import progress
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part, Rows, pieces_of
from churncore.outcomes.observations import Observations, read_features, text_ids
from churncore.outcomes.schema import ID, FeatureSet
from churncore.parsing.cells import CellReader
from churncore.parsing.profile import decimal_marks, merge_profiles, profile_rows
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts
from serving.inputs.observations import joined_batches


def read_feature_rows(
    parts: list[Part], features: FeatureSet, id_name: str | None, decimal: DecimalMark | None
) -> tuple[Observations, pa.Array]:
    """Read every row's id and features into memory. An unreadable cell counts as missing.

    Args:
        parts: The table's parts.
        features: The model's features.
        id_name: The id column. Rows are named by position if the table has none.
        decimal: The decimal mark, or None to work it out from the data.

    Returns:
        An observation for each row, and the reason why each row is rejected (null if it is not).
    """
    first, several_files = parts[0], parts[0].file != parts[-1].file
    names = [
        *filter(first.find, [id_name] if id_name else []),
        *(f.name for f in features.features),
    ]
    pieces = pieces_of(parts, names)

    def batches(columns: list[str]) -> Iterator[Rows]:
        return (rows for piece in pieces for rows in piece.read(columns))

    texts = list(filter(pieces[0].holds_text, features.names("number")))
    profiles = ordered_map(
        lambda rows: profile_rows(rows, None, texts), batches(texts) if texts else ()
    )
    decimals = decimal_marks(merge_profiles(profiles), texts, first, decimal, features.decimals)

    def read(rows: Rows) -> tuple[Observations, pa.Array, RejectionCounts]:
        cells = CellReader(RejectedRows(rows), decimals)
        columns = {ID: text_ids(rows, id_name, several_files)} | read_features(
            cells, features.features
        )
        advance(len(rows), "")
        return (
            Observations(pa.record_batch(columns)),
            cells.rejected.reasons,
            cells.rejected.count(),
        )

    with progress("Reading", None, "rows") as advance:
        return joined_batches(list(ordered_map(read, batches(names))), first.file)
