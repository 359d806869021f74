"""Which of a customer's rows stands for them today."""

import numpy as np

from churncore.arrays import Bools, Ints
from churncore.observations import Observations
from churncore.schema import ID, Schema

_MANY_CUSTOMERS = 0.1


def current_rows(rows: Observations, schema: Schema) -> Bools:
    """One row for each customer who is active, and none for those who have left.

    A table may hold a customer's history, in which only the last row says that they left. It may
    also hold several spells, of which only the last is active.
    """
    customers = rows.batch[ID].dictionary_encode().indices.to_numpy()
    if customers.max(initial=-1) + 1 == len(customers):
        return rows.active
    entry = np.nan_to_num(rows.entry)
    if schema.columns.subscriptions:
        # Rows of one start are snapshots of one spell, and a later one may know of its end.
        starts = np.unique(rows.censor_time, return_inverse=True)[1]
        spells = np.unique(customers * (starts.max() + 1) + starts, return_inverse=True)[1]
        active = rows.active & ~(_greatest(entry, spells, rows.event) > entry)
        # Someone with a scheduled end on one row stays if another row goes on.
        days = rows.days_to_scheduled_end
        order = (entry,) if days is None else (np.nan_to_num(days, nan=np.inf), entry)
    else:
        is_history = _is_history(customers, rows.active)
        closing = rows.event & (is_history | (entry > 0))
        active = rows.active & ~(_greatest(rows.duration, customers, closing) >= rows.duration)
        order = (rows.duration if is_history else np.zeros(len(entry)), entry)
    ordered = np.lexsort((*order, active, customers))
    last = np.zeros(len(customers), bool)
    last[ordered[np.append(np.diff(customers[ordered]) > 0, True)]] = True
    return last & active


def _is_history(customers: Ints, active: Bools) -> bool:
    """Whether many customers have several rows with no event, which spells could not give."""
    repeated = (np.bincount(customers) > 1).sum()
    return bool((np.bincount(customers, active) > 1).sum() > _MANY_CUSTOMERS * repeated)


def _greatest(values: np.ndarray, groups: Ints, among: Bools) -> np.ndarray:
    """For each row: the greatest value among some rows of its group, or minus infinity."""
    greatest = np.full(groups.max() + 1, -np.inf)
    np.fmax.at(greatest, groups[among], values[among])
    return np.asarray(greatest[groups])
