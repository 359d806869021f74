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
class Cluster:
    """The workers of one training, and sums and means across them. The default is one worker.

    Each worker trains on its own shards, and all average their weights every few steps. Averaging
    after each compiled call, and not each step, keeps communication from setting the pace.
    """

    index: int = 0
    """This worker's number, from 0."""
    size: int = 1
    """The number of workers."""
    _strategy: Any = None

    @classmethod
    def from_environment(cls) -> Cluster:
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
        """Sum `values` over the workers. All workers must make the same calls in the same order."""
        local = np.asarray(values, float)
        if self._strategy is None:
            return local
        # A worker with several devices has a replica on each, and each adds its share.
        share = tf.constant(local * self.size / self._strategy.num_replicas_in_sync)
        # `strategy.run` would do the same, but sleeps a second while it waits for its threads.
        replicas = self._strategy.experimental_distribute_values_from_function(lambda _: share)
        return np.asarray(self._strategy.reduce(tf.distribute.ReduceOp.SUM, replicas, axis=None))

    def mean(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Average each array over the workers, keeping its shape and dtype."""
        if self._strategy is None:
            return arrays
        flat = self.total(np.concatenate([array.ravel() for array in arrays])) / self.size
        pieces = np.split(flat, np.cumsum([array.size for array in arrays[:-1]]))
        return [p.reshape(a.shape).astype(a.dtype) for p, a in zip(pieces, arrays, strict=True)]
