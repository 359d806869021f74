"""TensorBoard logs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import tensorflow as tf

from churncore import storage
from trainer.fit import Epoch


@contextmanager
def tensorboard(folder: str) -> Iterator[Callable[[Epoch], None]]:
    """Give a function that logs an epoch. Each training gets a folder of its own."""
    run = storage.join(folder, datetime.now(UTC).strftime("%Y%m%d-%H%M%S"))
    with storage.mirrored(run) as (local, upload):
        writer = tf.summary.create_file_writer(local)

        def log(epoch: Epoch) -> None:
            with writer.as_default(step=epoch.number):
                tf.summary.scalar("loss/train", epoch.loss)
                if epoch.held_out_loss is not None:
                    tf.summary.scalar("loss/held_out", epoch.held_out_loss)
            writer.flush()
            upload()

        try:
            yield log
        finally:
            writer.close()
