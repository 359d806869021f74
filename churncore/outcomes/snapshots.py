"""Churn where features change over time: the clock restarts at each snapshot of a customer.

Recent behaviour says much about the next weeks and little about next year. So a curve counts time
from its snapshot, and tenure is one of the features. The table's own kind still says who has left.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats
from churncore.artifacts.manifest import Manifest
from churncore.events.tenure_features import TENURE_FEATURE, tenure_features
from churncore.feature_sources.snapshots import SnapshotFeatures
from churncore.io.tables.parts import Part
from churncore.outcomes.definition import ChurnDefinition, Moments, Outcomes, Timeline
from churncore.outcomes.departure import Departure
from churncore.outcomes.kinds import Seams, seams_of
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import AT_START, CAUSE, STANDING, TENURE, UNTIL, Feature, Schema
from churncore.parsing.cells import CellReader
from churncore.parsing.profile import TableProfile
from churncore.spells.episodes import JoinedRows, Service, ServiceRows
from churncore.splits.by_date import SplitByDate
from churncore.survival.censoring import CensoringWeights


class DepartureAfterSnapshot(Departure):
    """A row is a customer on some date, and its event is their leaving after that date."""

    wording = replace(Departure.wording, rows="Snapshots", origin="the snapshot")
    curves_count_tenure = False

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        assert schema.snapshots is not None
        self._table, self._plan = seams_of(schema.kind).churn(schema), schema.snapshots

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        spell, rows = self._table.read(cells, labelled), cells.rejected.rows
        unknown = cells.constant(np.nan).astype(np.float32)
        if not labelled:
            at_start = {
                f.key: rows.marks.get(AT_START.format(f.name), unknown) for f in self._derived
            } | self._tenure_features(spell, cells.constant(0))
            others = {AT_START.format(key): values for key, values in at_start.items()}
            others |= {TENURE: spell.duration, **self._tenure_features(spell, spell.duration)}
            return replace(spell, others={**spell.others, **others})
        tenure = np.nan_to_num(rows.marks.get("tenure", unknown))
        others = {key: spell.others[key] for key in (STANDING, CAUSE) if key in spell.others}
        others |= {UNTIL: spell.others[UNTIL] - tenure, **self._tenure_features(spell, tenure)}
        duration, censor_time = spell.duration - tenure, spell.censor_time - tenure
        return Outcomes(cells.constant(0), duration.clip(0), spell.event, censor_time, others)

    def _tenure_features(self, spell: Outcomes, tenure: Floats) -> dict[str, Floats]:
        """Compute the features of some rows at a tenure, by key."""
        start, row_start = (
            np.nan_to_num(np.broadcast_to(time, len(tenure))) for time in spell.starts
        )
        time = start + np.nan_to_num(tenure)
        are_dates = self.timeline() is not None and self.schema.columns.unit == "days"
        found = tenure_features(
            time, start, row_start.clip(start, time), self._plan.cycles, are_dates
        )
        return {f.key: found[f.name].astype(np.float32) for f in self._derived if f.name in found}

    def dated(
        self, profile: TableProfile, part: Part, as_of: date | None
    ) -> tuple[Schema, list[str]]:
        return self._table.dated(profile, part, as_of)

    def with_future_ends(self, profile: TableProfile) -> tuple[Schema, list[str]]:
        return self._table.with_future_ends(profile)

    def later_export_day(self, profile: TableProfile) -> date | None:
        return self._table.later_export_day(profile)

    def joins_rows(self, ids_repeat: bool) -> bool:
        return bool(self._plan.tables) or self._table.joins_rows(ids_repeat)

    def read_service(self, cells: CellReader, labelled: bool) -> Service:
        return self._table.read_service(cells, labelled)

    def join(self, rows: ServiceRows, labelled: bool) -> JoinedRows:
        return self._table.join(rows, labelled)

    def timeline(self) -> Timeline | None:
        return self._table.timeline()

    def assumptions(self, present: Collection[str]) -> dict[str, str]:
        return self._table.assumptions(present)

    def at_start(self, customers: Observations) -> Observations | None:
        keys = {feature.key: AT_START.format(feature.key) for feature in self._derived}
        if not set(keys.values()) <= customers.keys:
            return None  # Records hold one snapshot each.
        return customers.replaced(**{key: customers.batch[name] for key, name in keys.items()})

    def today(self, customers: Observations) -> Observations:
        # A snapshot's curve starts on its own day.
        return customers.replaced(duration=np.zeros(len(customers)))

    def clock_start(self, customers: Observations) -> Floats:
        if TENURE in customers.keys:
            return customers.column(TENURE)
        return customers.column(next(f.key for f in self._derived if f.name == TENURE_FEATURE))

    def notes(self, customers: Observations, manifest: Manifest) -> pa.Array:
        return self._table.notes(customers, manifest)

    def moments(self, outcomes: Observations, horizon: float, each: int) -> Moments:
        ago = outcomes.censor_time
        weight: Floats = np.ones(len(outcomes))
        churned = outcomes.event & (outcomes.duration <= horizon)
        if np.isnan(ago).any():
            churned, weight = CensoringWeights(outcomes.duration, outcomes.event).between(
                0, horizon
            )
        else:
            weight *= ago >= horizon
        if not self.timeline():
            ago = np.full(len(outcomes), np.nan)
        elif not self._plan.own_dates:  # A customer's first snapshot is on a day of its own.
            weight *= ago % self._plan.step == 0
        rows = np.flatnonzero(weight > 0)
        return Moments(rows, np.zeros(len(rows)), ago[rows], churned[rows], weight[rows])

    def moments_on(self, outcomes: Observations, horizon: float, ago: float) -> Moments:
        return ChurnDefinition.moments_on(self, outcomes, horizon, ago)

    def clock_baseline(
        self, clock: Floats, kaplan_meier_churn: Floats, band_churn: Floats
    ) -> Floats:
        return band_churn  # The curve starts at each snapshot, and so knows nothing of tenure.

    def overall_outcome(self, sample: Observations) -> tuple[Observations, Bools, dict[str, str]]:
        moments = self.moments(sample, self._plan.step, each=1)
        return sample.take(moments.rows), moments.churned, {}

    @property
    def _derived(self) -> list[Feature]:
        names = set(self._plan.derived)
        return [feature for feature in self.schema.features if feature.name in names]


SEAMS = Seams(DepartureAfterSnapshot, SnapshotFeatures, SplitByDate)
