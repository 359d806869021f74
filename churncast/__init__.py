"""When each customer is likely to leave, and what is worth doing about it.

`fit` trains a `Model` on a table in memory, and `load` opens one from a folder. `run`, `decide`,
`forecast` and `backtest` do what the commands of those names do. `decisions`, `metrics` and
`promotions` work on any model's scores. Each name is imported at its first use, for a quick start.
"""

from typing import TYPE_CHECKING

import lazy_loader

from churncast.own_packages import prefer_own_packages

prefer_own_packages()

from churncore.errors import ChurncastError

if TYPE_CHECKING:
    from churncast import decisions, metrics, promotions, simulation
    from churncast.api.estimator import SurvivalEstimator
    from churncast.api.fitting import fit
    from churncast.api.model import Model, load
    from churncast.jobs.backtest import backtest
    from churncast.jobs.decide import decide
    from churncast.jobs.forecast import forecast
    from churncast.jobs.run import run

__version__ = "0.2.0"
__all__ = [
    "ChurncastError",
    "Model",
    "SurvivalEstimator",
    "backtest",
    "decide",
    "decisions",
    "fit",
    "forecast",
    "load",
    "metrics",
    "promotions",
    "run",
    "simulation",
]
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submodules=["decisions", "metrics", "promotions", "simulation"],
    submod_attrs={
        "api.estimator": ["SurvivalEstimator"],
        "api.fitting": ["fit"],
        "api.model": ["Model", "load"],
        "jobs.backtest": ["backtest"],
        "jobs.decide": ["decide"],
        "jobs.forecast": ["forecast"],
        "jobs.run": ["run"],
    },
)
