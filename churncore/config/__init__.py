"""The settings of a job, as pydantic models with one class for each section of the config."""

from churncore.config.data import (
    Columns,
    Data,
    DecimalMark,
    Durations,
    Periods,
    Subscriptions,
    Transactions,
)
from churncore.config.decision import Decision, Lifetime
from churncore.config.forecast import Forecast, Scenario
from churncore.config.job import Backtest, Cloud, Config, PromotionJob, Tracking
from churncore.config.learning import (
    CalibrationSettings,
    Learning,
    ModelSettings,
    Range,
    Settings,
    Split,
    Training,
    Tuning,
)
from churncore.config.promotions import Promotions, Staying
from churncore.config.section import Section, Threshold, Times

__all__ = [
    "Backtest",
    "CalibrationSettings",
    "Cloud",
    "Columns",
    "Config",
    "Data",
    "DecimalMark",
    "Decision",
    "Durations",
    "Forecast",
    "Learning",
    "Lifetime",
    "ModelSettings",
    "Periods",
    "PromotionJob",
    "Promotions",
    "Range",
    "Scenario",
    "Section",
    "Settings",
    "Split",
    "Staying",
    "Subscriptions",
    "Threshold",
    "Times",
    "Tracking",
    "Training",
    "Transactions",
    "Tuning",
]
