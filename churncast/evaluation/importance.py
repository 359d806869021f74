"""Permutation importance: how much worse the likelihood gets when a feature is shuffled."""

from collections.abc import Mapping, Sequence

import numpy as np

from churncore.execution.parallel import ordered_map
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Feature
from churncore.survival.metrics import negative_log_likelihoods
from churncore.survival.predictor import EncodedFeatures, Predictor

_MOST_ROWS, _FEWEST_ROWS, _SCORED_IN_ALL = 20_000, 2_000, 400_000
_AMPLE_ROWS = 3_000  # Shuffling a small set more often than this cannot make up for its size.


def permutation_importance(
    predictor: Predictor,
    customers: Observations,
    seed: int,
    groups: Mapping[str, Sequence[Feature]] | None = None,
) -> dict[str, float]:
    """Measure how much shuffling each feature raises the mean negative log-likelihood.

    Args:
        predictor: The trained model.
        customers: Held-out observations. A small set is repeated, so that each row is shuffled
            several times, and a very large one is sampled.
        seed: The seed of the sampling and shuffling.
        groups: Features to shuffle together, by name. Default: each feature alone.

    Returns:
        The rise in loss by feature or group, the largest first.
    """
    features, grid = predictor.manifest.table.features, predictor.manifest.intervals
    size = int(np.clip(_SCORED_IN_ALL // max(len(features), 1), _FEWEST_ROWS, _MOST_ROWS))
    random = np.random.default_rng(seed)
    order = random.permutation(len(customers))
    repeats = int(np.clip(min(size, _AMPLE_ROWS) // len(order), 1, 10))
    picks = order[:size] if size < len(order) else np.tile(order, repeats)
    sample = customers.take(picks)
    inputs = predictor.encode(sample)
    donors = inputs.take(random.permutation(len(picks)))
    groups = {feature.name: [feature] for feature in features} if groups is None else groups
    labels = sample.labels(grid)

    def loss(inputs: EncodedFeatures) -> float:
        return float(negative_log_likelihoods(labels, predictor.curves(inputs).at_edges.T).mean())

    def shuffled_loss(group: Sequence[Feature]) -> float:
        return loss(inputs.with_values_of(donors, predictor.manifest, group))

    original_loss = loss(inputs)
    losses = zip(groups, ordered_map(shuffled_loss, groups.values()), strict=True)
    return dict(
        sorted(
            ((name, shuffled - original_loss) for name, shuffled in losses),
            key=lambda pair: -pair[1],
        )
    )
