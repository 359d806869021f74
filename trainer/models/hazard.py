"""The hazard model: an ensemble of networks, packed into the same matrix products."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from churncore.artifacts.feature_statistics import FittedFeatures
from churncore.survival.recalibration import Recalibration
from trainer.layers.category_embedding import CategoryEmbedding
from trainer.layers.category_encoding import MOST_ONE_HOT_VALUES, CategoryEncoding
from trainer.layers.cause_head import CauseHead
from trainer.layers.ensemble_dense import EnsembleDense
from trainer.layers.feature_coding import FeatureCoding
from trainer.layers.hazard_head import HazardHead
from trainer.layers.layout import batch_first, batch_last
from trainer.layers.number_encoding import NumberEncoding
from trainer.layers.periodic_relu import PeriodicReLU
from trainer.layers.renewal_effect import RenewalEffect
from trainer.models.curves import log_survival, recalibrated

# A value with few rows must be pulled towards the average, like a random effect.
_EMBEDDING_L2 = 10
_BASELINE_L2 = 0.3
# The spread of a first-layer unit's input at the start. A periodic unit's is in radians.
_RELU_SPREAD, _PERIODIC_SPREAD = 0.5, 2.0
ARCHITECTURE = ("kind", "members", "hidden", "waves", "ramps", "linear_path")
"""The settings that fix a model's layers, and so cannot change in a warm start."""


@keras.saving.register_keras_serializable("churncast")
class HazardModel(keras.Model):
    """Raw features to each member's logit of the hazard in each interval.

    It takes a dictionary with a tensor of shape (batch,) for each feature's key, and gives float32
    of shape (batch, members, intervals). `survival` gives the curve that churncast predicts.
    Compile it with `HazardLoss` to train it with Keras's `fit`.

    Args:
        features: A `FittedFeatures` as JSON, since Keras gives some keys of a dictionary a meaning.
        hazards: Everyone's hazard in each interval at the start of training.
        kind: `flexible`, or `proportional` for one score that multiplies every interval's rate.
        members: How many networks are averaged.
        hidden: The widths of the hidden layers. With none, the model is additive.
        waves: The share of the first layer's units that are periodic.
        ramps: The pieces in the piecewise-linear encoding of each number.
        linear_path: Whether a linear path runs around the hidden layers.
        seed: Fixes the first weights.
        recalibration: The fields of a `Recalibration` that `survival` applies, if any.
        renewals: The length of the cycle of each feature that counts down to a renewal, by key.
        edges: The upper edges of the intervals, which renewals need.
        shares: With causes: each one's share of each interval's departures at the start.
        **kwargs: Those of any Keras model, such as `name`.
    """

    def __init__(
        self,
        features: str,
        hazards: Sequence[float],
        kind: str = "flexible",
        members: int = 1,
        hidden: Sequence[int] = (64, 64),
        waves: float = 0,
        ramps: int = 4,
        linear_path: bool = True,
        seed: int = 0,
        recalibration: Mapping[str, Any] | None = None,
        renewals: Mapping[str, float] | None = None,
        edges: Sequence[float] = (),
        shares: Sequence[Sequence[float]] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features = fitted = FittedFeatures.model_validate_json(features)
        self.kind, self.members, self.hidden = kind, members, tuple(hidden)
        self.waves, self.ramps, self.linear_path, self.seed = waves, ramps, linear_path, seed
        self.recalibration = Recalibration(**recalibration) if recalibration else None
        seeds = iter(
            np.random.SeedSequence(seed).generate_state(len(fitted.features) + 32).tolist()
        )

        self.coding = FeatureCoding.of(fitted, name="coding")
        self.numbers, self.categories = encodings_of(fitted, ramps)
        self.head = HazardHead(hazards, kind == "proportional", name="head")
        self.intervals = len(hazards)
        self.cause_head = CauseHead(shares, name="causes") if shares else None
        self._renewals, self._edges = tuple((renewals or {}).items()), tuple(edges)
        self.renewal_effect = None
        if renewals and kind == "flexible":
            self.renewal_effect = RenewalEffect(edges, list(renewals.values()), name="renewals")

        # The first layer also holds the linear path, so that both are one product.
        self._first = hidden[0] if hidden else 0
        self._linear = self.head.terms + len(shares) if linear_path or not hidden else 0
        periodic = round(self._first * waves)
        spreads = np.repeat(
            [_PERIODIC_SPREAD, _RELU_SPREAD, 0], [periodic, self._first - periodic, self._linear]
        )
        deviations = spreads / np.sqrt(max(self.numbers.variance + self.categories.variance, 1))
        self.dense = [EnsembleDense(len(spreads), members, deviations, next(seeds), name="dense_1")]
        self.dense += [
            EnsembleDense(units, members, seed=next(seeds), name=f"dense_{number}")
            for number, units in enumerate(hidden[1:], 2)
        ]
        self.activations = [
            PeriodicReLU(periodic if number == 1 else 0, next(seeds), name=f"activation_{number}")
            for number in range(1, len(hidden) + 1)
        ]
        sizes = {key: len(fitted.statistics.categories[key]) for key in fitted.keys("category")}
        many = [key for key, size in sizes.items() if size > MOST_ONE_HOT_VALUES]
        self._embedded = tuple(list(sizes).index(key) for key in many)
        self.embeddings = [
            CategoryEmbedding(
                sizes[key], len(spreads), members, next(seeds), name=f"embedding_{key}"
            )
            for key in many
        ]
        self._build_layers()

    def _build_layers(self) -> None:
        """Make the weights now, since every shape follows from the settings."""
        widths = [self.numbers.width + self.categories.width, *self.hidden]
        for dense, inputs in zip(self.dense, widths, strict=False):
            dense.build((None, inputs))
        for activation, units in zip(self.activations, self.hidden, strict=True):
            activation.build((None, self.members, units))
        for embedding in self.embeddings:
            embedding.build((None,))
        heads: list[Any] = [self.head, self.renewal_effect, self.cause_head]
        for head in filter(None, heads):
            head.build((None, self.members, self.hidden[-1] if self.hidden else 0))
        self.numbers.built = self.categories.built = self.built = True

    def call(self, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return self.logits(*self.coding.call(features))

    def logits(self, numbers: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        """As calling the model, from the matrices that `FeatureCoding` gives."""
        return self.all_logits(numbers, codes)[0]

    def all_logits(
        self,
        numbers: tf.Tensor,
        codes: tf.Tensor,
        masks: Sequence[tf.Tensor] = (),
        leaving: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Compute the logits of the hazard, and those of the causes' shares.

        Args:
            numbers: Float32, shape (batch, numbers).
            codes: Int32, shape (batch, categories).
            masks: For dropout: what each hidden layer is multiplied by, (members, units, batch).
            leaving: To get the causes' logits for one interval alone: `CauseHead`'s `only`.

        Returns:
            The hazard's, shape (batch, members, intervals), and the causes', shape (batch, members,
            causes, intervals), or None if the model has none.
        """
        first = batch_last(
            self.dense[0].call(encoded(self.numbers, self.categories, numbers, codes))
        )
        for index, embedding in zip(self._embedded, self.embeddings, strict=True):
            first += batch_last(embedding.call(codes[:, index]))
        hidden = batch_first(first[:, : self._first])
        for number, activation in enumerate(self.activations):
            hidden = activation.call(self.dense[number].call(hidden) if number else hidden)
            if masks:
                hidden = batch_first(batch_last(hidden) * masks[number])
        of_hazard = of_causes = None
        if self._linear:
            end = self._first + self.head.terms
            of_hazard, of_causes = (
                batch_first(first[:, self._first : end]),
                batch_first(first[:, end:]),
            )
        logits = self.head.call(hidden, of_hazard)
        if self.renewal_effect:
            places = [self.coding.number_keys.index(key) for key, _ in self._renewals]
            effect = self.renewal_effect.call(hidden, tf.gather(numbers, places, axis=1))
            logits = batch_first(batch_last(logits) + batch_last(effect))
        return logits, self.cause_head.call(hidden, of_causes, leaving) if self.cause_head else None

    def survival(self, features: Mapping[str, Any]) -> tf.Tensor:
        """The members' mean survival at the upper edge of each interval, (batch, intervals)."""
        logs = recalibrated(log_survival(self(features)), self.recalibration)
        return tf.exp(batch_first(logs))

    def penalties(self, l2: float) -> dict[int, float]:
        """The weight of half the squares of each penalised variable, by the variable's `id`."""
        kernels = [layer.kernel for layer in self.dense] + [
            layer.kernel for layer in self.embeddings
        ]
        kernels += [self.head.smooth_kernel, self.head.free_kernel]
        kernels += [head.kernel for head in (self.renewal_effect, self.cause_head) if head]
        tables = [embedding.table for embedding in self.embeddings]
        return (
            dict.fromkeys(map(id, kernels), l2)
            | dict.fromkeys(map(id, tables), l2 + _EMBEDDING_L2)
            | {id(head.baseline): _BASELINE_L2 for head in (self.head, self.cause_head) if head}
        )

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in (*ARCHITECTURE, "seed")},
            "features": self.features.model_dump_json(),
            "hazards": self.head.get_config()["hazards"],
            "renewals": dict(self._renewals),
            "edges": list(self._edges),
            "shares": self.cause_head.get_config()["shares"] if self.cause_head else [],
            "recalibration": self.recalibration and self.recalibration.model_dump(),
        }


def encodings_of(features: FittedFeatures, ramps: int) -> tuple[NumberEncoding, CategoryEncoding]:
    """The layers that encode a model's numbers and its categories."""
    numbers, categories = features.statistics.numbers, features.statistics.categories
    spreads = [numbers[key].model_dump() for key in features.keys("number")]
    counts = [list(categories[key].values()) for key in features.keys("category")]
    return NumberEncoding(spreads, ramps, name="numbers"), CategoryEncoding(
        counts, name="categories"
    )


def encoded(
    of_numbers: NumberEncoding,
    of_categories: CategoryEncoding,
    numbers: tf.Tensor,
    codes: tf.Tensor,
) -> tf.Tensor:
    """Both encodings side by side, shape (batch, their widths)."""
    blocks = of_numbers.call(numbers), of_categories.call(codes)
    return batch_first(tf.concat([batch_last(block) for block in blocks], axis=0))
