"""The columns of `--spread`: the range of each risk among the ensemble's members."""

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.errors import ChurncastError
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import from_now, number_column
from churncore.survival.curves import Curves
from churncore.survival.predictor import Predictor, curves_of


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
            "A spread compares the networks of an ensemble, and this model has only one member. "
            "Train it with model.members: 8."
        )
    # Between edges, the mean curve can stray a hair outside its members.
    remaining = [
        from_now(curves, customers, predictor.manifest)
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
