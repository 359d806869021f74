"""The workers of one training: this process alone, or the cluster in `TF_CONFIG`."""

import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from churncore.arrays import Floats


@dataclass(frozen=True)
class Team:
    """Each worker trains on its own shards, and all average their weights every few steps.

    Averaging after each compiled call, and not each step, keeps the network from setting the pace.
    """

    index: int = 0
    size: int = 1
    _strategy: Any = None

    @classmethod
    def from_environment(cls) -> "Team":
        """Join the cluster, if there is one. Call it before any other use of TensorFlow."""
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        chiefs, workers = (len(cluster.get(kind, ())) for kind in ("chief", "worker"))
        if chiefs + workers < 2:
            return cls()
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        task = strategy.cluster_resolver
        return cls(task.task_id + chiefs * (task.task_type == "worker"), chiefs + workers, strategy)

    @property
    def is_chief(self) -> bool:
        """Whether this worker writes the results."""
        return self.index == 0

    def total(self, values: ArrayLike) -> Floats:
        """The sum of every worker's values. Each must call it, in the same order."""
        own = np.asarray(values, float)
        if self._strategy is None:
            return own
        # A worker with several devices has a replica on each, and each adds its share.
        share = tf.constant(own * self.size / self._strategy.num_replicas_in_sync)
        replicas = self._strategy.run(tf.identity, (share,))
        return np.asarray(self._strategy.reduce(tf.distribute.ReduceOp.SUM, replicas, axis=None))

    def mean(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """The mean of every worker's arrays."""
        if self._strategy is None:
            return arrays
        flat = self.total(np.concatenate([array.ravel() for array in arrays])) / self.size
        pieces = np.split(flat, np.cumsum([array.size for array in arrays[:-1]]))
        return [p.reshape(a.shape).astype(a.dtype) for p, a in zip(pieces, arrays, strict=True)]
