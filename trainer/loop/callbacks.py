"""Taking a fit through its epochs, with a progress bar and Keras callbacks."""

from collections.abc import Sequence

import keras

from churncore.console import progress
from trainer.loop.fit import Epoch, Fit


def run_to_end(
    fit: Fit, callbacks: Sequence[keras.callbacks.Callback] = (), is_refit: bool = False
) -> None:
    """Train until the fit's own rule, or a callback, stops it.

    Callbacks hear of the start and the end of training and of each epoch, with `loss` and
    `val_loss` in their logs. They hear of no batch, since many steps make one compiled call.
    """
    model, logs = fit.network, dict[str, float]()
    model.stop_training = False
    listeners = keras.callbacks.CallbackList(
        list(callbacks), model=model, epochs=fit.hyperparameters.epochs
    )
    title = "Training on all the data" if is_refit else "Training"
    bar = progress(title, fit.hyperparameters.epochs, "epochs at most")
    with bar as advance, fit.with_its_optimizer():
        advance(len(fit.history), "")
        listeners.on_train_begin()
        while not (fit.is_finished() or model.stop_training):
            listeners.on_epoch_begin(len(fit.history))
            epoch = fit.run_epoch()
            listeners.on_epoch_end(epoch.number - 1, logs := logs_of(epoch))
            advance(1, f"(loss {epoch.loss:.4f})")
        fit.finish()
        listeners.on_train_end(logs)


def logs_of(epoch: Epoch) -> dict[str, float]:
    """Return an epoch's losses as Keras logs: `loss`, and `val_loss` if rows are held out."""
    held_out = {} if epoch.held_out_loss is None else {"val_loss": epoch.held_out_loss}
    return {"loss": epoch.loss, **held_out}
