import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from trainer.models.loss import hazard_loss

SURVIVED = np.float32([[1, 1, 0, 0], [1, 0.5, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]).T
FAILED = np.float32([[0, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]).T


def loss_and_gradient(logits):
    variable = tf.constant(logits, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(variable)
        loss = hazard_loss(tf.constant(SURVIVED), tf.constant(FAILED), variable)
    return loss.numpy(), tape.gradient(loss, variable).numpy()


def formula(logits):
    hazard = expit(logits)
    return -(SURVIVED * np.log(1 - hazard) + FAILED * np.log(hazard)).sum(axis=0)


def test_the_loss_is_the_negative_log_likelihood_and_the_gradient_its_slope():
    logits = np.random.default_rng(0).normal(0, 2, (4, 4))
    loss, gradient = loss_and_gradient(logits)
    assert loss == pytest.approx(formula(logits), abs=1e-5)
    for interval, step in enumerate(1e-6 * np.eye(4)[:, :, None]):
        slope = (formula(logits + step) - formula(logits - step)) / 2e-6
        assert gradient[interval] == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize(
    ("logit", "expected"), [(1e9, [2e9, 1.5e9, 0, 0]), (-1e9, [1e9, 0, 1e9, 0])]
)
def test_the_loss_is_finite_at_extreme_logits(logit, expected):
    loss, gradient = loss_and_gradient(np.full((4, 4), logit))
    assert loss == pytest.approx(expected)
    assert np.abs(gradient).max() == 1
