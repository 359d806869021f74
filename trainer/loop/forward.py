"""Predicting with a network before its export, to set its level of risk and recalibrate it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import tensorflow as tf

from churncore.arrays import Floats, Ints
from churncore.execution.parallel import ordered_map
from trainer.layers.layout import batch_first, batch_last
from trainer.models.curves import log_survival
from trainer.models.hazard import HazardModel
from trainer.tracing import traced

_ROWS_AT_ONCE = 1024


class BlockPrediction(NamedTuple):
    """A network's outputs for some consecutive rows."""

    rows: slice
    logits: Floats
    """Each member's logits of the hazard, shape (rows, members, intervals)."""
    mean_hazards: Floats
    """The hazards averaged over the members, shape (rows, intervals)."""
    log_survival: Floats
    """The log of the members' mean survival, before any recalibration, shape (intervals, rows)."""


class ForwardPass:
    """Runs a network with its current weights. Its graph is slow to build, so it is kept."""

    def __init__(self, network: HazardModel) -> None:
        self._network = network

    def blocks(self, numbers: Floats, codes: Ints) -> Iterator[BlockPrediction]:
        """Predict for the matrices that `FeatureCoding` gives, a block of rows at a time."""
        graph = self._graph

        def predict(first: int) -> BlockPrediction:
            rows = slice(first, first + _ROWS_AT_ONCE)
            outputs = graph(tf.constant(numbers[rows]), tf.constant(codes[rows]))
            return BlockPrediction(rows, *(output.numpy() for output in outputs))

        return ordered_map(predict, range(0, len(numbers), _ROWS_AT_ONCE))

    @cached_property
    def _graph(self) -> Any:
        def outputs(numbers: tf.Tensor, codes: tf.Tensor) -> tuple[tf.Tensor, ...]:
            logits = self._network.logits(numbers, codes)
            hazards = batch_first(tf.reduce_mean(tf.sigmoid(batch_last(logits)), axis=0))
            return logits, hazards, log_survival(logits)

        return traced(outputs, *self._network.coding.output_specs).get_concrete_function()
