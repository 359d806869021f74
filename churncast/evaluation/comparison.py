"""`churncast compare`: a paired comparison of two models on the same labelled examples."""

from collections.abc import Callable
from dataclasses import replace

from churncast.decisions.bootstrap import Estimate, estimate
from churncast.decisions.calibration import brier_replicates
from churncast.decisions.ranking import (
    CAP,
    TOP,
    area,
    captured,
    precision,
    recall_under,
    replicates,
    separation,
)
from churncast.decisions.rules import Costs, gain_replicates
from churncast.decisions.scores import Scores
from churncast.evaluation.follow_up import FollowUp, after_training, follow
from churncast.evaluation.horizon_scores import (
    FEWEST_OF_A_CLASS,
    can_be_judged,
    top_decile_threshold,
)
from churncast.opening import checked_horizon
from churncore.arrays import Floats
from churncore.artifacts.manifest import model_at
from churncore.config.request import Request
from churncore.console import note
from churncore.errors import ChurncastError
from churncore.feature_sources.inputs import Source, check_event_names
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.reading import open_source
from churncore.outcomes.schema import Stored
from serving.models.loading import load_predictor


class Paired(Stored):
    """One metric for both models. `difference` is the challenger's minus the champion's."""

    champion: float
    challenger: float
    difference: Estimate
    better: str | None
    """The winner, or None if the interval includes 0 or the metric has no better direction."""


class Comparison(Stored):
    """The result of `churncast compare` at one horizon."""

    horizon: float
    cases: int
    """The number of labelled examples."""
    churned: int
    overlap: float
    """The share of the champion's contacts that the challenger also makes."""
    layers: dict[str, dict[str, Paired]]
    """The metrics by group (ranking, calibration, decision, portfolio) and then by name."""


@one_snapshot()
def compare(
    models: tuple[str, str],
    source: str,
    customers: str | None,
    request: Request,
    horizon: float | None = None,
    costs: Costs | None = None,
) -> Comparison:
    """Compare two saved models on an input that has outcomes.

    If the input has enough outcomes from after both trainings, only those are used.

    Args:
        models: The champion's folder and the challenger's.
        source: The location of the input.
        customers: The location of a table of customer attributes to join to it, if any.
        request: How to read the input, such as its as-of date.
        horizon: The horizon to compare at, in the models' unit of time. Default: the champion's
            first.
        costs: The economics of a contact. See `compare_scores`.

    Raises:
        ChurncastError: The models take different kinds of input, the horizon is beyond their data,
            or the input has too few leavers or stayers.
    """
    (first, second), horizon = follow_both(models, source, customers, request, horizon)
    if first.schema.as_of:
        note(f"The data is as of {first.schema.as_of}.")
    examples = first.cases(horizon)
    later = after_training(examples, first.schema, [first.manifest, second.manifest])
    if first.schema.as_of and can_be_judged(later.scored(later.weight)):
        examples = later
    else:
        note(
            "Either model may have been trained on these outcomes, and the figures flatter one "
            "that was. For a fair comparison, give later or held-out data."
        )
    both = [examples.scored(follow_up.risk(examples)) for follow_up in (first, second)]
    if not can_be_judged(both[0]):
        raise ChurncastError(
            f"{source}: of {len(examples):,} cases at the horizon {horizon:g}, "
            f"{examples.churned.sum():,} churned. A comparison needs at least "
            f"{FEWEST_OF_A_CLASS} of each outcome."
        )
    return compare_scores(both[0], both[1], horizon, costs)


def follow_both(
    models: tuple[str, str],
    source: str,
    customers: str | None,
    request: Request,
    horizon: float | None,
) -> tuple[list[FollowUp], float]:
    """Score the same rows with two models, and settle the horizon. See `compare`."""
    folders, manifests = zip(*map(model_at, models), strict=True)
    if not manifests[0].table.has_rows_like(manifests[1].table):
        raise ChurncastError(
            "The models were trained on different kinds of input or units of time, or only one of "
            "them has events."
        )
    for manifest in manifests:
        horizon = checked_horizon(horizon, manifest, "--horizon")
    assert horizon is not None
    # Each model takes those of the tables of events that it was trained with.
    needed = {name for manifest in manifests for name in manifest.table.history.columns.events}
    check_event_names(request.events.keys() - needed, manifests[0].table)
    tables = Source.at(source, customers, manifests[0].table, None, {})
    tables = replace(tables, events={n: open_source(path) for n, path in request.events.items()})

    first = follow(load_predictor(folders[0], manifests[0]), tables, request, horizon)
    request = request.model_copy(update={"as_of": first.schema.as_of})
    second = follow(load_predictor(folders[1], manifests[1]), tables, request, horizon)
    second = second.among(first.keys)
    return [first.among(second.keys), second], horizon


def compare_scores(
    champion: Scores, challenger: Scores, horizon: float, costs: Costs | None
) -> Comparison:
    """Compare two models' scores for the same examples, with paired bootstrap intervals.

    With `costs`, each model contacts the customers at or above the cost threshold. Without them,
    each contacts its own riskiest tenth.
    """

    def paired(metric: Callable[[Scores], Floats], good: int = 1) -> Paired:
        """`good` is 1 if a higher metric is better, -1 if a lower one is, and 0 if neither."""
        old, new = metric(champion), metric(challenger)
        gap = estimate(new - old)
        better = None
        if good and gap.low > 0:
            better = "challenger" if good > 0 else "champion"
        elif good and gap.high < 0:
            better = "champion" if good > 0 else "challenger"
        return Paired(champion=old[0], challenger=new[0], difference=gap, better=better)

    def threshold(scores: Scores) -> float:
        return costs.threshold if costs else top_decile_threshold(scores.score)

    def contacted(among: Floats) -> Callable[[Scores], Floats]:
        return lambda scores: scores.resampling.mean(scores.score >= threshold(scores), among)

    weight, churned = champion.weight, champion.outcome
    layers = {
        "ranking": {
            "ROC-AUC": paired(lambda scores: replicates(scores, area)),
            "KS": paired(lambda scores: replicates(scores, separation)),
            "PR-AUC": paired(lambda scores: replicates(scores, precision)),
            "capture in the top tenth": paired(
                lambda c: replicates(c, lambda roc: captured(roc, TOP))
            ),
            f"recall at {CAP:.0%} FPR": paired(
                lambda c: replicates(c, lambda roc: recall_under(roc, CAP))
            ),
        },
        "calibration": {
            "Brier score": paired(brier_replicates, -1),
            "predicted less observed": paired(
                lambda c: c.resampling.mean(c.score - churned, weight), 0
            ),
        },
        "decision": {
            "leavers contacted": paired(contacted(weight * churned), 0 if costs else 1),
            "stayers contacted": paired(contacted(weight * ~churned), 0 if costs else -1),
        },
        "portfolio": {"contact rate": paired(contacted(weight), 0)},
    }
    if costs:
        gains = paired(lambda scores: gain_replicates(scores, threshold(scores), costs))
        layers["portfolio"]["gain for each customer"] = gains
    by_champion, by_challenger = (
        scores.score >= threshold(scores) for scores in (champion, challenger)
    )
    overlap = float(by_challenger[by_champion].mean()) if by_champion.any() else 0.0
    return Comparison(
        horizon=horizon,
        cases=len(weight),
        churned=int(churned.sum()),
        overlap=overlap,
        layers=layers,
    )
