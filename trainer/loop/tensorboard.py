"""TensorBoard logs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import tensorflow as tf

from churncore.io import storage
from trainer.loop.fit import Epoch


@contextmanager
def writing(folder: str) -> Iterator[None]:
    """Turn a TensorFlow error in a `with` block into an OSError: `folder` cannot be written."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = error.message.partition("[Op:")[0].rpartition(";")[2].strip().partition("\n")[0]
        raise OSError(f"{folder} cannot be written: {cause}") from None


@contextmanager
def tensorboard(folder: str, suffix: str = "") -> Iterator[Callable[[Epoch], None]]:
    """Yield a function that logs an epoch's losses, in a new time-stamped folder under `folder`."""
    run = storage.join(folder, datetime.now(UTC).strftime("%Y%m%d-%H%M%S") + suffix)
    with storage.mirrored(run) as (local, upload):
        with writing(local):
            writer = tf.summary.create_file_writer(local)

        def log(epoch: Epoch) -> None:
            with writing(local), writer.as_default(step=epoch.number):
                tf.summary.scalar("loss/train", epoch.loss)
                if epoch.held_out_loss is not None:
                    tf.summary.scalar("loss/held_out", epoch.held_out_loss)
                writer.flush()
            upload()

        try:
            yield log
        finally:
            with writing(local):
                writer.close()
