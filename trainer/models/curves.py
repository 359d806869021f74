"""From a hazard model's logits to survival curves. The results have the batch as the last axis."""

import numpy as np
import tensorflow as tf

from churncore.survival.recalibration import Recalibration
from trainer.layers.layout import batch_last


def member_log_survival(logits: tf.Tensor) -> tf.Tensor:
    """Convert logits (batch, members, intervals) to log S, shape (members, intervals, batch)."""
    return _cumulative(_softplus(batch_last(logits)))


def log_survival(logits: tf.Tensor) -> tf.Tensor:
    """Convert logits to the log of the members' mean survival curve, shape (intervals, batch).

    The mean is taken in log space, so the result is finite even where S underflows.
    """
    logs = member_log_survival(logits)
    if logs.shape[0] == 1:
        return logs[0]
    highest = tf.reduce_max(logs, axis=0)
    return highest + tf.math.log(tf.reduce_mean(tf.exp(logs - highest), axis=0))


def cause_shares(logits: tf.Tensor) -> tf.Tensor:
    """Convert a `CauseHead`'s logits to the members' mean shares, (causes, intervals, batch)."""
    logits = batch_last(logits)
    odds = tf.exp(logits - tf.reduce_max(logits, axis=1, keepdims=True))
    return tf.reduce_mean(odds / tf.reduce_sum(odds, axis=1, keepdims=True), axis=0)


def rates(logs: tf.Tensor) -> tf.Tensor:
    """Convert log S (..., intervals, batch) to each interval's rate, -log(1 - hazard)."""
    before = tf.concat([tf.zeros_like(logs[..., :1, :]), logs[..., :-1, :]], axis=-2)
    return tf.maximum(before - logs, 1e-12)


def recalibrated(logs: tf.Tensor, recalibration: Recalibration | None) -> tf.Tensor:
    """Apply any recalibration to log S of shape (..., intervals, batch).

    Each interval's log rate becomes slope * log rate + that interval's shift.
    """
    if recalibration is None:
        return logs
    shifts = np.array(recalibration.shifts, np.float32)[:, None]
    return _cumulative(tf.exp(recalibration.slope * tf.math.log(rates(logs)) + shifts))


def _softplus(logits: tf.Tensor) -> tf.Tensor:
    """log(1 + exp(x)). ONNX Runtime's own takes one number at a time, and a quarter of all time."""
    odds = tf.exp(-tf.abs(logits))
    # The bounds on log(1 + odds) keep a small hazard exact, where 1 + odds is rounded.
    bounded = tf.minimum(tf.maximum(tf.math.log(1 + odds), odds * (1 - 0.5 * odds)), odds)
    return tf.nn.relu(logits) + bounded


def _cumulative(rates: tf.Tensor) -> tf.Tensor:
    """Convert rates (..., intervals, batch) to log S, which is minus their cumulative sum."""
    # A product with a triangle of ones is a cumulative sum, and compiles to far quicker code.
    *members, intervals, _ = rates.shape
    return tf.matmul(-np.tril(np.ones((*members, intervals, intervals), np.float32)), rates)
