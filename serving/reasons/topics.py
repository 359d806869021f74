"""Grouping a model's features into the topics that a reason can name.

A table of events gives dozens of features that move together. Each by itself would seem to matter
little, so a whole table is one topic, and its most telling aspect supplies the words.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from churncore.errors import ChurncastError, suggestion
from churncore.events import feature_names as names
from churncore.events.tenure_features import ON_THE_ROW, TENURE_FEATURE, renewal_cycles
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import EventColumns, Feature, Schema, SnapshotPlan
from serving.reasons.sentences import Sentences

_Words = Callable[..., str]


@dataclass(frozen=True)
class Aspect:
    """Features that one sentence describes."""

    features: list[Feature]
    describe: Callable[[Observations], pa.Array]


@dataclass(frozen=True)
class Topic:
    """A column, a table of events, `tenure` or `renewal`."""

    name: str
    aspects: list[Aspect]

    @property
    def features(self) -> list[Feature]:
        """The features of all its aspects."""
        return [feature for aspect in self.aspects for feature in aspect.features]


def topics_of(schema: Schema, actionable: Sequence[str] | None = None) -> list[Topic]:
    """List a model's topics, or only those that `decision.actionable` names.

    Raises:
        ChurncastError: The model knows nothing by one of those names.
    """
    plan = schema.history.snapshots
    built = _built_topics(schema, plan) if plan else []
    derived = {feature.name for topic in built for feature in topic.features}
    topics = [
        Topic(feature.name, [Aspect([feature], partial(_column_in_words, feature))])
        for feature in schema.features
        if feature.name not in derived
    ]
    topics += built
    known = [topic.name for topic in topics]
    if unknown := [name for name in actionable or () if name not in known]:
        raise ChurncastError(
            f"decision.actionable: the model uses no column or table of events {unknown[0]!r}. "
            f"{suggestion(unknown[0], known)}"
        )
    return [t for t in topics if t.aspects and (actionable is None or t.name in actionable)]


def _column_in_words(feature: Feature, customers: Observations) -> pa.Array:
    """Format a column's values as `name = value`, or `name is missing`."""
    values = customers.batch[feature.key]
    text = values.cast(pa.string())
    missing = pc.is_nan(values) if feature.kind == "number" else pc.equal(text, "")
    named = pc.utf8_replace_slice(text, 0, 0, f"{feature.name} = ")
    return pc.if_else(missing, f"{feature.name} is missing", named)


def _built_topics(schema: Schema, plan: SnapshotPlan) -> list[Topic]:
    by_name = {feature.name: feature for feature in schema.features}
    say = Sentences(schema.columns.unit or "units of time")

    def aspects(described: Iterator[tuple[list[str], _Words, list[str]]]) -> list[Aspect]:
        found = []
        for members, words, quoted in described:
            if features := [by_name[name] for name in members if name in by_name]:
                shown = [by_name.get(name) for name in quoted]
                found.append(Aspect(features, partial(_in_words, words, shown)))
        return found

    renewals = [f.name for f in schema.features if f.key in renewal_cycles(schema)]
    tenures = (TENURE_FEATURE, say.tenure), (ON_THE_ROW, say.since_a_change)
    return [
        Topic("tenure", aspects(([name], words, [name]) for name, words in tenures)),
        Topic("renewal", aspects(([name], say.renewal, [name]) for name in renewals)),
        *(Topic(own.name, aspects(_of_events(own, plan.windows, say))) for own in plan.tables),
    ]


def _of_events(
    own: EventColumns, windows: list[float], say: Sentences
) -> Iterator[tuple[list[str], _Words, list[str]]]:
    """Yield each aspect of a table: its features, its sentence, and the features that it quotes."""
    _, _, usual, longer, _, longest = windows
    series, measured = {own.name: usual}, [] if own.measured_by else [own.name]
    for column, values in own.categories.items():
        typed = [names.series_name(own.name, column, value) for value in values]
        series |= dict.fromkeys(typed, longer)
        measured += typed if column == own.measured_by else []
    for name, window in series.items():
        since = names.SINCE_THE_LAST.format(name)
        counts = [form.format(name, w) for form in (names.RATE, names.CHANGE) for w in windows]
        quoted = [names.RATE.format(name, window), names.RATE.format(name, longest), since]
        yield [*counts, since], partial(say.activity, name, window, longest), quoted
    for name in (names.column_name(s, number) for s in measured for number in own.numbers):
        total = names.SUM.format(name, longer)
        quoted = [names.LATEST.format(name), names.MEAN.format(name, longest)]
        others = [names.MEAN.format(name, longer), names.LATEST_LESS_MEAN.format(name)]
        yield [*quoted, *others], partial(say.level, name), quoted
        yield [total], partial(say.total, name, longer), [total]
    for column in own.dates:
        name = names.column_name(own.name, column)
        quoted = [
            form.format(name)
            for form in (names.AWAITED_FOR, names.NUMBER_AWAITED, names.MEAN_DELAY)
        ]
        words = partial(say.waiting, own.name, column)
        yield [*quoted, names.IS_AWAITED.format(name)], words, quoted


def _in_words(words: _Words, shown: list[Feature | None], customers: Observations) -> pa.Array:
    """Write a sentence for each customer. A feature that the model lacks counts as unknown."""
    unknown = [float("nan")] * len(customers)
    columns = [customers.column(f.key).tolist() if f else unknown for f in shown]
    return pa.array(map(words, *columns, strict=True), pa.string())
