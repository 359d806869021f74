"""What lies behind a customer's risk: how far the members agree, and which features raise it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats
from churncore.curves import Remaining
from churncore.errors import ChurncastError
from churncore.observations import Observations
from churncore.readout import churn_within, from_now, spread
from churncore.schema import Feature
from serving.network import Inputs, Network

_REASONS = 3
_LEAST_RISE = 1e-6


def member_range(network: Network, customers: Observations, rows: Bools) -> dict[str, pa.Array]:
    """The lowest and the highest `churn_<h>` among the members, for the customers in these rows."""
    inputs = network.inputs(customers)
    members = network.member_curves(inputs)
    if len(members) == 1:
        raise ChurncastError(
            "This model has one member, so no spread. Train with model.members: 8."
        )
    # Between edges, the mean curve can stray a hair outside its members.
    remaining = [from_now(curves, customers) for curves in (*members, network.curves(inputs))]
    columns = {}
    for horizon in network.manifest.horizons:
        risks = np.array(
            [churn_within(some, horizon, network.manifest.table) for some in remaining]
        )
        columns[f"churn_{horizon:g}_member_min"] = spread(risks.min(axis=0), rows)
        columns[f"churn_{horizon:g}_member_max"] = spread(risks.max(axis=0), rows)
    return columns


def reasons(network: Network, customers: Observations, rows: Bools) -> dict[str, pa.Array]:
    """The features that raise the risk at the longest horizon most, against an average value."""
    inputs, manifest = network.inputs(customers), network.manifest
    features = manifest.table.features

    def risk(inputs: Inputs) -> Floats:
        remaining = Remaining.after(network.curves(inputs), customers.duration)
        # Unlike the chance itself, this does not flatten out near 1.
        return (1 if manifest.table.log else -1) * remaining.log_survival(manifest.horizons[-1])

    own = risk(inputs)
    rises = np.zeros((len(features) + _REASONS, len(customers)), np.float32)
    for index, feature in enumerate(features):
        rises[index] = own - risk(network.with_average(inputs, feature))
    ranked = np.argsort(-rises, axis=0, kind="stable")[:_REASONS]
    ranked[np.take_along_axis(rises, ranked, axis=0) < _LEAST_RISE] = -1

    columns = {}
    for rank, chosen in enumerate(ranked, 1):
        words, places = [pa.array([None], pa.string())], np.zeros(len(customers), np.int64)
        for index in np.unique(chosen[chosen >= 0]):
            where = np.flatnonzero(chosen == index)
            places[where] = sum(map(len, words)) + np.arange(len(where))
            words.append(
                _in_words(features[index], customers.batch[features[index].key].take(where))
            )
        everyone = np.zeros(len(rows), np.int64)
        everyone[rows] = places
        columns[f"reason_{rank}"] = pa.concat_arrays(words).take(everyone)
    return columns


def _in_words(feature: Feature, values: pa.Array) -> pa.Array:
    text = values.cast(pa.string())
    missing = pc.is_nan(values) if feature.kind == "number" else pc.equal(text, "")
    named = pc.utf8_replace_slice(text, 0, 0, f"{feature.name} = ")
    return pc.if_else(missing, f"{feature.name} is missing", named)
