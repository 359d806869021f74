"""Which topics raise each customer's risk, against the average customer or against their past."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import from_now
from churncore.outcomes.schema import Feature
from churncore.survival.incidence import churn_by_cause
from churncore.survival.predictor import EncodedFeatures, Predictor, curves_of
from serving.reasons.topics import Topic, topics_of

_REASONS = 3
# An effect must show in its sentence, and must change the hazard by this share.
_LEAST_POINTS, _LEAST_SHARE = 0.1, 0.1
# A log hazard ratio has a standard error of about 1 / sqrt(the events among such customers). The
# largest of many effects is chosen, so it must be several standard errors.
_STANDARD_ERRORS, _RAREST = 5.0, 0.01

_Risk = Callable[[Sequence[Feature], Ints], Floats]


def reasons(
    predictor: Predictor,
    customers: Observations,
    rows: Bools,
    actionable: Sequence[str] | None = None,
) -> dict[str, pa.Array]:
    """Describe the three topics that raise each customer's risk most at the longest horizon.

    A topic's effect is how far the risk falls when its features take their average values.

    Args:
        predictor: The model.
        customers: The active customers of a batch.
        rows: A mask over the whole batch, which is true at those customers.
        actionable: The only topics that may be named. Default: all.

    Returns:
        `reason_1` to `reason_3`, with text such as `plan = monthly (+9 points)`. Each column is as
        long as `rows`, and is null where `rows` is false or no further effect is beyond noise.
        With causes, each `reason_for_<cause>` has the topic that raises that cause's risk most.
    """
    manifest, inputs = predictor.manifest, predictor.encode(customers)
    topics = topics_of(manifest.table, actionable)
    average = inputs.average(manifest)
    effects = _Effects(predictor, customers, inputs, average, topics, np.ones(len(customers)))
    found = {f"reason_{rank}": words for rank, words in enumerate(effects.ranked(_REASONS), 1)}
    for number, cause in enumerate(manifest.table.causes, 1):
        found[f"reason_for_{cause}"] = effects.ranked(1, number)[0]
    places = pa.array(np.cumsum(rows) - 1, mask=~rows)
    return {name: words.take(places) for name, words in found.items()}


def reason_for_change(
    predictor: Predictor, customers: Observations, earlier: Observations, moves: Floats
) -> pa.Array:
    """Describe the topic that has done most to move each customer's risk since an earlier date.

    Args:
        predictor: Today's model.
        customers: Some customers today.
        earlier: The same customers with the features that they had then.
        moves: Each one's change in risk, of which only the sign counts. NaN gives no reason.
    """
    inputs, before = predictor.encode(customers), predictor.encode(earlier)
    topics, signs = topics_of(predictor.manifest.table), np.sign(np.nan_to_num(moves))
    return _Effects(predictor, customers, inputs, before, topics, signs).ranked(1)[0]


@dataclass
class _Effects:
    """How far each topic moves each risk, in the direction of `signs`, against `reference`."""

    predictor: Predictor
    customers: Observations
    inputs: EncodedFeatures
    reference: EncodedFeatures
    topics: list[Topic]
    signs: Floats

    def __post_init__(self) -> None:
        everyone = np.arange(len(self.customers))
        self._actual = self._risks([], everyone)
        self._without = [self._risks(topic.features, everyone) for topic in self.topics]

    def _risks(self, replaced: Sequence[Feature], rows: Ints) -> Floats:
        """The whole risk and then each cause's, shape (1 + causes, rows)."""
        manifest, customers = self.predictor.manifest, self.customers
        changed = self.inputs.take(rows).with_values_of(
            self.reference.take(rows), manifest, replaced
        )
        curves, horizon = curves_of(self.predictor, changed), manifest.horizons[-1]
        ahead = from_now(curves, customers.outcomes().take(rows), manifest)
        by_cause = churn_by_cause(ahead, [horizon])[0] if curves.causes else []
        return np.array([manifest.table.churn.churn_within(ahead, horizon), *by_cause], np.float32)

    def ranked(self, count: int, which: int = 0) -> list[pa.Array]:
        """Describe the `count` largest effects on the whole risk, or on a cause, counted from 1."""
        manifest, customers, signs = self.predictor.manifest, self.customers, self.signs
        actual, effects = self._actual[which], np.zeros((len(self.topics) + count, len(customers)))
        known_events = manifest.cause_events[which - 1] if which else manifest.events
        for index, topic in enumerate(self.topics):
            without = self._without[index][which]
            events = (known_events or np.inf) * _share_alike(topic, self.inputs, manifest)
            noise = np.maximum(_STANDARD_ERRORS / np.sqrt(events), _LEAST_SHARE)
            is_clear = signs * (_log_hazard(actual) - _log_hazard(without)) > noise
            effects[index] = np.where(is_clear, 100 * signs * (actual - without), 0)

        def risk(replaced: Sequence[Feature], rows: Ints) -> Floats:
            return np.asarray(self._risks(replaced, rows)[which])

        columns = []
        for chosen in np.argsort(-effects, axis=0, kind="stable")[:count]:
            sizes = effects[chosen, np.arange(len(customers))]
            # Each row points into `words`, whose first entry is the null for "no reason".
            words, places = [pa.array([None], pa.string())], np.zeros(len(customers), np.int64)
            for index in np.unique(chosen[sizes >= _LEAST_POINTS]):
                rows = np.flatnonzero((chosen == index) & (sizes >= _LEAST_POINTS))
                for own, text in _described(self.topics[index], customers, rows, risk, signs):
                    places[own] = sum(map(len, words)) + np.arange(len(own))
                    words.append(text)
            text = pa.concat_arrays(words).take(places)
            columns.append(pc.binary_join_element_wise(text, _in_points(signs * sizes), " "))
        return columns


def _described(
    topic: Topic, customers: Observations, rows: Ints, risk: _Risk, signs: Floats
) -> list[tuple[Ints, pa.Array]]:
    """Group some rows by the aspect of a topic that matters most, and write its sentences."""
    best = np.zeros(len(rows), int)
    if len(topic.aspects) > 1:
        best = np.argmin([signs[rows] * risk(one.features, rows) for one in topic.aspects], axis=0)
    groups = {index: rows[best == index] for index in np.unique(best)}
    return [(own, topic.aspects[i].describe(customers.take(own))) for i, own in groups.items()]


def _share_alike(topic: Topic, inputs: EncodedFeatures, manifest: Manifest) -> Floats | float:
    """The share of the training rows with each customer's value of a column, or a more extreme one.

    A topic of several features has no one value, and is taken to split the customers in half.
    """
    if len(topic.features) > 1:
        return 0.5
    (feature,), statistics = topic.features, manifest.statistics
    column = manifest.table.keys(feature.kind).index(feature.key)
    if feature.kind == "category":
        counts = np.array([*statistics.categories[feature.key].values(), 0]).clip(1)
        return np.asarray(counts[inputs.codes[:, column]] / counts.sum())
    number, values = statistics.numbers[feature.key], inputs.numbers[:, column]
    quantiles = np.array(number.quantiles, np.float32)
    tails = (
        np.searchsorted(quantiles, values, "right"),
        len(quantiles) - np.searchsorted(quantiles, values),
    )
    tail = np.minimum(*tails) / len(quantiles) * (1 - number.missing)
    return np.asarray(np.where(np.isnan(values), number.missing, tail).clip(_RAREST))


def _log_hazard(risk: Floats) -> Floats:
    return np.asarray(np.log(-np.log1p(-np.clip(risk.astype(float), 1e-12, 1 - 1e-12))))


def _in_points(points: Floats) -> pa.Array:
    rounded = np.where(np.abs(points) < 2, points.round(1), points.round())
    sizes, places = np.unique(rounded, return_inverse=True)
    words = [f"({size:+g} point{'' if abs(size) == 1 else 's'})" for size in sizes]
    return pa.array(words, pa.string()).take(places)
