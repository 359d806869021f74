"""Whether an offer worked, and on whom it pays."""

from churncast.lazy import lazily

_HOMES = {
    "average_effect": "effects",
    "holdout_size": "effects",
    "load": "model",
    "log_rank": "effects",
    "run": "job",
    "simulate": "simulation",
}
__all__ = list(_HOMES)
__getattr__ = lazily(__name__, _HOMES)
