"""How the risk of leaving differs between customers with different values of a feature."""

import numpy as np
import pyarrow as pa

from churncast.decisions.scores import Scores
from churncast.evaluation.segments import codes_among, labels_of
from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.schema import Feature, Stored

_GROUPS = 5
_SMALLEST_SHARE = 0.01


class GroupRisk(Stored):
    """The held-out examples that share a feature's value, or a range of its values."""

    label: str
    share: float
    """Their share of all the examples."""
    predicted: float
    observed: float


def risks_by_value(
    feature: Feature, values: pa.Array, scores: Scores, manifest: Manifest
) -> list[GroupRisk]:
    """Group examples by a feature, and give each group's predicted and observed share of leavers.

    Args:
        feature: The feature.
        values: Its value for each example.
        scores: The examples' outcomes and predicted risks.
        manifest: The model's manifest, which knows the commonest categories.
    """
    if feature.kind == "number":
        labels, codes = ranges_of(np.asarray(values, float), _GROUPS)
    else:
        common = list(manifest.statistics.categories[feature.key])[:_GROUPS]
        labels = labels_of(common)
        codes = codes_among(values, common)
    weights, predicted, observed = (
        np.bincount(codes, scores.weight * each, len(labels))
        for each in (1, scores.score, scores.outcome)
    )
    return [
        GroupRisk(
            label=labels[n],
            share=weights[n] / weights.sum(),
            predicted=predicted[n] / weights[n],
            observed=observed[n] / weights[n],
        )
        for n in np.flatnonzero(weights >= _SMALLEST_SHARE * weights.sum())
    ]


def ranges_of(numbers: Floats, count: int) -> tuple[list[str], Ints]:
    """Cut numbers into at most `count` ranges of about equal size, with one more for any missing.

    Returns:
        A label for each range, such as `30 to 119`, and the index of each number's range.
    """
    known = np.unique(present := numbers[~np.isnan(numbers)])
    if len(known) > count:
        cuts = np.quantile(present, np.arange(1, count) / count, method="lower")
        # A cut is the top of its range, so a value that most rows share stays apart from the rest.
        tops = np.unique(cuts.clip(max=known[-2]))
        groups = np.split(known, np.searchsorted(known, tops, "right"))
    else:
        groups = list(known[:, None])
    labels = [" to ".join(dict.fromkeys(map(_rounded, (g[0], g[-1])))) for g in groups]
    codes = np.searchsorted([group[-1] for group in groups], numbers)
    return [*labels, *(["(missing)"] if len(present) < len(numbers) else [])], codes


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"
