"""Conversion of pandas, Polars and Arrow tables to churncast's input, and of results back."""

import sys
from typing import Any

import pyarrow as pa

from churncore.errors import ChurncastError
from churncore.io.tables.pandas_periods import with_dates
from churncore.io.tables.parts import MemoryPart

_NAME = "the table"


def as_part(frame: Any) -> MemoryPart:
    """Wrap an in-memory table as a `Part` that the stages can read.

    Args:
        frame: A pandas, Polars or Arrow table, or a dict of columns. The named levels of a pandas
            index become columns.

    Raises:
        ChurncastError: `frame` is of another type.
    """
    if _is_frame_of(frame, "pandas"):
        names = [name for name in frame.index.names if name is not None and name not in frame]
        columns = [*((name, frame.index.get_level_values(name)) for name in names), *frame.items()]
        table = pa.table(
            [_arrow_column(column) for _, column in columns], [str(n) for n, _ in columns]
        )
    elif isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
    else:
        raise ChurncastError(
            f"Give a pandas, Polars or Arrow table, not a {type(frame).__name__}. "
            "For a file, use `churncast.run`."
        )
    table = with_dates(table)
    return MemoryPart(_NAME, table.schema, table)


def to_frame_like(frame: Any, table: pa.Table, row_for_row: bool) -> Any:
    """Convert an Arrow result to the same type of table as `frame`.

    Args:
        frame: The user's input. Anything but a pandas or Polars frame gets the Arrow table back.
        table: The result to convert.
        row_for_row: Whether `table` has one row for each row of `frame`, in order. If so, a pandas
            result gets the index of `frame`.
    """
    if _is_frame_of(frame, "pandas"):
        result = table.to_pandas()
        return result.set_axis(frame.index) if row_for_row else result
    return sys.modules["polars"].from_arrow(table) if _is_frame_of(frame, "polars") else table


def _is_frame_of(frame: Any, library: str) -> bool:
    """Whether `frame` is a DataFrame of `library`, without importing that library.

    A library that is not imported cannot have made the frame, and need not be installed.
    """
    return library in sys.modules and isinstance(frame, sys.modules[library].DataFrame)


def _arrow_column(column: Any) -> pa.Array:
    try:
        array = pa.array(column)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        array = None
    # Mixed objects, and the bins of `pandas.cut`, are read as the text that a file would hold.
    if array is None or isinstance(getattr(array.type, "value_type", None), pa.BaseExtensionType):
        return pa.array(column.astype("string"))
    return array
