"""The `data.transactions` input: nobody cancels, so churn is a window with no transaction."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats
from churncore.artifacts.manifest import Manifest
from churncore.events.snapshots import PURCHASE_DAYS, RECENCY, SPEND
from churncore.feature_sources.log import LogFeatures
from churncore.outcomes.definition import ChurnDefinition, Moments, Outcomes, Timeline, Wording
from churncore.outcomes.durations import DurationAndFlag
from churncore.outcomes.kinds import Seams
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import (
    bucket_column,
    extrapolation_notes,
    from_now,
    number_column,
)
from churncore.parsing.cells import CellReader
from churncore.parsing.dates import day_of
from churncore.splits.by_date import SplitByDate
from churncore.survival.curves import Curves, Remaining, bucket_index

_ONE_PURCHASE = "one purchase, so the risk is that of similar new customers"


class Inactivity(ChurnDefinition):
    """Churn as inactivity: a row is a dated snapshot, and its event is the next transaction."""

    wording = Wording(
        churn="buy nothing",
        rows="Snapshots",
        events="Bought again",
        origin="the snapshot",
        survival="No purchase yet",
        bucket="Next purchase",
        clock="recency",
        monthly_totals=(
            "A customer counts in the month in which their present silence would reach the window."
        ),
    )
    clock_column = RECENCY
    tenure_column = None
    risk_sign = 1
    has_lifetime = False
    event_is_departure = curves_count_tenure = False

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        return DurationAndFlag(self.schema).read(cells, labelled)

    def timeline(self) -> Timeline:
        assert self.schema.as_of is not None
        now = day_of(self.schema.as_of)
        return Timeline(now, now, -np.inf, np.asarray)

    def today(self, customers: Observations) -> Observations:
        # A snapshot's duration is the time to the next purchase, so prediction resets it to 0.
        zeros = np.zeros(len(customers))
        return customers.replaced(duration=zeros, event=zeros > 0)

    def has_churned(self, active: Observations) -> Bools:
        return active.column(RECENCY) >= self._window

    def clock_start(self, customers: Observations) -> Floats:
        return customers.column(RECENCY)

    def churn_within(self, remaining: Remaining, horizon: float) -> Floats:
        return np.exp(remaining.log_survival(horizon))

    def churn_given(self, no_event: Floats) -> Floats:
        return no_event

    def churn_by_step(
        self, remaining: Remaining, active: Observations, ends: Floats
    ) -> Iterator[Floats]:
        # The model predicts only the next transaction, so it cannot count customers who buy again
        # and then stop. The forecast therefore ends after one window.
        wait = self._window - active.column(RECENCY)
        lost = np.where(wait > 0, np.exp(remaining.log_survival(wait.clip(0).astype(float))), 0)
        return (lost * (wait <= end) for end in ends[ends < self._window + ends[1]])

    def prediction_columns(
        self,
        curves: Curves,
        customers: Observations,
        scored: Bools,
        manifest: Manifest,
        start_curves: Curves,
    ) -> dict[str, pa.Array]:
        columns = {RECENCY: customers.batch[RECENCY].cast(pa.int32())}
        if SPEND in customers.keys:
            columns[SPEND] = customers.batch[SPEND]
        ahead = from_now(curves, customers.outcomes().where(scored), manifest)
        for horizon in manifest.horizons:
            columns[f"churn_{horizon:g}"] = number_column(self.churn_within(ahead, horizon), scored)
        logs = curves.log_survival_at(manifest.buckets)
        indices = bucket_index(logs, manifest.threshold)
        return columns | {
            "next_transaction_bucket": bucket_column(indices, scored, manifest.buckets)
        }

    def notes(self, customers: Observations, manifest: Manifest) -> pa.Array:
        is_new = pc.if_else(customers.column(PURCHASE_DAYS) == 1, _ONE_PURCHASE, None)
        return pc.coalesce(extrapolation_notes(customers, manifest), is_new)

    def moments(self, outcomes: Observations, horizon: float, each: int) -> Moments:
        rows = np.flatnonzero(outcomes.censor_time >= horizon)
        bought = (outcomes.event & (outcomes.duration <= horizon))[rows]
        ago = outcomes.censor_time[rows]
        return Moments(rows, np.zeros(len(rows)), ago, ~bought, np.ones(len(rows)))

    def clock_baseline(
        self, clock: Floats, kaplan_meier_churn: Floats, band_churn: Floats
    ) -> Floats:
        return clock

    def overall_outcome(self, sample: Observations) -> tuple[Observations, Bools, dict[str, str]]:
        moments = self.moments(sample, self._window, each=1)
        return sample.take(moments.rows), moments.churned, {}

    @property
    def _window(self) -> float:
        return self.schema.windows[0]


SEAMS = Seams(Inactivity, LogFeatures, SplitByDate)
