"""The columns of `--spread` and `--explain`: the ensemble's range, and each risk's top features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats
from churncore.errors import ChurncastError
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import from_now, number_column
from churncore.outcomes.schema import Feature
from churncore.survival.curves import Curves, Remaining
from churncore.survival.predictor import EncodedFeatures, Predictor, curves_of

_REASONS = 3
_LEAST_RISE = 1e-6


def member_range(predictor: Predictor, customers: Observations, rows: Bools) -> dict[str, pa.Array]:
    """Compute the lowest and the highest `churn_<h>` among the ensemble's members.

    Args:
        predictor: The model.
        customers: The active customers of a batch.
        rows: A mask over the whole batch, which is true at those customers.

    Returns:
        `churn_<h>_member_min` and `churn_<h>_member_max` for each horizon. Each column is as long
        as `rows`, and is null where `rows` is false.

    Raises:
        ChurncastError: The model has only one member.
    """
    inputs = predictor.encode(customers)
    grid, churn = predictor.manifest.intervals, predictor.manifest.table.churn
    members = [Curves.on_grid(grid, logs) for logs in predictor.member_log_survival(inputs)]
    if len(members) == 1:
        raise ChurncastError(
            "This model has one member, so no spread. Train with model.members: 8."
        )
    # Between edges, the mean curve can stray a hair outside its members.
    remaining = [
        from_now(curves, customers, predictor.manifest.table)
        for curves in (*members, curves_of(predictor, inputs))
    ]
    columns = {}
    for horizon in predictor.manifest.horizons:
        risks = np.array(
            [churn.churn_within(curves_from_now, horizon) for curves_from_now in remaining]
        )
        columns[f"churn_{horizon:g}_member_min"] = number_column(risks.min(axis=0), rows)
        columns[f"churn_{horizon:g}_member_max"] = number_column(risks.max(axis=0), rows)
    return columns


def reasons(predictor: Predictor, customers: Observations, rows: Bools) -> dict[str, pa.Array]:
    """Name the three features that raise each customer's risk most at the longest horizon.

    A feature's effect is how far the risk falls when it is replaced by its average value.

    Args:
        predictor: The model.
        customers: The active customers of a batch.
        rows: A mask over the whole batch, which is true at those customers.

    Returns:
        `reason_1` to `reason_3`, with text such as `plan = monthly`. Each column is as long as
        `rows`, and is null where `rows` is false or no further feature raises the risk.
    """
    inputs, manifest = predictor.encode(customers), predictor.manifest
    features = manifest.table.features

    def risk(inputs: EncodedFeatures) -> Floats:
        remaining = Remaining.after(curves_of(predictor, inputs), customers.duration)
        # Unlike the churn probability, log survival does not flatten out as the risk nears 1.
        return manifest.table.churn.risk_sign * remaining.log_survival(manifest.horizons[-1])

    actual_risk = risk(inputs)
    rises = np.zeros((len(features) + _REASONS, len(customers)), np.float32)
    for index, feature in enumerate(features):
        rises[index] = actual_risk - risk(inputs.averaged(manifest, feature))
    ranked = np.argsort(-rises, axis=0, kind="stable")[:_REASONS]
    ranked[np.take_along_axis(rises, ranked, axis=0) < _LEAST_RISE] = -1

    columns = {}
    for rank, chosen in enumerate(ranked, 1):
        # Each row points into `words`, whose first entry is the null for "no reason".
        words, positions = [pa.array([None], pa.string())], np.zeros(len(customers), np.int64)
        for index in np.unique(chosen[chosen >= 0]):
            where = np.flatnonzero(chosen == index)
            positions[where] = sum(map(len, words)) + np.arange(len(where))
            words.append(
                _in_words(features[index], customers.batch[features[index].key].take(where))
            )
        batch_positions = np.zeros(len(rows), np.int64)
        batch_positions[rows] = positions
        columns[f"reason_{rank}"] = pa.concat_arrays(words).take(batch_positions)
    return columns


def _in_words(feature: Feature, values: pa.Array) -> pa.Array:
    """Format a feature's values as `name = value`, or `name is missing`."""
    text = values.cast(pa.string())
    missing = pc.is_nan(values) if feature.kind == "number" else pc.equal(text, "")
    named = pc.utf8_replace_slice(text, 0, 0, f"{feature.name} = ")
    return pc.if_else(missing, f"{feature.name} is missing", named)
