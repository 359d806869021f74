"""`data.weight`: a row that stands for several customers becomes as many observations.

Training, every score and every interval then count customers, with no weights of their own.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, WEIGHT, Copies, Schema
from churncore.splits.id_hashing import hash_ids

_AMPLE_OBSERVATIONS, _FEWEST_COPIES_OF_A_FRACTION = 2_000_000, 4
_SALT = 2**32 - 3


def plan_copies(sample: Observations, rows: int, schema: Schema) -> Copies:
    """Decide how many observations a unit of weight gives, from a sample of a table's `rows`."""
    weight = sample.weight
    mean, are_counts = float(weight.mean()) or 1, bool((weight == np.round(weight)).all())
    scale = 1 if are_counts else max(_FEWEST_COPIES_OF_A_FRACTION / mean, 1)
    scale = min(scale, max(_AMPLE_OBSERVATIONS / rows, 2) / mean)
    # A network can remember a sampled individual, whose copies must then stay in one split. It
    # cannot remember a member of a group that the table holds with several outcomes.
    features = pa.table({f.key: sample.batch[f.key].cast(pa.string()) for f in schema.features})
    groups = len(features.group_by(features.column_names).aggregate([])) if schema.features else 1
    return Copies(scale=scale, are_separate=not schema.joined and groups <= len(sample) / 2)


def copied(observations: Observations, copies: Copies | None) -> tuple[Observations, Ints]:
    """Return an observation for each customer whom the rows stand for, and the row of each.

    A fraction of a copy is kept or dropped at random, by the row's id.
    """
    if copies is None or WEIGHT not in observations.keys:
        return observations, np.arange(len(observations))
    lots = hash_ids(observations.batch[ID], _SALT)
    counts = (np.nan_to_num(observations.weight).clip(0) * copies.scale + lots).astype(int)
    rows = np.repeat(np.arange(len(counts)), counts)
    result = Observations(observations.batch.drop_columns([WEIGHT]).take(rows))
    if copies.are_separate:
        numbers = pa.array(np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows])
        ids = pc.binary_join_element_wise(result.batch[ID], numbers.cast(pa.string()), "#")
        result = result.replaced(id=ids)
    return result, rows
