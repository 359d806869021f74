"""The discrete-time hazard likelihood."""

from collections.abc import Callable

import keras
import tensorflow as tf

from trainer.layers.layout import batch_last


@keras.saving.register_keras_serializable("churncast")
class HazardLoss(keras.losses.Loss):
    """The negative log-likelihood of `[survival | failure]` labels, for `compile`.

    The labels have the shape (batch, 2 x intervals), as `build_labels` and the records give them.
    The predictions are logits of the hazard, of shape (batch, intervals) or (batch, members,
    intervals). Members are trained apart, so a row's loss is the mean of theirs.

    Examples:
        >>> left_in_the_second = tf.constant([[1.0, 0.0, 0.0, 1.0]])
        >>> round(float(HazardLoss()(left_in_the_second, tf.zeros([1, 2]))), 4)  # -2 log(1/2)
        1.3863
    """

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        survived, failed = tf.split(batch_last(y_true), 2)
        losses = hazard_loss(survived, failed, batch_last(y_pred))
        return tf.reduce_mean(losses, axis=0) if len(losses.shape) == 2 else losses


def hazard_loss(survived: tf.Tensor, failed: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """-sum(survived * log(1 - h) + failed * log(h)) for each row, where h = sigmoid(logits).

    Since -log(1 - h) is softplus(logits) and -log(h) is that less the logits, the loss is finite
    at any logit.

    Args:
        survived: The share of each interval that was survived, shape (intervals, batch).
        failed: 1 for the interval in which a customer left, in the same shape.
        logits: Shape (..., intervals, batch).

    Returns:
        Losses, shape (..., batch).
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


def cause_loss(failed: tf.Tensor, causes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """-log(share) of each leaver's cause, in the interval in which they left.

    With `hazard_loss`, it is the likelihood of competing causes. It is 0 for those who stayed, and
    for leavers with no cause, who still count in the hazard.

    Args:
        failed: As in `hazard_loss`, shape (intervals, batch).
        causes: Each row's cause as an index, or -1, shape (batch,).
        logits: Shape (..., causes, intervals, batch).

    Returns:
        Losses, shape (..., batch).
    """
    chosen = tf.reduce_sum(logits * tf.sign(failed), axis=-2)
    logs = chosen - tf.reduce_logsumexp(chosen, axis=-2, keepdims=True)
    own = tf.one_hot(causes, logits.shape[-3], axis=0)
    return -tf.reduce_sum(failed, axis=0) * tf.reduce_sum(own * logs, axis=-2)
