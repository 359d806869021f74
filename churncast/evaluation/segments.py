"""Segments: the categories by which scores, contact lists and forecasts are broken down."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Ints
from churncore.artifacts.manifest import Manifest
from churncore.errors import ChurncastError, suggestion
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Feature

Segments = dict[Feature, list[str]]
"""Some categorical features, each with the values that are told apart."""

_SEGMENTS, _VALUES_IN_A_SEGMENT = 2, 12


def _named(manifest: Manifest, names: Sequence[str]) -> list[Feature]:
    """The features that a config names as segments. Each must be categorical."""
    categories = {f.name: f for f in manifest.table.features if f.kind == "category"}
    if unknown := [name for name in names if name not in categories]:
        name = unknown[0]
        hint = suggestion(name, categories) if categories else "The model has none."
        raise ChurncastError(f"segments: {name!r} is not a category among the features. {hint}")
    return [categories[name] for name in names]


def choose_segments(
    manifest: Manifest, importance: dict[str, float], asked: Sequence[str] | None
) -> Segments:
    """Choose the categorical features to break scores down by.

    Args:
        manifest: The model's manifest.
        importance: Each feature's importance by name. It may be empty.
        asked: The names in the config. If None, the two most important features that have 2 to 12
            values are chosen.

    Returns:
        Each chosen feature with up to 12 of its commonest values.
    """
    values = {
        f: list(manifest.statistics.categories.get(f.key, ())) for f in manifest.table.features
    }
    short = [
        feature
        for feature, categories in values.items()
        if 1 < len(categories) <= _VALUES_IN_A_SEGMENT
    ]
    short.sort(key=lambda feature: -importance.get(feature.name, 0))
    chosen = short[:_SEGMENTS] if asked is None else _named(manifest, asked)
    return {feature: values[feature][:_VALUES_IN_A_SEGMENT] for feature in chosen}


def segment_codes(customers: Observations, segments: Segments) -> Ints:
    """Return the customers' indices into each segment's values, or one past them for any other."""
    codes = [
        codes_among(customers.batch[feature.key], values) for feature, values in segments.items()
    ]
    return np.array(codes, np.int8).reshape(len(segments), len(customers))


def codes_among(column: pa.DictionaryArray, values: Sequence[str]) -> np.ndarray:
    """Each cell's index in `values`, ignoring case, or `len(values)` if it is not among them."""
    wanted = pc.utf8_lower(pa.array(values, pa.string()))
    places = pc.index_in(pc.utf8_lower(column.dictionary), wanted).fill_null(len(values))
    return np.asarray(places.to_numpy()[column.indices.to_numpy()])


def labels_of(values: Sequence[str]) -> list[str]:
    """Return the label of each code that `codes_among` gives for these values."""
    return [*(value or "(missing)" for value in values), "(other)"]
