"""A network that ranks customers by their response to an offer, run on observations."""

from typing import Any

import numpy as np
import tensorflow as tf

from churncore.arrays import Floats
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.parallel import ordered_map

_ROWS_AT_ONCE = 8192


def score_and_cost(network: Any, rows: Observations, manifest: Manifest) -> tuple[Floats, Floats]:
    """Each customer's score, and what treating them is expected to cost."""

    def block(first: int) -> Floats:
        some = rows.batch[first : first + _ROWS_AT_ONCE]
        found = network.from_features(
            {
                f.key: tf.constant(some[f.key].to_numpy(zero_copy_only=False))
                for f in manifest.table.features
            }
        )
        return np.array([found["score"], found["cost"]], float)

    score, cost = np.hstack(list(ordered_map(block, range(0, len(rows), _ROWS_AT_ONCE))))
    return score, cost
