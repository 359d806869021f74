"""The columns of a prediction, read off the customers' curves."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints
from churncore.curves import Curves, Remaining, bucket_index, bucket_names
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.schema import SCHEDULED_END, Schema
from churncore.transactions.snapshots import PURCHASE_DAYS, RECENCY, SPEND
from churncore.values.dates import day_of


def churn_within(remaining: Remaining, horizon: float, schema: Schema) -> Floats:
    """The chance of churning within a horizon. For a log, churn is the event not happening."""
    return np.exp(remaining.log_survival(horizon)) if schema.log else remaining.churn(horizon)


def from_now(curves: Curves, active: Observations) -> Remaining:
    """Active customers' curves from the as-of date on. A scheduled end is certain."""
    return Remaining.after(curves, active.duration, active.days_to_scheduled_end)


def facing_forward(customers: Observations, schema: Schema) -> Observations:
    """The observations as prediction takes them. A snapshot's outcome is no tenure."""
    if not schema.log:
        return customers
    nothing = np.zeros(len(customers))
    return customers.replaced(duration=nothing, event=nothing > 0)


def read_out(
    curves: Curves, customers: Observations, scored: Bools, manifest: Manifest
) -> dict[str, pa.Array]:
    """Every column but the id and the note. `curves` are those of the `scored` rows alone."""
    if manifest.table.log:
        return _of_snapshots(curves, customers, scored, manifest)
    edges, threshold = manifest.buckets, manifest.threshold
    active = scored & customers.active
    remaining = from_now(curves.where(active[scored]), customers.outcomes().where(active))
    from_start = {time: curves.log_survival(time) for time in {*manifest.horizons, *edges}}
    ahead = {time: remaining.log_survival(time) for time in from_start}

    columns = {"tenure": pa.array(customers.duration, mask=~scored)}
    for horizon in manifest.horizons:
        columns[f"survival_{horizon:g}"] = spread(np.exp(from_start[horizon]), scored)
    for horizon in manifest.horizons:
        columns[f"churn_{horizon:g}"] = spread(0 - np.expm1(ahead[horizon]), active)
    columns["expected_remaining"] = spread(remaining.lifetime(edges[-1]), active)
    for name, logs, rows in (("bucket_from_now", ahead, active), ("bucket", from_start, scored)):
        columns[name] = _named(bucket_index([logs[edge] for edge in edges], threshold), rows, edges)
    return columns


def _of_snapshots(
    curves: Curves, customers: Observations, scored: Bools, manifest: Manifest
) -> dict[str, pa.Array]:
    columns = {RECENCY: customers.batch[RECENCY].cast(pa.int32())}
    if SPEND in customers.batch.schema.names:
        columns[SPEND] = customers.batch[SPEND]
    ahead = Remaining.after(curves, np.zeros(len(curves)))
    for horizon in manifest.horizons:
        columns[f"churn_{horizon:g}"] = spread(churn_within(ahead, horizon, manifest.table), scored)
    logs = [curves.log_survival(edge) for edge in manifest.buckets]
    buckets = _named(bucket_index(logs, manifest.threshold), scored, manifest.buckets)
    return columns | {"next_transaction_bucket": buckets}


def range_notes(customers: Observations, manifest: Manifest) -> pa.Array:
    """A note for each row whose risk is read off a part of the curve that no customer has shown."""
    tenure, left = customers.duration, customers.event
    first, last = manifest.observed
    last = min(last, manifest.intervals[-1])
    notes = [
        *(f"beyond the data's range from horizon {horizon:g}" for horizon in manifest.horizons),
        None,
        f"tenure is before the data's range, which starts at {first:g}",
        "starts after as_of, so it is not yet active",
    ]
    codes = np.searchsorted(manifest.horizons, last - np.where(left, 0, tenure), "right")
    codes[~left & (tenure < first)] = len(notes) - 2
    codes[customers.censor_time < 0] = len(notes) - 1
    if manifest.table.log:
        codes[(customers.column(PURCHASE_DAYS) == 1) & (codes == len(manifest.horizons))] = len(
            notes
        )
        notes.append("one purchase, so the risk is that of similar new customers")
    return pa.array(notes, pa.string()).take(codes)


def scheduled_ends(customers: Observations, as_of: date) -> pa.Array:
    """The date on which each customer is known to leave, or null."""
    days = customers.column(SCHEDULED_END)
    dates = np.nan_to_num(days).astype(np.int32) + day_of(as_of)
    return pa.array(dates, pa.date32(), mask=np.isnan(days))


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
