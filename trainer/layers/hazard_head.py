"""From hidden units to the hazard in each interval."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from trainer.layers.layout import Shape, add_normal_weight, batch_first, batch_last

_COSINES, _FREE_SCALE = 4, 0.1


@keras.saving.register_keras_serializable("churncast")
class HazardHead(keras.layers.Layer):
    """The logit of the hazard in each interval: a free baseline plus an effect of the inputs.

    The effect is a few cosines over the intervals, which keeps it smooth, and a small free term
    for what is not smooth, such as a renewal. Training starts with no effect.

    It takes float32 of shape (batch, members, units) and gives (batch, members, intervals); or
    takes (batch, units) and gives (batch, intervals). A second argument, `linear`, may add to the
    `terms` coefficients of the cosines directly, for a path around the hidden layers.

    Args:
        hazards: Everyone's hazard in each interval at the start, such as Kaplan-Meier's.
        proportional: Give one score, which multiplies the hazard rate in every interval.
        **kwargs: Those of any Keras layer, such as `name`.

    Examples:
        >>> logits = HazardHead([0.5, 0.1])(np.ones((1, 8), "float32"))
        >>> tf.sigmoid(logits).numpy().astype(float).round(3).tolist()
        [[0.5, 0.1]]
    """

    def __init__(self, hazards: Sequence[float], proportional: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._hazards, self.proportional = np.array(hazards, float), proportional
        self.intervals = len(hazards)
        self.terms = min(1 if proportional else _COSINES, self.intervals)

    def build(self, hidden_shape: Shape) -> None:
        members, units = hidden_shape[1] if len(hidden_shape) == 3 else 1, hidden_shape[-1]
        free = 0 if self.proportional else self.intervals
        self.smooth_kernel = add_normal_weight(self, "smooth_kernel", (members, self.terms, units))
        self.free_kernel = add_normal_weight(self, "free_kernel", (members, free, units))
        # This is the distance from the starting hazards, to which it returns where data is thin.
        self.baseline = add_normal_weight(self, "baseline", (members, self.intervals, 1))

    def call(self, hidden: tf.Tensor, linear: tf.Tensor | None = None) -> tf.Tensor:
        if len(hidden.shape) == 2:
            return self.call(hidden[:, None], None if linear is None else linear[:, None])[:, 0]
        basis = np.broadcast_to(self._cosines(), (*self.baseline.shape[:2], self.terms))
        kernel = tf.matmul(basis, self.smooth_kernel.value)
        if not self.proportional:
            kernel += _FREE_SCALE * self.free_kernel.value
        hazards = self._hazards[:, None]
        start = np.log(-np.log1p(-hazards) if self.proportional else hazards / (1 - hazards))
        scores = (self.baseline.value + start.astype(np.float32)) + kernel @ batch_last(hidden)
        if linear is not None:
            scores += tf.matmul(basis, batch_last(linear))
        if self.proportional:
            # The score is the log of a rate, so that it multiplies the rate in every interval.
            scores = logit_of_rate(tf.exp(tf.clip_by_value(scores, -30.0, 10.0)))
        return batch_first(scores)

    def compute_output_shape(self, hidden_shape: Shape) -> Shape:
        return *hidden_shape[:-1], self.intervals

    def get_config(self) -> dict[str, Any]:
        own = {"hazards": self._hazards.tolist(), "proportional": self.proportional}
        return {**super().get_config(), **own}

    def _cosines(self) -> np.ndarray:
        """Columns of a constant and slow cosines over the intervals, each weaker than the last."""
        orders, middles = np.arange(self.terms), np.arange(self.intervals)[:, None] + 0.5
        return (np.cos(np.pi * orders * middles / self.intervals) / (1 + orders / 2)).astype(
            "float32"
        )


def logit_of_rate(rate: tf.Tensor) -> tf.Tensor:
    """The logit of the hazard 1 - exp(-rate)."""
    return rate + tf.math.log(-tf.math.expm1(-rate))
