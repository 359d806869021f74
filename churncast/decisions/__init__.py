"""Evaluate any model's churn scores and turn them into contact decisions, on plain arrays.

The functions answer four separate questions: how well the scores order customers (ranking), whether
they can be read as probabilities (calibration), from what score a contact pays (decision), and what
a policy does to the whole customer base (portfolio).
"""

from churncast.decisions.binning import information_value
from churncast.decisions.calibration import (
    brier_score,
    correct_prior,
    judge_calibration,
    recalibrate,
)
from churncast.decisions.censoring import within_horizon
from churncast.decisions.portfolio import portfolio, simulate_feedback
from churncast.decisions.ranking import (
    capture,
    gini,
    judge_ranking,
    ks,
    ks_table,
    lift,
    pr_auc,
    roc_auc,
    weighted_coverage,
)
from churncast.decisions.rules import (
    cost_threshold,
    empirical_roc_optimum,
    fit_ideal_roc,
    ideal_roc_optimum,
    judge_rule,
    threshold_at_fpr,
)
from churncast.decisions.targeting import choose

__all__ = [
    "brier_score",
    "capture",
    "choose",
    "correct_prior",
    "cost_threshold",
    "empirical_roc_optimum",
    "fit_ideal_roc",
    "gini",
    "ideal_roc_optimum",
    "information_value",
    "judge_calibration",
    "judge_ranking",
    "judge_rule",
    "ks",
    "ks_table",
    "lift",
    "portfolio",
    "pr_auc",
    "recalibrate",
    "roc_auc",
    "simulate_feedback",
    "threshold_at_fpr",
    "weighted_coverage",
    "within_horizon",
]
