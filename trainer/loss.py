"""The discrete-time hazard likelihood."""

from collections.abc import Callable

import tensorflow as tf


def hazard_loss(survived: tf.Tensor, failed: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """-sum(survived * log(1 - h) + failed * log(h)) for each row, where h = sigmoid(logits).

    The intervals are the last axis but one, and the rows the last. Since -log(1 - h) is
    softplus(logits) and -log(h) is that less the logits, the loss is finite at any logit.
    """

    # Left to itself, the gradient would go back through every step of the softplus.
    def loss(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return upstream[..., None, :] * (at_risk * tf.sigmoid(logits) - failed)

        curved = at_risk * tf.math.log(1 + tf.exp(-tf.abs(logits)))
        straight = survived * tf.nn.relu(logits) + failed * tf.nn.relu(-logits)
        return tf.reduce_sum(curved + straight, axis=-2), gradient

    at_risk = survived + failed
    return tf.custom_gradient(loss)(logits)
