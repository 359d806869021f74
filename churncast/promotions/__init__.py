"""Analysing a promotion experiment: whether the offer worked, and for which customers it pays."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "experiment.effects": ["average_effect", "holdout_size", "log_rank"],
        "uplift.model": ["load"],
        "job": ["run"],
        "simulation": ["simulate"],
    },
)
