"""The baselines that a model must beat: tenure or recency alone, and a logistic regression."""

from dataclasses import dataclass

import numpy as np

from churncast.evaluation.horizon_labels import Cohort, HorizonLabels
from churncast.evaluation.linear_model import LinearEncoding, logistic_coefficients
from churncast.evaluation.segments import codes_among
from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.survival.kaplan_meier import StepCurve, kaplan_meier

_MOST_VALUES, _MOST_EXAMPLES, _MOST_CELLS = 32, 50_000, 5_000_000
_ROWS_FOR_THE_ENCODER = 20_000
_L2 = 1 / 0.3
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
        self._manifest, self.plain = manifest, KaplanMeierBaseline.of(train)
        sample = train.take(np.arange(0, len(train), 1 + len(train) // _ROWS_FOR_THE_ENCODER))
        self._encoding = LinearEncoding.of(*_numbers_and_codes(sample, manifest))
        self._longest = float(train.duration.max()) or 1.0
        width = self._encoding.width + 2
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
                self._weights[:, index] = logistic_coefficients(
                    inputs, examples.churned, weight, _L2
                )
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
        return self._encoding.encoded(*_numbers_and_codes(observations, self._manifest))


def clock_at(examples: HorizonLabels, baseline_inputs: Floats) -> Floats:
    """The tenure or recency at each example's moment, from `Baselines.of_features`' result."""
    return np.asarray(baseline_inputs[examples.rows, -1] + examples.tenure)


def feature_matrix(observations: Observations, manifest: Manifest) -> Floats:
    """The numeric features, and then each categorical one as a rank among its commonest values."""
    return np.hstack(_numbers_and_codes(observations, manifest), dtype=np.float32)


def _numbers_and_codes(observations: Observations, manifest: Manifest) -> tuple[Floats, Ints]:
    schema, values = manifest.table, manifest.statistics.categories
    codes = [
        codes_among(observations.batch[key], list(values[key])[:_MOST_VALUES])
        for key in schema.keys("category")
    ]
    by_category = np.array(codes, np.int8).reshape(len(codes), len(observations))
    return observations.numbers(schema.keys("number")), by_category.T
