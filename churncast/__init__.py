"""When each customer is likely to leave."""

from typing import TYPE_CHECKING

from churncast.lazy import lazily
from churncore.errors import ChurncastError

if TYPE_CHECKING:
    from churncast import decisions, metrics, promotions, simulation
    from churncast.estimator import SurvivalEstimator
    from churncast.jobs import decide, run
    from churncast.model import Model, fit, load

__version__ = "0.2.0"
__all__ = [
    "ChurncastError",
    "Model",
    "SurvivalEstimator",
    "decide",
    "decisions",
    "fit",
    "load",
    "metrics",
    "promotions",
    "run",
    "simulation",
]

_MODULES = {name: name for name in ("decisions", "metrics", "promotions", "simulation")}
_HOMES = {
    "Model": "model",
    "SurvivalEstimator": "estimator",
    "decide": "jobs",
    "fit": "model",
    "load": "model",
    "run": "jobs",
}
__getattr__ = lazily(__name__, _MODULES | _HOMES)
