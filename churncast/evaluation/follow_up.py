"""An input's rows with their outcomes and a model's curves, for `compare` and `monitor`."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.evaluation.horizon_labels import MOST_MOMENTS, Cohort, HorizonLabels
from churncast.opening import opened
from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.config.request import Request
from churncore.console import note
from churncore.feature_sources.inputs import Source
from churncore.io.tables.parts import Rows
from churncore.io.tables.shards import SALT
from churncore.outcomes.observations import Observations, concatenate, text_ids
from churncore.outcomes.schema import ID, Schema
from churncore.outcomes.weights import copied
from churncore.parsing.rejected_rows import RejectionCounts
from churncore.splits.id_hashing import hash_ids
from churncore.survival.curves import Curves
from churncore.survival.predictor import Predictor, curves_of
from serving.inputs.observations import observe_rows, over_rows, report_rejections

_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class FollowUp:
    """An input's usable rows with their outcomes, and one model's survival curves for them."""

    customers: Observations
    curves: Curves
    schema: Schema
    keys: pa.Array
    """A key for each row that is the same whichever model read the input."""
    manifest: Manifest

    def cases(self, horizon: float) -> HorizonLabels:
        """The labelled examples whose outcome at this horizon is known."""
        return Cohort.of(self.customers, self.schema).cases(horizon)

    def risk(self, examples: HorizonLabels) -> Floats:
        """Each example's `churn_<h>`, as this model would have given it at that moment."""
        return examples.risk(self.curves, self.manifest, self.schema.as_of)

    def among(self, keys: pa.Array) -> FollowUp:
        """The rows that have these keys, in the order of the keys."""
        return self._take(pc.index_in(keys, self.keys).drop_null().to_numpy())

    def sampled(self, share: float) -> FollowUp:
        """The rows of a share of the customers."""
        return self._take(np.flatnonzero(hash_ids(self.customers.batch[ID], SALT) < share))

    def _take(self, rows: Ints) -> FollowUp:
        return replace(
            self,
            customers=self.customers.take(rows),
            curves=self.curves.take(rows),
            keys=self.keys.take(rows),
        )


def follow(predictor: Predictor, source: Source, request: Request, horizon: float) -> FollowUp:
    """Read an input with its outcomes, and predict a survival curve for each usable row.

    For a transaction log, snapshots are taken at its end and at multiples of `horizon` before it.
    Past a million rows, a sample of the customers is kept, which is the same for every model.
    """
    back = [0, *(round(np.ceil(horizon)) * (1 + step) for step in range(MOST_MOMENTS))]
    pieces: list[FollowUp] = []
    share, rows_read, dropped = 1.0, 0, RejectionCounts()

    def scored(rows: Rows) -> tuple[FollowUp, int, RejectionCounts]:
        observations, rejected = observe_rows(rows, table, labelled=True)
        usable = np.flatnonzero(rejected.usable & (hash_ids(observations.batch[ID], SALT) < share))
        customers, sources = copied(observations.take(usable), table.schema.copies)
        places = text_ids(rows, None, table.several_files).take(usable[sources])
        keys = table.schema.feature_source.row_keys(customers, places)
        curves = replace(curves_of(predictor, customers), causes=None)
        piece = FollowUp(customers.outcomes(ID), curves, table.schema, keys, predictor.manifest)
        return piece, len(rows), rejected.count()

    with opened(source, predictor.manifest.table, request, back, labelled=True) as table:
        names = list(table.schema.columns.outcome.columns.values())
        for piece, count, rejected in over_rows(table, scored, names):
            pieces.append(piece.sampled(share))
            rows_read, dropped = rows_read + count, dropped + rejected
            if sum(len(piece.keys) for piece in pieces) > _MOST_ROWS:
                share /= 2
                pieces = [piece.sampled(share) for piece in pieces]
    report_rejections(dropped, rows_read, table.first_part.file)
    if share < 1:
        note(f"Outcomes are judged on one customer in {1 / share:.0f}, which is ample.")
    return replace(
        pieces[0],
        customers=concatenate([piece.customers for piece in pieces]),
        curves=Curves.joined([piece.curves for piece in pieces]),
        keys=pa.concat_arrays([piece.keys for piece in pieces]),
    )


def after_training(
    examples: HorizonLabels, now: Schema, manifests: list[Manifest]
) -> HorizonLabels:
    """Keep the examples whose moment is no earlier than the as-of date of any of the models.

    Args:
        examples: The labelled examples of an input.
        now: That input's schema, which has its as-of date.
        manifests: The models' manifests.

    Returns:
        The examples that no model could have been trained on, or all of them if there are no dates.
    """
    trained = [manifest.table.as_of for manifest in manifests if manifest.table.as_of]
    return (
        examples.where(examples.ago <= now.time_between(max(trained), now.as_of))
        if now.as_of and trained
        else examples
    )
