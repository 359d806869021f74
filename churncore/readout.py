"""The columns of a prediction, read off the customers' curves."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints
from churncore.curves import Curves, Remaining, bucket_index, bucket_names
from churncore.manifest import Manifest
from churncore.observations import Observations


def read_out(
    curves: Curves, tenure: Floats, left: Bools, scored: Bools, manifest: Manifest
) -> dict[str, pa.Array]:
    """Every column but the id and the note. `curves` are those of the `scored` rows alone."""
    edges, threshold = manifest.buckets, manifest.threshold
    active = scored & ~left
    remaining = Remaining.after(curves.where(active[scored]), tenure[active])
    from_start = {time: curves.log_survival(time) for time in {*manifest.horizons, *edges}}
    from_now = {time: remaining.log_survival(time) for time in from_start}

    columns = {"tenure": pa.array(tenure, mask=~scored)}
    for horizon in manifest.horizons:
        columns[f"survival_{horizon:g}"] = spread(np.exp(from_start[horizon]), scored)
    for horizon in manifest.horizons:
        columns[f"churn_{horizon:g}"] = spread(0 - np.expm1(from_now[horizon]), active)
    columns["expected_remaining"] = spread(remaining.lifetime(edges[-1]), active)
    for name, logs, rows in (("bucket_from_now", from_now, active), ("bucket", from_start, scored)):
        columns[name] = _named(bucket_index([logs[edge] for edge in edges], threshold), rows, edges)
    return columns


def range_notes(customers: Observations, manifest: Manifest) -> pa.Array:
    """A note for each row whose risk is read off a part of the curve that no customer has shown."""
    tenure, left = customers.duration, customers.event
    first, last = manifest.observed
    last = min(last, manifest.intervals[-1])
    notes = [
        *(f"beyond the data's range from horizon {horizon:g}" for horizon in manifest.horizons),
        None,
        f"tenure is before the data's range, which starts at {first:g}",
        "starts after as_of, so it is scored from its start",
    ]
    codes = np.searchsorted(manifest.horizons, last - np.where(left, 0, tenure), "right")
    codes[~left & (tenure < first)] = len(notes) - 2
    codes[customers.censor_time < 0] = len(notes) - 1
    return pa.array(notes, pa.string()).take(codes)


def spread(values: Floats, rows: Bools) -> pa.Array:
    """A column that has the values in the picked rows, and is empty in the others."""
    column = np.zeros(len(rows), np.float32)
    column[rows] = values
    return _masked(column, rows)


def _named(indices: Ints, rows: Bools, edges: Sequence[float]) -> pa.Array:
    column = np.zeros(len(rows), np.int32)
    column[rows] = indices
    return pa.array(bucket_names(edges)).take(_masked(column, rows))


def _masked(values: np.ndarray, valid: Bools) -> pa.Array:
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
