"""Reading an experiment, and estimating its average effects."""
