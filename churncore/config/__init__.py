"""The settings of a job."""

from churncore.config.actions import Decision, Lifetime
from churncore.config.data import Columns, Data, DecimalMark, Durations, Subscriptions, Transactions
from churncore.config.job import Cloud, Config, PromotionJob
from churncore.config.learning import (
    Calibration,
    Learning,
    Model,
    Range,
    Settings,
    Split,
    Training,
    Tuning,
)
from churncore.config.promotions import Promotions, Staying
from churncore.config.section import Section, Threshold, Times

__all__ = [
    "Calibration",
    "Cloud",
    "Columns",
    "Config",
    "Data",
    "DecimalMark",
    "Decision",
    "Durations",
    "Learning",
    "Lifetime",
    "Model",
    "PromotionJob",
    "Promotions",
    "Range",
    "Section",
    "Settings",
    "Split",
    "Staying",
    "Subscriptions",
    "Threshold",
    "Times",
    "Training",
    "Transactions",
    "Tuning",
]
