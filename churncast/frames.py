"""pandas, Polars and Arrow tables in, and the same kind out."""

import sys
from typing import Any

import pyarrow as pa

from churncore.errors import ChurncastError
from churncore.tables.parts import MemoryPart

_NAME = "the table"


def as_part(frame: Any) -> MemoryPart:
    """A frame as a table that the stages can read."""
    if _is(frame, "pandas"):
        names = [name for name in frame.index.names if name is not None and name not in frame]
        columns = [*((name, frame.index.get_level_values(name)) for name in names), *frame.items()]
        table = pa.table([_column(column) for _, column in columns], [str(n) for n, _ in columns])
    elif isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
    else:
        raise ChurncastError(
            f"Give a pandas, Polars or Arrow table, not a {type(frame).__name__}. "
            "For a file, use `churncast.run`."
        )
    return MemoryPart(_NAME, table.schema, table)


def like(frame: Any, table: pa.Table, row_for_row: bool) -> Any:
    """A table as the kind of frame that was given, with its index if the rows are the same."""
    if _is(frame, "pandas"):
        result = table.to_pandas()
        return result.set_axis(frame.index) if row_for_row else result
    return sys.modules["polars"].from_arrow(table) if _is(frame, "polars") else table


def _is(frame: Any, library: str) -> bool:
    """A library that is not imported cannot have made the frame, and need not be installed."""
    return library in sys.modules and isinstance(frame, sys.modules[library].DataFrame)


def _column(column: Any) -> pa.Array:
    try:
        array = pa.array(column)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        array = None
    # Mixed objects, and the bins of `pandas.cut`, are read as the text that a file would hold.
    if array is None or isinstance(getattr(array.type, "value_type", None), pa.BaseExtensionType):
        return pa.array(column.astype("string"))
    return array
