"""Uplift networks, which rank customers by an offer's effect on them per unit of its cost.

Two-model: one network learns the outcome with the offer and one without, and their difference is
the effect. Direct ranking (Du, Lee and Ghaffarizadeh, 2019): one network weighs the customers so
that the weighted effect on the outcome, over the weighted effect on the cost, is as high as can be.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.feature_statistics import FittedFeatures
from churncore.artifacts.records import feature_fields
from churncore.console import progress
from churncore.outcomes.observations import Observations
from trainer.data.dataset import as_tensors
from trainer.layers.feature_coding import FeatureCoding
from trainer.layers.layout import batch_last
from trainer.models.hazard import encoded, encodings_of
from trainer.tracing import traced

_FOLDS, _HIDDEN, _RAMPS = 4, 16, 3
_STEPS, _STEPS_AT_ONCE, _BATCH, _LEARNING_RATE = 600, 100, 2048, 0.02
# An effect is far noisier than an outcome. A hidden unit survives the penalty only if what it finds
# stands this many standard errors clear of the noise, so several levels are tried.
_PENALTIES = np.array([1.0, 2.5, 6.0], np.float32)
_LEAST_COST = 0.05  # of the mean

Loss = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


@dataclass(frozen=True)
class UpliftData:
    """The training rows of a treated arm and a control arm. Each array has the shape (rows,)."""

    treated: Bools
    outcome: Floats
    cost: Floats
    customers: Ints
    """Each row's customer as an integer from 0, which keeps a customer's rows in one fold."""


@dataclass(frozen=True)
class Ranker:
    """A trained uplift model, whose `network.from_features` returns `score` and `cost`."""

    network: tf.Module
    places: Floats
    """Each training row's out-of-fold rank, from 0 to 1."""


class SmallNetworks(keras.Model):
    """An ensemble of one-hidden-layer networks, with a member for each L2 penalty and fold.

    Args:
        width: The number of encoded inputs.
        spread: The square root of the inputs' total variance, which scales the first weights.
        seed: Fixes the first weights.
    """

    def __init__(self, width: int, spread: float, seed: int) -> None:
        super().__init__()
        self.members, random = len(_PENALTIES) * _FOLDS, np.random.default_rng(seed)

        def weight(rows: int, columns: int, deviation: float) -> keras.Variable:
            values = random.normal(0, deviation, (self.members, rows, columns)).astype(np.float32)
            return self.add_weight(shape=values.shape, initializer=lambda shape, dtype: values)

        self.first, self.bias = weight(_HIDDEN, width, 0.5 / spread), weight(_HIDDEN, 1, 0.2)
        self.last, self.level = weight(_HIDDEN, 1, 0.05), weight(1, 1, 0)
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """Map encoded inputs (width, rows) to each member's output (members, rows)."""
        tall = tf.reshape(self.first.value, [self.members * _HIDDEN, -1]) @ inputs
        hidden = tf.nn.relu(tf.reshape(tall, [self.members, _HIDDEN, -1]) + self.bias.value)
        return tf.reduce_sum(self.last.value * hidden, axis=1) + self.level.value[:, 0]


@dataclass(frozen=True)
class _Fitted:
    """A trained ensemble, of which only the members with the best penalty are used."""

    networks: SmallNetworks
    first: int
    """The index of the first of those members. There is one for each fold."""
    unseen: Floats
    """Each training row's out-of-fold output, from the member that was not trained on it."""

    def mean(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self.networks.call(inputs)[self.first : self.first + _FOLDS], axis=0)


class _Trainer:
    """Fits cross-validated `SmallNetworks` on features encoded by the churn model's layers."""

    def __init__(
        self, rows: Observations, customers: Ints, features: FittedFeatures, seed: int
    ) -> None:
        self.coding, self._seed = FeatureCoding.of(features), seed
        self._numbers, self._categories = encodings_of(features, _RAMPS)
        self._coded = self.coding.call(as_tensors(rows, feature_fields(features)))
        # A stream of its own, since a made-up table's columns may come from NumPy with this seed.
        random = np.random.default_rng([seed, _FOLDS])
        fold_of_customer = random.integers(_FOLDS, size=int(customers.max()) + 1)
        self._lots = random.random(len(customers))
        self.folds = fold_of_customer[customers]

    def encoded(self, numbers: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        return batch_last(encoded(self._numbers, self._categories, numbers, codes))

    def fit(
        self, title: str, loss: Loss, targets: Floats, used: Bools, merit: Callable[[Floats], float]
    ) -> _Fitted:
        """Train a member for each penalty and fold, and choose the best penalty.

        Args:
            title: The label of the progress bar.
            loss: Maps the outputs (members, batch), the targets (targets, batch) and a mask of each
                member's training rows (members, batch) to each member's loss.
            targets: Shape (rows, targets).
            used: A mask of the rows to train on.
            merit: Scores one penalty's out-of-fold outputs. The highest wins.
        """
        layers = self._numbers, self._categories
        spread = np.sqrt(max(sum(layer.variance for layer in layers), 1))
        networks = SmallNetworks(sum(layer.width for layer in layers), spread, self._seed)
        decay = keras.optimizers.schedules.CosineDecay(_LEARNING_RATE, _STEPS)
        optimizer = keras.optimizers.Adam(decay)
        optimizer.build(networks.weights)
        penalties = np.repeat(_PENALTIES, _FOLDS) / np.float32(np.sqrt(used.sum()))
        own_fold = np.tile(np.arange(_FOLDS, dtype=np.int32), len(_PENALTIES))[:, None]

        def steps(batches: tf.Tensor, *data: tf.Tensor) -> None:
            def step(index: tf.Tensor) -> tuple[tf.Tensor]:
                numbers, codes, folds, wanted = (
                    tf.gather(tensor, batches[index]) for tensor in data
                )
                with tf.GradientTape() as tape:
                    outputs = networks.call(self.encoded(numbers, codes))
                    squares = sum(
                        tf.reduce_sum(w.value**2, axis=[1, 2])
                        for w in (networks.first, networks.last)
                    )
                    total = tf.reduce_sum(
                        loss(outputs, tf.transpose(wanted), folds != own_fold)
                        + penalties * squares / 2
                    )
                optimizer.apply(
                    tape.gradient(total, [w.value for w in networks.weights]), networks.weights
                )
                return (index + 1,)

            tf.while_loop(lambda index: index < _STEPS_AT_ONCE, step, (0,))

        compiled, random = traced(steps, compiled=True), np.random.default_rng(self._seed)
        data = *self._coded, tf.constant(self.folds, tf.int32), tf.constant(targets, tf.float32)
        with progress(title, _STEPS, "steps") as advance:
            for _ in range(_STEPS // _STEPS_AT_ONCE):
                compiled(random.choice(np.flatnonzero(used), (_STEPS_AT_ONCE, _BATCH)), *data)
                advance(_STEPS_AT_ONCE, "")
        unseen = self._unseen(networks)
        best = int(np.argmax([merit(outputs) for outputs in unseen]))
        return _Fitted(networks, best * _FOLDS, unseen[best])

    def regress(self, title: str, values: Floats, used: Bools) -> _Fitted:
        """Fit `values` by least squares on the rows in the mask `used`."""

        def loss(outputs: tf.Tensor, wanted: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
            return (
                tf.reduce_mean(tf.where(inside, (outputs - wanted) ** 2 / 2, 0.0), axis=1)
                * _FOLDS
                / (_FOLDS - 1)
            )

        return self.fit(
            title,
            loss,
            values[:, None],
            used,
            lambda found: -float(np.mean((found - values)[used] ** 2)),
        )

    def places(self, scores: Floats) -> Floats:
        """Rank scores from 0 to 1 within each fold, since each fold is scored by its own member.

        Ties are broken at random, so that every tenth of the ranks holds a tenth of the rows.
        """
        places = np.zeros(len(scores))
        for fold in (self.folds == number for number in range(_FOLDS)):
            order = np.lexsort((self._lots[fold], scores[fold]))
            places[fold] = (np.argsort(order) + 0.5) / max(fold.sum(), 1)
        return places

    def _unseen(self, networks: SmallNetworks) -> Floats:
        """Compute each row's out-of-fold output under each penalty, shape (penalties, rows)."""
        blocks = []
        for first in range(0, len(self.folds), 4 * _BATCH):
            rows = slice(first, first + 4 * _BATCH)
            outputs = networks.call(self.encoded(*(tensor[rows] for tensor in self._coded))).numpy()
            folds = self.folds[rows]
            blocks.append(
                outputs.reshape(len(_PENALTIES), _FOLDS, -1)[:, folds, np.arange(len(folds))]
            )
        return np.hstack(blocks)


def direct_ranking_loss(outputs: tf.Tensor, wanted: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
    """Compute minus the effect on the outcome over the effect on the cost, for each member.

    Each effect is a difference between the arms' weighted means. The weights are a softmax of
    tanh(outputs) within each arm.

    Args:
        outputs: The members' scores, shape (members, rows).
        wanted: The treatment flag, the outcome and the cost, shape (3, rows).
        inside: A mask of the rows that each member trains on, shape (members, rows).

    Returns:
        The losses, shape (members,).
    """
    treated, outcome, cost = tf.unstack(wanted)
    weights = tf.where(inside, tf.exp(tf.tanh(outputs)), 0.0)
    arms = (weights * side for side in (treated, 1 - treated))
    offered, control = (arm / (tf.reduce_sum(arm, axis=1, keepdims=True) + 1e-9) for arm in arms)
    gained, spent = (
        tf.reduce_sum((offered - control) * values, axis=1) for values in (outcome, cost)
    )
    return -gained / tf.maximum(spent, _LEAST_COST)


def fit_rankers(
    rows: Observations, trial: UpliftData, fitted_features: FittedFeatures, seed: int
) -> dict[str, Ranker]:
    """Train the two-model baseline and the Direct Ranking Model.

    Args:
        rows: The training rows' features.
        trial: The same rows' treatment, outcome and cost.
        fitted_features: The statistics and vocabularies that encode the features.
        seed: Fixes the folds, the first weights and the batches.

    Returns:
        The two rankers, under `two-model` and `direct ranking`.
    """
    trainer, treated = _Trainer(rows, trial.customers, fitted_features, seed), trial.treated
    outcome = (trial.outcome - trial.outcome.mean()) / (trial.outcome.std() or 1)
    mean_cost = float(trial.cost[treated].mean() - trial.cost[~treated].mean())
    mean_cost = max(mean_cost, _LEAST_COST * float(trial.cost[treated].mean()))
    cost = trial.cost / mean_cost
    spent = cost - cost[treated].mean()
    costs = [trainer.regress("Learning the cost", spent, treated)] if np.ptp(cost[treated]) else []
    offered = trainer.regress("Learning the treated arm", outcome, treated)
    control = trainer.regress("Learning the control arm", outcome, ~treated)

    def expected_cost(output: Callable[[_Fitted], Any]) -> Any:
        return tf.maximum(1.0 + sum(map(output, costs)), _LEAST_COST)

    def difference(output: Callable[[_Fitted], Any]) -> Any:
        return (output(offered) - output(control)) / expected_cost(output)

    # Taking away what features say of the outcome in both arms leaves the effect, and less noise.
    residual = outcome - (offered.unseen + control.unseen) / 2
    targets, everyone = np.column_stack([treated, residual, cost]), np.ones(len(cost), bool)

    def merit(scores: Floats) -> float:
        weights = tf.constant(2 * trainer.places(scores)[None] - 1, tf.float32)
        return -float(direct_ranking_loss(weights, tf.constant(targets.T, tf.float32), everyone)[0])

    direct = trainer.fit(
        "Learning the direct ranking", direct_ranking_loss, targets, everyone, merit
    )

    def ranker(score: Callable[[Callable[[_Fitted], Any]], Any], parts: list[_Fitted]) -> Ranker:
        def from_features(features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            inputs = trainer.encoded(*trainer.coding.call(features))
            found = score(lambda fitted: fitted.mean(inputs))
            return {
                "score": found,
                "cost": tf.zeros_like(found)
                + mean_cost * expected_cost(lambda fitted_cost: fitted_cost.mean(inputs)),
            }

        module = tf.Module()
        module.weights = [
            weight.value for fitted in (*parts, *costs) for weight in fitted.networks.weights
        ]
        module.tables = [lookup.table for lookup in trainer.coding.lookups]
        specs = {
            key: tf.TensorSpec([None], f.dtype, key)
            for key, f in feature_fields(fitted_features).items()
        }
        module.from_features = traced(from_features, specs)
        return Ranker(module, trainer.places(np.asarray(score(lambda fitted: fitted.unseen))))

    return {
        "two-model": ranker(difference, [offered, control]),
        "direct ranking": ranker(lambda output: output(direct), [direct]),
    }
