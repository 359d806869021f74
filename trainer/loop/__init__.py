"""The training loop: gradient steps, epochs, early stopping, checkpoints and logs."""
