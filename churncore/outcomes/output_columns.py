"""Helpers with which the churn definitions build the columns of the predictions table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import SCHEDULED_END
from churncore.parsing.dates import day_of
from churncore.spells.episodes import Standing
from churncore.survival.curves import LONGEST_NOTICE, Curves, Remaining, bucket_names
from churncore.survival.looking_ahead import look_ahead


def from_now(curves: Curves, active: Observations, manifest: Manifest) -> Remaining:
    """Return active customers' curves from today on. A scheduled end is taken as certain."""
    known_ahead = manifest.table.known_ahead if SCHEDULED_END in active.keys else ()
    if curves.causes and (days := active.days_to_scheduled_end) is not None:
        given = np.where(days <= LONGEST_NOTICE, active.cause, np.nan)
        curves = replace(curves, causes=curves.causes.where_known(given))
    return look_ahead(
        curves,
        active.duration,
        manifest,
        -active.since_training,
        active.days_to_scheduled_end,
        known_ahead,
    )


def scheduled_ends(customers: Observations, as_of: date) -> pa.Array:
    """Return the date on which each customer is scheduled to leave, or null."""
    days = customers.column(SCHEDULED_END)
    dates = np.nan_to_num(days).astype(np.int32) + day_of(as_of)
    return pa.array(dates, pa.date32(), mask=np.isnan(days))


def extrapolation_notes(customers: Observations, manifest: Manifest) -> pa.Array:
    """Return a note for each row whose prediction is extrapolated, and null for the others.

    A prediction is extrapolated if it reads the curve at tenures that the training data does not
    cover. Customers who start after the as-of date also get a note.
    """
    tenure, left = customers.duration, customers.event
    first, last = manifest.observed
    last = min(last, manifest.intervals[-1])
    notes = [
        *(
            f"extrapolated from horizon {horizon:g} on: no training customer stayed this long"
            for horizon in manifest.horizons
        ),
        None,
        f"extrapolated: the training data follows nobody before a tenure of {first:g}",
        "starts after as_of, so it is not yet active",
        "another row of this customer is the current one",
    ]
    codes = np.searchsorted(manifest.horizons, last - np.where(left, 0, tenure), "right")
    codes[~left & (tenure < first)] = len(notes) - 3
    codes[~left & (customers.standing != Standing.CURRENT)] = len(notes) - 1
    codes[customers.censor_time < 0] = len(notes) - 2
    return pa.array(notes, pa.string()).take(codes)


def number_column(values: Floats, rows: Bools) -> pa.Array:
    """Return a float32 column with `values` where the mask `rows` is true, and null elsewhere."""
    column = np.zeros(len(rows), np.float32)
    column[rows] = values
    return _masked(column, rows)


def bucket_column(indices: Ints, rows: Bools, edges: Sequence[float]) -> pa.Array:
    """Return a column of bucket names where the mask `rows` is true, and null elsewhere.

    Args:
        indices: The bucket's index for each selected row.
        rows: A mask over all rows of the column.
        edges: The buckets' upper edges.
    """
    column = np.zeros(len(rows), np.int32)
    column[rows] = indices
    return _names_of_buckets(*edges).take(_masked(column, rows))


@lru_cache(maxsize=64)
def _names_of_buckets(*edges: float) -> pa.Array:
    return pa.array(bucket_names(edges), pa.string())


def _masked(values: np.ndarray, valid: Bools) -> pa.Array:
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
