"""The `Predictor` interface: anything that turns customers' features into survival curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Feature, Kind
from churncore.survival.curves import Curves

_KINDS: tuple[Kind, Kind] = "number", "category"


@dataclass(frozen=True)
class EncodedFeatures:
    """Features as matrices with a row for each customer, and columns in the manifest's order."""

    numbers: Floats
    """The numeric features. NaN is a missing value, and infinity stands for the average value."""
    codes: Ints
    """The categorical features, as indices into each one's vocabulary.

    An index equal to the vocabulary's size stands for an unseen value, or for the average value.
    """

    def take(self, rows: Ints) -> EncodedFeatures:
        """Return the customers at these indices."""
        return EncodedFeatures(self.numbers[rows], self.codes[rows])

    def average(self, manifest: Manifest) -> EncodedFeatures:
        """Return as many customers, each with the average value of every feature."""
        sizes = [len(manifest.statistics.categories[k]) for k in manifest.table.keys("category")]
        return EncodedFeatures(np.full_like(self.numbers, np.inf), np.full_like(self.codes, sizes))

    def with_values_of(
        self, other: EncodedFeatures, manifest: Manifest, features: Sequence[Feature]
    ) -> EncodedFeatures:
        """Return a copy in which some features have the values that they have in `other`."""
        keys = {feature.key for feature in features}
        numbers, codes = (
            np.array([key in keys for key in manifest.table.keys(kind)], bool) for kind in _KINDS
        )
        return EncodedFeatures(
            np.where(numbers, other.numbers, self.numbers), np.where(codes, other.codes, self.codes)
        )


class Predictor(Protocol):
    """A trained model on any runtime, with all that predictions, evaluation and decisions need."""

    @property
    def manifest(self) -> Manifest:
        """The model's features, grid, horizons and threshold."""

    def with_manifest(self, manifest: Manifest) -> Self:
        """Return the same model with another manifest, to change its horizons or threshold."""

    def encode(self, observations: Observations) -> EncodedFeatures:
        """Convert the observations' features to the matrices that the model takes."""

    def curves(self, features: EncodedFeatures) -> Curves:
        """Predict each customer's curve on the model's grid, with the shares of any causes."""

    def member_log_survival(self, features: EncodedFeatures) -> Floats:
        """Predict log S with each ensemble member, shape (members, intervals, customers)."""


def curves_of(predictor: Predictor, customers: Observations | EncodedFeatures) -> Curves:
    """Predict a survival curve for each customer, encoding their features first if needed."""
    features = predictor.encode(customers) if isinstance(customers, Observations) else customers
    return predictor.curves(features)
