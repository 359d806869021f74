"""An epoch of our compiled loop, beside Keras's own `fit` on the same network and batches."""

import argparse
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from benchmarks import table, timing
from benchmarks.train import EPOCHS, NETWORK, TRAINING
from churncore.config import Columns, Settings
from churncore.io.frames import as_part
from preprocessor.in_memory import prepare
from trainer.data.dataset import from_observations, unpacked
from trainer.loop.fit import Fit
from trainer.models.loss import HazardLoss


class OnMatrices(keras.Model):
    """The hazard model without its string lookups, which XLA cannot compile."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__()
        self.network = network

    def call(self, inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        """Logits from numbers and codes."""
        return self.network.logits(*inputs)


def main() -> None:
    """Print both times. Keras gets XLA, ready-made batches and many steps to a call."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    rows = parser.parse_args().rows
    settings = Settings(model=NETWORK, training=TRAINING, split={"validation": 0, "test": 0})
    columns = Columns(id="customer", durations={"duration": "duration", "event": "event"})
    summary, splits = prepare(as_part(table.customers(rows)), columns, settings)
    manifest = summary.manifest()
    data = [from_observations(splits[name], manifest) for name in ("train", "validation")]
    ours = Fit(manifest, *data, settings).run_epoch

    numbers, codes, labels, *_ = (tensor[:rows] for tensor in data[0].chunks[0].tensors())
    examples = (numbers, codes), np.vstack(unpacked(labels)).T
    batches = tf.data.Dataset.from_tensor_slices(examples).batch(1024, drop_remainder=True).cache()
    model = OnMatrices(Fit(manifest, *data, settings).network)
    model.compile("adam", HazardLoss(), jit_compile=True, steps_per_execution=32)
    theirs = partial(model.fit, batches, shuffle=False, verbose=0)
    ours(), theirs()
    timing.verdict(
        "an epoch, beside Keras's fit", rows, *timing.medians(EPOCHS, ours, theirs), None
    )


if __name__ == "__main__":
    main()
