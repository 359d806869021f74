"""Running an uplift network, which ranks customers by their response to an offer."""

from typing import Any

import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.execution.parallel import ordered_map
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import FeatureSet

_ROWS_AT_ONCE = 8192


def score_and_cost(network: Any, rows: Observations, features: FeatureSet) -> tuple[Floats, Floats]:
    """Return each customer's uplift score and expected cost of treatment, each of shape (rows,)."""

    def block(first: int) -> Floats:
        batch = rows.batch[first : first + _ROWS_AT_ONCE]
        outputs = network.from_features(
            {
                f.key: tf.constant(batch[f.key].to_numpy(zero_copy_only=False))
                for f in features.features
            }
        )
        return np.array([outputs["score"], outputs["cost"]], float)

    score, cost = np.hstack(list(ordered_map(block, range(0, len(rows), _ROWS_AT_ONCE))))
    return score, cost
