"""A model on its test split: the curves, and the layers at each horizon. This is `metrics.json`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np

from churncast.cases import Cases, Cohort
from churncast.curve_scores import CurveScores, score_curves
from churncast.decisions.binning import Information, information_value
from churncast.decisions.ranking import CAP
from churncast.decisions.rules import Costs
from churncast.importance import permutation_importance
from churncast.layers import (
    CalibrationLayer,
    DecisionLayer,
    RankingLayer,
    Slicing,
    calibration_layer,
    can_be_judged,
    decision_layer,
    ranking_layer,
)
from churncast.rivals import Rivals, codes_among
from churncore.arrays import Floats, Ints
from churncore.console import progress
from churncore.curves import Curves
from churncore.errors import ChurncastError, suggestion
from churncore.manifest import Manifest
from churncore.observations import Observations, concatenate
from churncore.parallel import ordered_map
from churncore.schema import CENSOR_TIME, DURATION, ENTRY, EVENT, ID, Feature
from churncore.transactions.snapshots import RECENCY

if TYPE_CHECKING:
    from serving.network import Network

METRICS = "metrics.json"
_SEGMENTS, _VALUES_IN_A_SEGMENT, _BANDS = 2, 12, 4
_Layers = tuple[RankingLayer, CalibrationLayer, DecisionLayer | None]


class Metrics(CurveScores):
    """Horizons are keys, as in the predictions' columns. One with too few cases is absent."""

    model: str
    """The identity of the model that was scored."""
    importance: dict[str, float]
    """Permutation importance on the validation split, so that acting on it leaves the test fair."""
    information_value: dict[str, Information]
    ranking: dict[str, RankingLayer]
    calibration: dict[str, CalibrationLayer]
    decision: dict[str, DecisionLayer]


@dataclass(frozen=True)
class Questions:
    """What the config asks of an evaluation."""

    seed: int
    segments: Sequence[str] | None = None
    cap: float | None = None
    costs: Costs | None = None


@dataclass(frozen=True)
class _Scored:
    """The test split without its features, which may be too large to hold."""

    cohort: Cohort
    log_survival: Floats
    for_rivals: Floats
    segments: Ints


def evaluate(
    network: "Network",
    train: Observations,
    validation: Observations | None,
    test: Iterable[Observations],
    questions: Questions,
) -> Metrics:
    """Score a model on batches of the test split, given samples of the other two."""
    manifest, cap = network.manifest, CAP if questions.cap is None else questions.cap
    schema = manifest.table
    importance = permutation_importance(network, validation, questions.seed) if validation else {}
    segments, rivals = (
        choose_segments(manifest, importance, questions.segments),
        Rivals(train, manifest),
    )
    scored = _scored(network, test, rivals, segments)
    curves = Curves.on_grid(manifest.intervals, scored.log_survival)
    chosen_on = Cohort.of(validation, schema) if validation else None
    their_curves = network.curves(network.inputs(validation)) if validation else curves

    def judge(horizon: float) -> _Layers | None:
        cases = scored.cohort.cases(horizon)
        model, decision = cases.scored(cases.risk(curves, schema)), None
        advance(1, "")
        if not can_be_judged(model):
            return None
        theirs = {n: cases.scored(s) for n, s in rivals.scores(cases, scored.for_rivals).items()}
        slicings = _slicings(cases, scored, segments, manifest)
        if chosen_on:
            earlier = chosen_on.cases(horizon)
            if can_be_judged(own := earlier.scored(earlier.risk(their_curves, schema))):
                decision = decision_layer(own, model, cap, questions.costs)
        return (
            ranking_layer(model, theirs, slicings, cap),
            calibration_layer(model, slicings),
            decision,
        )

    with progress("Judging", len(manifest.horizons), "horizons") as advance:
        judged = zip(manifest.horizons, ordered_map(judge, manifest.horizons), strict=True)
        layers = {f"{horizon:g}": found for horizon, found in judged if found}
    return Metrics(
        **dict(score_curves(scored.cohort, scored.log_survival, train, manifest)),
        model=manifest.identity,
        importance=importance,
        information_value=_information(
            concatenate([train, validation] if validation else [train]), manifest
        ),
        ranking={key: found[0] for key, found in layers.items()},
        calibration={key: found[1] for key, found in layers.items()},
        decision={key: found[2] for key, found in layers.items() if found[2]},
    )


def _named(manifest: Manifest, names: Sequence[str]) -> list[Feature]:
    """The features that a config names as segments."""
    categories = {f.name: f for f in manifest.table.features if f.kind == "category"}
    for name in (name for name in names if name not in categories):
        cure = suggestion(name, categories) if categories else "The model has none."
        raise ChurncastError(f"segments: {name!r} is not a category among the features. {cure}")
    return [categories[name] for name in names]


def choose_segments(
    manifest: Manifest, importance: dict[str, float], asked: Sequence[str] | None
) -> dict[Feature, list[str]]:
    """The features to break the scores down by, each with its commonest values."""
    values = {
        f: list(manifest.statistics.categories.get(f.key, ())) for f in manifest.table.features
    }
    short = [feature for feature, own in values.items() if 1 < len(own) <= _VALUES_IN_A_SEGMENT]
    short.sort(key=lambda feature: -importance.get(feature.name, 0))
    chosen = short[:_SEGMENTS] if asked is None else _named(manifest, asked)
    return {feature: values[feature][:_VALUES_IN_A_SEGMENT] for feature in chosen}


def _scored(
    network: "Network",
    test: Iterable[Observations],
    rivals: Rivals,
    segments: dict[Feature, list[str]],
) -> _Scored:
    def score(some: Observations) -> tuple[Observations, Floats, Floats, Ints]:
        codes = [
            codes_among(some.batch[feature.key], values) for feature, values in segments.items()
        ]
        advance(len(some), "")
        return (
            Observations(some.batch.select([ID, ENTRY, DURATION, EVENT, CENSOR_TIME])),
            network.log_survival(network.inputs(some)),
            rivals.of_features(some),
            np.array(codes, np.int8).reshape(len(segments), len(some)),
        )

    with progress("Scoring the test split", None, "rows") as advance:
        outcomes, logs, theirs, codes = zip(*ordered_map(score, test), strict=True)
    cohort = Cohort.of(concatenate(list(outcomes)), network.manifest.table)
    return _Scored(cohort, np.hstack(logs), np.vstack(theirs), np.hstack(codes))


def _slicings(
    cases: Cases, scored: _Scored, segments: dict[Feature, list[str]], manifest: Manifest
) -> dict[str, Slicing]:
    schema = manifest.table
    slicings = {
        feature.name: Slicing(
            [*(value or "(missing)" for value in values), "(other)"], codes[cases.rows]
        )
        for (feature, values), codes in zip(segments.items(), scored.segments, strict=True)
    }
    times = scored.for_rivals[cases.rows, -1] if schema.log else cases.tenure
    starts = np.unique(np.quantile(times, np.arange(_BANDS) / _BANDS, method="lower"))
    names = [f"from {start:.4g}" for start in starts]
    slicings[RECENCY if schema.log else "tenure"] = Slicing(names, np.digitize(times, starts[1:]))
    if not np.isnan(cases.ago).any():
        negated, codes = np.unique(-cases.ago, return_inverse=True)
        as_of = schema.as_of
        names = [
            f"from {as_of + timedelta(days=t)}" if as_of else f"{-t:g} before the end"
            for t in negated.tolist()
        ]
        slicings["period"] = Slicing(names, codes)
    return slicings


def _information(sample: Observations, manifest: Manifest) -> dict[str, Information]:
    """Each feature against who has left, or for a log against churn within the window."""
    schema = manifest.table
    columns = {feature.name: feature.key for feature in schema.features}
    if schema.log:
        cases = Cohort.of(sample, schema).cases(schema.windows[0])
        sample, churned = sample.take(cases.rows), cases.churned
    else:
        columns[schema.columns.outcome.columns.get("duration", "tenure")] = DURATION
        churned = sample.event
    if churned.all() or not churned.any():
        return {}
    found = ordered_map(lambda key: information_value(sample.batch[key], churned), columns.values())
    return dict(sorted(zip(columns, found, strict=True), key=lambda pair: -pair[1].iv))
