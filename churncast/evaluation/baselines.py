"""The baselines that a model must beat: tenure or recency alone, and a logistic regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from churncast.evaluation.horizon_labels import Cohort, HorizonLabels
from churncast.evaluation.segments import codes_among
from churncore.arrays import Bools, Floats
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.survival.kaplan_meier import StepCurve, kaplan_meier

_MOST_VALUES, _MOST_EXAMPLES, _MOST_CELLS = 32, 50_000, 5_000_000
_ROWS_FOR_THE_ENCODER = 20_000
_L2 = 1 / 0.3  # Dividing the rows' weights by it sets the penalty in any scikit-learn release.
_LEAVERS_IN_A_BAND, _MOST_BANDS = 50, 30


@dataclass(frozen=True)
class KaplanMeierBaseline:
    """The training split's Kaplan-Meier curve, used as the prediction for every customer."""

    curve: StepCurve

    @classmethod
    def of(cls, train: Observations) -> KaplanMeierBaseline:
        """Fit the curve on observations from the training split."""
        return cls(kaplan_meier(train.duration, train.event, train.entry))

    def staying(self, since: Floats, until: Floats | float) -> Floats:
        """The probability of no event by `until`, given none by `since`: S(until) / S(since)."""
        before = np.where(since > 0, self.curve(since), 1) if since.any() else np.ones(len(since))
        after = np.broadcast_to(self.curve(until), before.shape)
        return np.divide(after, before, out=np.zeros(len(before)), where=before > 0).clip(0, 1)


@dataclass(frozen=True)
class _ClockBands:
    """The share of training examples that churned, in bands of tenure or recency of equal size."""

    edges: Floats
    churn: Floats

    @classmethod
    def of(cls, clock: Floats, churned: Bools, weight: Floats) -> _ClockBands:
        count = int(np.clip(churned.sum() // _LEAVERS_IN_A_BAND, 2, _MOST_BANDS))
        edges = np.unique(np.quantile(clock, np.arange(1, count) / count, method="lower"))
        bands = np.searchsorted(edges, clock)
        left, every = (np.bincount(bands, w, len(edges) + 1) for w in (weight * churned, weight))
        return cls(edges, left / every.clip(1e-30))

    def churn_at(self, clock: Floats) -> Floats:
        return self.churn[np.searchsorted(self.edges, clock)]


class Baselines:
    """The baselines at each of a model's horizons, fitted on the training split."""

    def __init__(self, train: Observations, manifest: Manifest) -> None:
        from sklearn.linear_model import LogisticRegression

        self._manifest, self.plain = manifest, KaplanMeierBaseline.of(train)
        self._encoder = _fitted_encoder(train, manifest)
        self._longest = float(train.duration.max()) or 1.0
        width = self._encoded(train.take(np.arange(1))).shape[1] + 2
        cohort, most = Cohort.of(train, manifest.table), min(_MOST_EXAMPLES, _MOST_CELLS // width)
        self._weights = np.zeros((width, len(manifest.horizons)), np.float32)
        self._bands = dict.fromkeys(manifest.horizons, _ClockBands(np.zeros(0), np.zeros(1)))
        start = manifest.table.churn.clock_start(train) + np.zeros(len(train))
        for index, horizon in enumerate(manifest.horizons):
            examples = cohort.cases(horizon)
            examples = examples.where(
                np.random.default_rng(0).random(len(examples)) * len(examples) < most
            )
            if 0 < examples.churned.sum() < len(examples):
                inputs = np.hstack(
                    [self._of_tenure(examples), self._encoded(train.take(examples.rows))]
                )
                weight = examples.weight / examples.weight.mean()
                linear = LogisticRegression(max_iter=500, tol=1e-3)
                linear.fit(inputs, examples.churned, weight / _L2)
                self._weights[:, index] = linear.coef_[0]
                clock = start[examples.rows] + examples.tenure
                self._bands[horizon] = _ClockBands.of(clock, examples.churned, weight)

    def of_features(self, observations: Observations) -> Floats:
        """Reduce observations to what `scores` needs, so that their features can be dropped.

        Returns:
            An array of shape (observations, horizons + 1). It holds the features' part of the
            logistic regression's score at each horizon, and last the time that the customer had
            already waited for the event where their curve starts.
        """
        start = self._manifest.table.churn.clock_start(observations)
        return np.column_stack([self._encoded(observations) @ self._weights[2:], start])

    def scores(self, examples: HorizonLabels, baseline_inputs: Floats) -> dict[str, Floats]:
        """Each baseline's risk scores by name, shape (examples,), from `of_features`' result."""
        index = self._manifest.horizons.index(examples.horizon)
        linear = (
            baseline_inputs[examples.rows, index]
            + self._of_tenure(examples) @ self._weights[:2, index]
        )
        churn = self._manifest.table.churn
        staying = self.plain.staying(examples.tenure, examples.tenure + examples.horizon)
        clock = clock_at(examples, baseline_inputs)
        by_band = self._bands[examples.horizon].churn_at(clock)
        alone = churn.clock_baseline(clock, churn.churn_given(staying), by_band)
        return {f"{churn.wording.clock} alone": alone, "linear model": linear}

    def _of_tenure(self, examples: HorizonLabels) -> Floats:
        share = (examples.tenure / self._longest).astype(np.float32)
        return np.column_stack([3 * share, np.log1p(30 * share)])

    def _encoded(self, observations: Observations) -> Floats:
        matrix = feature_matrix(observations, self._manifest)
        return (
            np.asarray(self._encoder.transform(matrix), np.float32) if matrix.shape[1] else matrix
        )


def clock_at(examples: HorizonLabels, baseline_inputs: Floats) -> Floats:
    """The tenure or recency at each example's moment, from `Baselines.of_features`' result."""
    return np.asarray(baseline_inputs[examples.rows, -1] + examples.tenure)


def _fitted_encoder(train: Observations, manifest: Manifest) -> Any:
    """Fit an encoder: numbers to clipped z-scores and missing flags, categories to one-hot."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, RobustScaler

    # The central 95% of a normal variable spans 3.92 deviations, whatever its outliers do.
    numbers = make_pipeline(
        RobustScaler(quantile_range=(2.5, 97.5), unit_variance=True),
        FunctionTransformer(np.clip, kw_args={"min": -3, "max": 3}),
        SimpleImputer(strategy="constant", add_indicator=True, keep_empty_features=True),
    )
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    count, matrix = len(manifest.table.keys("number")), feature_matrix(train, manifest)
    encoder = make_column_transformer(
        (numbers, list(range(count))), (categories, list(range(count, matrix.shape[1])))
    )
    return (
        encoder.fit(matrix[:: 1 + len(matrix) // _ROWS_FOR_THE_ENCODER])
        if matrix.shape[1]
        else None
    )


def feature_matrix(observations: Observations, manifest: Manifest) -> Floats:
    """The numeric features, and then each categorical one as a rank among its commonest values."""
    schema, values = manifest.table, manifest.statistics.categories
    codes = [
        codes_among(observations.batch[key], list(values[key])[:_MOST_VALUES])
        for key in schema.keys("category")
    ]
    return np.column_stack([observations.numbers(schema.keys("number")), *codes]).astype(np.float32)
