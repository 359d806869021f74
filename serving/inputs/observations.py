"""Reading a model's input as observations, in this process and without TensorFlow."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from churncore.console import note, progress
from churncore.execution.parallel import ordered_map
from churncore.feature_sources.inputs import Input, input_names
from churncore.io.tables.parts import Rows
from churncore.outcomes.observations import Observations, concatenate, observe, text_ids
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts


def over_rows[R](
    table: Input, function: Callable[[Rows], R], names: Sequence[str] = ()
) -> Iterator[R]:
    """Apply a function to each batch of an input, in parallel and with a progress bar.

    Args:
        table: The opened input.
        function: Called with each batch of rows.
        names: Columns to read besides those that the model needs.

    Yields:
        The function's results, in the input's order.
    """

    def batches() -> Iterator[Rows]:
        for part in table.parts:
            for rows in part.read(input_names(table.schema, part, names)):
                advance(len(rows), "")
                yield rows

    with progress("Scoring", None, "rows") as advance:
        yield from ordered_map(function, batches())


def observe_rows(rows: Rows, table: Input, labelled: bool) -> tuple[Observations, RejectedRows]:
    """Parse a batch into observations with text ids, and return them with its rejected rows."""
    ids = text_ids(rows, table.schema.columns.id, table.several_files)
    return observe(rows, table.schema, ids, labelled)


def observe_table(table: Input, labelled: bool) -> tuple[Observations, pa.Array]:
    """Parse a whole input into observations in memory.

    Args:
        table: The opened input.
        labelled: Whether the rows must have outcomes, as they must for evaluation.

    Returns:
        An observation for each row, and the reason why each row is rejected (null if it is not).
    """

    def observed(rows: Rows) -> tuple[Observations, pa.Array, RejectionCounts]:
        observations, rejected = observe_rows(rows, table, labelled)
        return observations, rejected.reasons, rejected.count()

    names = list(table.schema.columns.outcome.columns.values()) if labelled else []
    return joined_batches(list(over_rows(table, observed, names)), table.first_part.file)


def report_rejections(dropped: RejectionCounts, rows: int, file: str) -> None:
    """Tell the user of any rejected rows, and raise `ChurncastError` if all `rows` are."""
    dropped.refuse_if_all(rows, file)
    if dropped.counts:
        note(f"Some rows cannot be used, and are in none of the figures ({dropped}).")


def joined_batches(
    results: list[tuple[Observations, pa.Array, RejectionCounts]], file: str
) -> tuple[Observations, pa.Array]:
    """Concatenate the batches' observations and rejection reasons, and log the rejected rows.

    Raises:
        ChurncastError: Every row of `file` was rejected.
    """
    dropped = sum((counts for *_, counts in results), RejectionCounts())
    usable = sum(reasons.null_count for _, reasons, _ in results)
    report_rejections(dropped, usable + dropped.counts.total(), file)
    reasons = pa.concat_arrays([reasons for _, reasons, _ in results])
    return concatenate([observations for observations, *_ in results]), reasons
