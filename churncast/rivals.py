"""What the model must beat to be worth having: one column alone, and a linear model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.cases import Cases, Cohort
from churncore.arrays import Floats
from churncore.kaplan_meier import StepCurve, kaplan_meier
from churncore.manifest import Manifest
from churncore.observations import Observations
from churncore.transactions.snapshots import RECENCY

_MOST_VALUES, _MOST_CASES, _MOST_CELLS = 32, 50_000, 5_000_000


@dataclass(frozen=True)
class Plain:
    """Kaplan-Meier's curve from the training split, the same for everyone."""

    curve: StepCurve

    @classmethod
    def of(cls, train: Observations) -> "Plain":
        """From the training split."""
        return cls(kaplan_meier(train.duration, train.event, train.entry))

    def staying(self, since: Floats, until: Floats | float) -> Floats:
        """The chance of no event up to one time, for those who had none up to an earlier one."""
        before = np.where(since > 0, self.curve(since), 1) if since.any() else np.ones(len(since))
        after = np.broadcast_to(self.curve(until), before.shape)
        return np.divide(after, before, out=np.zeros(len(before)), where=before > 0).clip(0, 1)


class Rivals:
    """The simple rivals at each of a model's horizons, fitted on the training split."""

    def __init__(self, train: Observations, manifest: Manifest) -> None:
        from sklearn.linear_model import LogisticRegression

        self._manifest, self.plain = manifest, Plain.of(train)
        self._longest = float(train.duration.max()) or 1.0
        width = self._encoded(train.take(np.arange(1))).shape[1] + 2
        cohort, most = Cohort.of(train, manifest.table), min(_MOST_CASES, _MOST_CELLS // width)
        self._weights = np.zeros((width, len(manifest.horizons)), np.float32)
        for index, horizon in enumerate(manifest.horizons):
            cases = cohort.cases(horizon)
            cases = cases.where(np.random.default_rng(0).random(len(cases)) * len(cases) < most)
            if 0 < cases.churned.sum() < len(cases):
                inputs = np.hstack([self._of_tenure(cases), self._encoded(train.take(cases.rows))])
                linear = LogisticRegression(C=0.3, max_iter=500, tol=1e-3)
                linear.fit(inputs, cases.churned, cases.weight / cases.weight.mean())
                self._weights[:, index] = linear.coef_[0]

    def of_features(self, some: Observations) -> Floats:
        """All that the rivals need of these features, with a row for each observation."""
        recency = (
            some.column(RECENCY) if self._manifest.table.log else np.zeros(len(some), np.float32)
        )
        return np.column_stack([self._encoded(some) @ self._weights[2:], recency])

    def scores(self, cases: Cases, of_features: Floats) -> dict[str, Floats]:
        """Each rival's score for the cases."""
        index = self._manifest.horizons.index(cases.horizon)
        linear = of_features[cases.rows, index] + self._of_tenure(cases) @ self._weights[:2, index]
        if self._manifest.table.log:
            return {"recency alone": of_features[cases.rows, -1], "linear model": linear}
        by_tenure = 1 - self.plain.staying(cases.tenure, cases.tenure + cases.horizon)
        return {"tenure alone": by_tenure, "linear model": linear}

    def _of_tenure(self, cases: Cases) -> Floats:
        share = (cases.tenure / self._longest).astype(np.float32)
        return np.column_stack([3 * share, np.log1p(30 * share)])

    def _encoded(self, some: Observations) -> Floats:
        """Numbers as clipped z-scores with a flag for the missing, and categories one-hot."""
        statistics, schema = self._manifest.statistics, self._manifest.table
        keys = schema.keys("number")
        known = [statistics.numbers[key] for key in keys]
        mean, deviation = (
            np.array([(n.mean, n.deviation or 1) for n in known], np.float32).reshape(-1, 2).T
        )
        numbers = np.clip((some.numbers(keys) - mean) / deviation, -3, 3)
        missing = np.isnan(numbers)
        blocks = [np.where(missing, 0, numbers), missing[:, [n.missing > 0 for n in known]]]
        for key in schema.keys("category"):
            values = list(statistics.categories[key])[:_MOST_VALUES]
            blocks.append(codes_among(some.batch[key], values)[:, None] == np.arange(len(values)))
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def codes_among(column: pa.DictionaryArray, values: Sequence[str]) -> np.ndarray:
    """Each cell's place among some values, whatever its case, or one past them."""
    wanted = pc.utf8_lower(pa.array(values, pa.string()))
    places = pc.index_in(pc.utf8_lower(column.dictionary), wanted).fill_null(len(values))
    return np.asarray(places.to_numpy()[column.indices.to_numpy()])
