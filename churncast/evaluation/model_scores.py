"""Evaluating a model on its test split, which produces `metrics.json`.

It holds the scores of the survival curves and, at each horizon, the ranking, calibration and
decision scores.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from churncast.decisions.binning import Information, information_value
from churncast.decisions.ranking import CAP
from churncast.decisions.rules import Costs
from churncast.evaluation.baselines import Baselines, clock_at
from churncast.evaluation.cause_scores import CauseScores, score_causes
from churncast.evaluation.curve_scores import CurveScores, score_curves
from churncast.evaluation.feature_risks import GroupRisk, ranges_of, risks_by_value
from churncast.evaluation.horizon_labels import Cohort, HorizonLabels
from churncast.evaluation.horizon_scores import (
    CalibrationScores,
    DecisionScores,
    RankingScores,
    Slicing,
    can_be_judged,
    score_calibration,
    score_decision_rules,
    score_ranking,
)
from churncast.evaluation.importance import permutation_importance
from churncast.evaluation.segments import (
    Segments,
    choose_segments,
    labels_of,
    segment_codes,
)
from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.config.section import unless_unset
from churncore.console import progress
from churncore.execution.parallel import ordered_map
from churncore.outcomes.observations import Observations, concatenate
from churncore.outcomes.schema import ID
from churncore.survival.curves import Curves
from churncore.survival.predictor import Predictor, curves_of
from serving.reasons.topics import topics_of

METRICS = "metrics.json"
_BANDS, _MOST_PERIODS = 4, 60
_LEADING = 4
_HorizonScores = tuple[RankingScores, CalibrationScores, DecisionScores | None]


class Metrics(CurveScores):
    """The contents of `metrics.json`.

    `ranking`, `calibration` and `decision` are keyed by horizon, written as in the prediction
    columns ("30" for `churn_30`). A horizon with too few labelled examples is absent.
    """

    model: str
    """The identity of the model that was scored."""
    importance: dict[str, float]
    """Permutation importance on the validation split, so that acting on it leaves the test fair."""
    importance_by_topic: dict[str, float] = unless_unset({})
    """For snapshots: the same with each table of events, `tenure` and `renewal` shuffled whole."""
    information_value: dict[str, Information]
    ranking: dict[str, RankingScores]
    calibration: dict[str, CalibrationScores]
    decision: dict[str, DecisionScores]
    causes: dict[str, dict[str, CauseScores]] = unless_unset({})
    """By horizon and then by cause, if the model has causes."""
    risk_by_feature: dict[str, dict[str, list[GroupRisk]]] = unless_unset({})
    """By horizon and then for each of the leading features, on the validation split."""

    @property
    def leading_topics(self) -> dict[str, float]:
        """The importance of each column, or of each topic if features are grouped into topics."""
        return self.importance_by_topic or self.importance


@dataclass(frozen=True)
class EvaluationSettings:
    """The config's settings for an evaluation.

    Attributes:
        seed: The seed of the permutation importance.
        segments: The categorical features to break scores down by, or None to choose them.
        cap: The highest false-positive rate for recall and its decision rule, or None for 5%.
        costs: The economics of a contact. Without them, no cost-based rule is evaluated.
    """

    seed: int
    segments: Sequence[str] | None = None
    cap: float | None = None
    costs: Costs | None = None


@dataclass(frozen=True)
class _ScoredSplit:
    """The test split's outcomes and predictions. Its features may be too large to hold."""

    cohort: Cohort
    curves: Curves
    baseline_inputs: Floats
    segments: Ints


def evaluate(
    predictor: Predictor,
    train: Observations,
    validation: Observations | None,
    test: Iterable[Observations],
    settings: EvaluationSettings,
) -> Metrics:
    """Evaluate a model on the test split.

    Args:
        predictor: The trained model.
        train: A sample of the training split, on which the baselines are fitted.
        validation: A sample of the validation split, for feature importance and for choosing
            thresholds. If it is None, both are left out.
        test: The whole test split, in batches.
        settings: The config's settings for the evaluation.

    Returns:
        The contents of `metrics.json`.
    """
    manifest, cap = predictor.manifest, CAP if settings.cap is None else settings.cap
    schema = manifest.table
    importance = permutation_importance(predictor, validation, settings.seed) if validation else {}
    segments = choose_segments(manifest, importance, settings.segments)
    baselines = Baselines(train, manifest)
    scored = _scored(predictor, test, baselines, segments)
    curves = scored.curves
    validation_cohort = Cohort.of(validation, schema) if validation else None
    validation_curves = curves_of(predictor, validation) if validation else curves
    topics, by_topic = {topic.name: topic.features for topic in topics_of(schema)}, {}
    if validation and topics.keys() != importance.keys():
        by_topic = permutation_importance(predictor, validation, settings.seed, topics)
    leading = [
        max(topics[name], key=lambda feature: importance[feature.name])
        for name, rise in (by_topic or importance).items()
        if rise > 0
    ][:_LEADING]
    risk_by_feature: dict[str, dict[str, list[GroupRisk]]] = {}

    def judge(horizon: float) -> _HorizonScores | None:
        examples = scored.cohort.cases(horizon)
        model, decision = examples.scored(examples.risk(curves, manifest, schema.as_of)), None
        advance(1, "")
        if not can_be_judged(model):
            return None
        risks = baselines.scores(examples, scored.baseline_inputs)
        baseline_scores = {name: examples.scored(risk) for name, risk in risks.items()}
        slicings = _slicings(examples, scored, segments, manifest)
        if validation_cohort:
            validation_examples = validation_cohort.cases(horizon)
            validation_scores = validation_examples.scored(
                validation_examples.risk(validation_curves, manifest)
            )
            if validation and can_be_judged(validation_scores):
                rows = validation.batch.select([f.key for f in leading]).take(
                    validation_examples.rows
                )
                risk_by_feature[f"{horizon:g}"] = {
                    feature.name: risks_by_value(
                        feature, rows[feature.key], validation_scores, manifest
                    )
                    for feature in leading
                }
                decision = score_decision_rules(validation_scores, model, cap, settings.costs)
        ranked = model
        if manifest.calendar and manifest.calendar.has_moved:
            # Telling a bad month from a good one is no skill at ranking one day's customers.
            ranked = examples.scored(examples.at_one_level().risk(curves, manifest))
        return (
            score_ranking(ranked, baseline_scores, slicings, cap),
            score_calibration(model, slicings),
            decision,
        )

    with (
        progress("Judging", len(manifest.horizons), "horizons") as advance,
        ThreadPoolExecutor(1) as meanwhile,
    ):
        curve_scores = meanwhile.submit(
            score_curves, scored.cohort, curves.at_edges, train, manifest
        )
        judged = zip(manifest.horizons, ordered_map(judge, manifest.horizons), strict=True)
        by_horizon = {f"{horizon:g}": scores for horizon, scores in judged if scores}
    return Metrics(
        **dict(curve_scores.result()),
        model=manifest.identity,
        importance=importance,
        importance_by_topic=by_topic,
        information_value=_information(
            concatenate([train, validation] if validation else [train]), manifest
        ),
        ranking={key: scores[0] for key, scores in by_horizon.items()},
        calibration={key: scores[1] for key, scores in by_horizon.items()},
        decision={key: scores[2] for key, scores in by_horizon.items() if scores[2]},
        risk_by_feature={key: risk_by_feature[key] for key in by_horizon if key in risk_by_feature},
        causes={
            key: score_causes(scored.cohort, curves, manifest, horizon)
            for horizon in manifest.horizons
            if schema.causes and (key := f"{horizon:g}") in by_horizon
        },
    )


def _scored(
    predictor: Predictor,
    test: Iterable[Observations],
    baselines: Baselines,
    segments: Segments,
) -> _ScoredSplit:
    """Predict each test batch, and keep only what the metrics need of it."""

    def score(observations: Observations) -> tuple[Observations, Curves, Floats, Ints]:
        advance(len(observations), "")
        return (
            observations.outcomes(ID),
            curves_of(predictor, observations),
            baselines.of_features(observations),
            segment_codes(observations, segments),
        )

    with progress("Scoring the test split", None, "rows") as advance:
        outcomes, curves, baseline_inputs, codes = zip(*ordered_map(score, test), strict=True)
    cohort = Cohort.of(concatenate(list(outcomes)), predictor.manifest.table)
    return _ScoredSplit(cohort, Curves.joined(curves), np.vstack(baseline_inputs), np.hstack(codes))


def _slicings(
    examples: HorizonLabels,
    scored: _ScoredSplit,
    segments: Segments,
    manifest: Manifest,
) -> dict[str, Slicing]:
    """Ways to split the examples: by segment, by quartile of tenure or recency, and by period."""
    schema = manifest.table
    slicings = {
        feature.name: Slicing(labels_of(values), codes[examples.rows])
        for (feature, values), codes in zip(segments.items(), scored.segments, strict=True)
    }
    times = clock_at(examples, scored.baseline_inputs)
    slicings[schema.churn.clock_column] = Slicing(*ranges_of(np.asarray(times, float), _BANDS))
    if not np.isnan(examples.ago).any():
        ago = examples.ago
        if len(np.unique(ago)) > _MOST_PERIODS:  # Each row has a date of its own.
            ago = np.ceil(ago / examples.horizon) * examples.horizon
        negated, codes = np.unique(-ago, return_inverse=True)
        as_of = schema.as_of
        names = [
            f"from {schema.date_before(-t)}" if as_of else f"{-t:g} before the end"
            for t in negated.tolist()
        ]
        slicings["period"] = Slicing(names, codes)
    return slicings


def _information(sample: Observations, manifest: Manifest) -> dict[str, Information]:
    """Each feature's information value for churn, the highest first."""
    schema = manifest.table
    sample, churned, others = schema.churn.overall_outcome(sample)
    columns = {feature.name: feature.key for feature in schema.features} | others
    if churned.all() or not churned.any():
        return {}
    information = ordered_map(
        lambda key: information_value(sample.batch[key], churned), columns.values()
    )
    return dict(sorted(zip(columns, information, strict=True), key=lambda pair: -pair[1].iv))
