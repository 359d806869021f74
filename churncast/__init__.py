"""When each customer is likely to leave."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from churncore.errors import ChurncastError

if TYPE_CHECKING:
    from churncast import decisions, metrics, simulation
    from churncast.estimator import SurvivalEstimator
    from churncast.jobs import decide, run
    from churncast.model import Model, fit, load

__version__ = "0.1.0"
__all__ = [
    "ChurncastError",
    "Model",
    "SurvivalEstimator",
    "decide",
    "decisions",
    "fit",
    "load",
    "metrics",
    "run",
    "simulation",
]

# Names load on first use, so that the command line starts at once.
_HOMES = {
    "Model": "model",
    "SurvivalEstimator": "estimator",
    "decide": "jobs",
    "fit": "model",
    "load": "model",
    "run": "jobs",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"churncast.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"churncast.{name}")
    raise AttributeError(f"module 'churncast' has no attribute {name!r}")
