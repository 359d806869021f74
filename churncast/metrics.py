"""Scores for any model's survival predictions, on plain arrays."""

from churncore.kaplan_meier import kaplan_meier
from churncore.metrics import brier_scores, concordance, integrated

__all__ = ["brier_scores", "concordance", "integrated", "kaplan_meier"]
