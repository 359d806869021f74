"""Permutation importance: how much worse the likelihood gets when a feature is shuffled."""

from typing import TYPE_CHECKING

import numpy as np

from churncore.labels import build_labels
from churncore.metrics import negative_log_likelihoods
from churncore.observations import Observations
from churncore.parallel import ordered_map
from churncore.schema import Feature

if TYPE_CHECKING:
    from serving.network import Inputs, Network

_MOST_ROWS, _FEWEST_ROWS, _SCORED_IN_ALL = 20_000, 2_000, 400_000


def permutation_importance(
    network: "Network", customers: Observations, seed: int
) -> dict[str, float]:
    """The rise in the mean negative log-likelihood for each feature, the largest first.

    A few customers are each shuffled several times, and of very many a sample is taken.
    """
    features, grid = network.manifest.table.features, network.manifest.intervals
    size = int(np.clip(_SCORED_IN_ALL // max(len(features), 1), _FEWEST_ROWS, _MOST_ROWS))
    random = np.random.default_rng(seed)
    order = random.permutation(len(customers))
    picks = order[:size] if size < len(order) else np.tile(order, min(size // len(order), 10))
    sample = customers.take(picks)
    inputs, donors = network.inputs(sample), random.permutation(len(picks))
    labels = build_labels(sample.entry, sample.duration, sample.event, grid)

    def loss(inputs: "Inputs") -> float:
        return float(negative_log_likelihoods(labels, network.log_survival(inputs).T).mean())

    def shuffled_loss(feature: Feature) -> float:
        return loss(network.with_column(inputs, feature, lambda column: column[donors]))

    own = loss(inputs)
    losses = zip(features, ordered_map(shuffled_loss, features), strict=True)
    return dict(sorted(((f.name, worse - own) for f, worse in losses), key=lambda pair: -pair[1]))
