"""How well `churn_<h>_<cause>` ranks and counts those who leave for each cause."""

from dataclasses import replace

import numpy as np

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import brier_replicates
from churncast.decisions.ranking import area, replicates
from churncast.evaluation.horizon_labels import Cohort
from churncast.evaluation.horizon_scores import can_be_judged
from churncore.arrays import ratio
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.schema import Stored
from churncore.survival.curves import Curves
from churncore.survival.incidence import churn_by_cause


class CauseScores(Stored):
    """One cause's scores at one horizon. Leaving for another cause counts as not for this one."""

    leavers: int
    predicted: float
    """The mean risk."""
    observed: Estimate
    """The share who left for this cause."""
    brier: Estimate
    roc_auc: Estimate | None
    """None if too few left for this cause."""


def score_causes(
    cohort: Cohort, curves: Curves, manifest: Manifest, horizon: float
) -> dict[str, CauseScores]:
    """Score each cause's risk on a cohort, given a curve for each of its rows."""
    examples = cohort.cases(horizon)
    remaining = examples.remaining(curves, manifest, cohort.schema.as_of)
    causes = cohort.outcomes.cause[examples.rows]
    # The leavers who gave a cause stand in for those who gave none.
    gave_one, weight = examples.churned & ~np.isnan(causes), examples.weight
    scale = np.nan_to_num(ratio(weight @ examples.churned, weight @ gave_one))
    weight = np.where(examples.churned, gave_one * scale, 1) * weight
    found = {}
    for code, risk in enumerate(churn_by_cause(remaining, [horizon])[0]):
        left = examples.churned & (causes == code)
        scores = replace(examples.scored(risk), outcome=left, weight=weight)
        found[manifest.table.causes[code]] = CauseScores(
            leavers=left.sum(),
            predicted=np.average(risk, weights=examples.weight),
            observed=estimate(scores.resampling.mean(left, weight)),
            brier=estimate(brier_replicates(scores)),
            roc_auc=estimate(replicates(scores, area)) if can_be_judged(scores) else None,
        )
    return found
