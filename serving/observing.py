"""An input's batches and observations in this process. Nothing here needs TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa

from churncore.console import note, progress
from churncore.faults import FaultCounts, Faults
from churncore.observations import Observations, concatenate, observe, text_ids
from churncore.parallel import ordered_map
from churncore.tables.parts import Rows
from serving.inputs import Input, input_names

R = TypeVar("R")


def over_rows(
    table: Input, function: Callable[[Rows], R], names: Sequence[str] = ()
) -> Iterator[R]:
    """A function of each batch, which has the model's columns and also these."""

    def batches() -> Iterator[Rows]:
        for part in table.parts:
            for rows in part.read(list(dict.fromkeys([*input_names(table.schema, part), *names]))):
                advance(len(rows), "")
                yield rows

    with progress("Scoring", None, "rows") as advance:
        yield from ordered_map(function, batches())


def observe_rows(rows: Rows, table: Input, labelled: bool) -> tuple[Observations, Faults]:
    """A batch's observations, with ids as text."""
    ids = text_ids(rows, table.schema.columns.id, table.several_files)
    return observe(rows, table.schema, ids, labelled)


def observe_table(table: Input, labelled: bool) -> tuple[Observations, pa.Array]:
    """An observation for every row, and the reason against each that cannot be used, or null."""

    def observed(rows: Rows) -> tuple[Observations, pa.Array, FaultCounts]:
        observations, faults = observe_rows(rows, table, labelled)
        return observations, faults.reasons, faults.count()

    names = list(table.schema.columns.outcome.columns.values()) if labelled else []
    results = list(over_rows(table, observed, names))
    dropped = sum((counts for *_, counts in results), FaultCounts())
    dropped.refuse_if_all(sum(len(some) for some, *_ in results), table.first_part.file)
    if dropped.counts:
        note(f"Rows that cannot be used: {dropped}.")
    reasons = pa.concat_arrays([reasons for _, reasons, _ in results])
    return concatenate([observations for observations, *_ in results]), reasons
