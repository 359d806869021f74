"""What a finished training adds to the manifest."""

import numpy as np
import tensorflow as tf

from churncore.config import Learning
from churncore.manifest import Manifest
from churncore.recalibration import Recalibration, recalibration_for
from trainer.dataset import unpacked
from trainer.fit import Fit
from trainer.network import log_survival, rates

_MOST_ROWS, _ROWS_AT_ONCE = 32_768, 2048


def finished(manifest: Manifest, fit: Fit, learning: Learning) -> Manifest:
    """The manifest with the training curve, and any recalibration that validation finds."""
    added: dict[str, object] = {"losses": [(one.loss, one.held_out_loss) for one in fit.history]}
    if learning.calibration.recalibrate and fit.data[1].rows:
        added["recalibration"] = _recalibration(fit)
    return manifest.model_copy(update=added)


def _recalibration(fit: Fit) -> Recalibration | None:
    validation = fit.data[1].chunks[0]
    size = min(validation.rows, _MOST_ROWS)  # They are in a random order.
    numbers, codes, labels, customers = (tensor[:size] for tensor in validation.tensors())
    blocks = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, size, _ROWS_AT_ONCE))
    found = [rates(log_survival(fit.network.logits(numbers[rows], codes[rows]))) for rows in blocks]
    return recalibration_for(
        np.hstack(found).T.astype(float),
        tf.concat(unpacked(labels), 0).numpy().T,
        customers.numpy(),
    )
