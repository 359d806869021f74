"""Adding a training's results to the manifest: the loss curve and the recalibration."""

import numpy as np
import tensorflow as tf

from churncore.artifacts.manifest import Manifest
from churncore.config import Learning
from churncore.survival.recalibration import Recalibration, recalibration_for
from trainer.data.dataset import unpacked
from trainer.loop.fit import Fit
from trainer.models.curves import log_survival, rates

_MOST_ROWS, _ROWS_AT_ONCE = 32_768, 2048


def with_training_results(manifest: Manifest, fit: Fit, learning: Learning) -> Manifest:
    """Return the manifest with each epoch's losses, and any recalibration found on validation."""
    added: dict[str, object] = {
        "losses": [(epoch.loss, epoch.held_out_loss) for epoch in fit.history]
    }
    if learning.calibration.recalibrate and fit.data[1].rows:
        added["recalibration"] = _recalibration(fit)
    return manifest.model_copy(update=added)


def _recalibration(fit: Fit) -> Recalibration | None:
    """Fit a recalibration on a sample of the validation split. Returns None if none is needed."""
    validation = fit.data[1].chunks[0]
    size = min(validation.rows, _MOST_ROWS)  # They are in a random order.
    numbers, codes, labels, customers = (tensor[:size] for tensor in validation.tensors())
    blocks = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, size, _ROWS_AT_ONCE))
    predicted = [
        rates(log_survival(fit.network.logits(numbers[rows], codes[rows]))) for rows in blocks
    ]
    return recalibration_for(
        np.hstack(predicted).T.astype(float),
        tf.concat(unpacked(labels), 0).numpy().T,
        customers.numpy(),
    )
