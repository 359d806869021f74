"""Opens a log: fills order-level cells, applies `data.where`, and marks the failed rows."""

from collections.abc import Sequence

from churncore.config import Columns
from churncore.events.order_cells import first_line_columns, with_orders_filled
from churncore.events.statuses import find_status, status_candidates, with_failures_marked
from churncore.io.tables.parts import Part
from churncore.io.tables.where import filtered, where_columns


def opened_log(parts: list[Part], columns: Columns) -> list[Part]:
    """Return a log's parts as every later step reads them, in training and in prediction.

    Args:
        parts: The log's raw parts.
        columns: The log's columns, from `with_layout` or from a model's schema.
    """
    settings = columns.transactions
    assert settings is not None
    if settings.order and settings.order_columns:
        parts = with_orders_filled(parts, settings.order, settings.order_columns)
    parts = filtered(parts, columns)
    return with_failures_marked(parts, settings.status) if settings.status else parts


def with_layout(columns: Columns, part: Part, features: Sequence[str]) -> Columns:
    """Decide a training log's `status` and `order_columns` from its first rows, if they are unset.

    The model stores them, so that a customer's few lines are read just as the whole log was.

    Args:
        columns: The config's columns.
        part: The log's first part.
        features: The columns that may become features.

    Raises:
        ChurncastError: If the config names a column that the log lacks.
    """
    settings = columns.transactions
    assert settings is not None
    assert columns.id is not None
    status, order_columns = settings.status, settings.order_columns
    for name in [*([status] if status else []), *(order_columns or ())]:
        part.require(name)
    statuses = status_candidates(part) if status is None else []
    order = part.require(settings.order) if settings.order else None
    finds_order_columns = order is not None and order_columns is None
    if not statuses and not finds_order_columns:
        return columns

    id_name, time = part.require(columns.id), part.require(settings.time)
    conditions = [name for name in map(part.find, where_columns(columns)) if name]
    names = [id_name, time, *statuses]
    if order and finds_order_columns:
        names += [order, *conditions, *features]
    if (rows := next(part.read(names), None)) is None:
        return columns
    if statuses:
        status = find_status(rows.cells, statuses, id_name, time)
    if order and finds_order_columns:
        always = [id_name, time, *([part.require(status)] if status else [])]
        found = first_line_columns(rows.cells, order, rare=conditions)
        order_columns = list(dict.fromkeys([*always, *found]))
    decided = settings.model_copy(update={"status": status, "order_columns": order_columns})
    return columns.model_copy(update={"transactions": decided})
