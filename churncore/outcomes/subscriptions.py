"""The `data.subscriptions` input: each row has a start date and, for a leaver, an end date."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.config import Subscriptions
from churncore.feature_sources.table import TableFeatures
from churncore.io.tables.parts import Part
from churncore.outcomes.definition import Outcomes
from churncore.outcomes.departure import Departure, greatest_in_group
from churncore.outcomes.future_ends import hindsight_note, lacks_scheduled_ends, term_ends_note
from churncore.outcomes.kinds import Seams
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import scheduled_ends
from churncore.outcomes.schema import Schema
from churncore.parsing.as_of import default_as_of
from churncore.parsing.cells import MEND_THE_ROW, CellReader
from churncore.parsing.dates import day_of
from churncore.parsing.profile import TableProfile
from churncore.splits.by_customer import SplitByCustomer


class EndDate(Departure):
    """A customer has left if their end date is on or before the as-of date."""

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        columns, reject = self._columns, cells.rejected.add
        assert columns.as_of is not None
        as_of = day_of(columns.as_of)
        start, end = cells.dates(columns.start, absent=as_of), cells.dates(columns.end)
        reject(np.isnan(start), "missing start", columns.start, MEND_THE_ROW)
        if cells.has(columns.start):
            reject(end < start, "end before start", columns.end, MEND_THE_ROW)
        event = self._event(cells, end, as_of)
        duration = np.where(event, np.fmin(end, as_of), as_of) - start
        entry, days_left = cells.constant(0), None
        if labelled:
            reject(start > as_of, "start after as_of", columns.start)
            entry = self._entry(cells, start, duration, event)
        elif columns.scheduled_ends is not False and cells.has(columns.end):
            days_left = np.where(end > as_of, end - as_of, np.nan)
        return Outcomes(entry, np.maximum(duration, 0), event, as_of - start, days_left)

    def dated(
        self, profile: TableProfile, part: Part, as_of: date | None
    ) -> tuple[Schema, list[str]]:
        notes: list[str] = []
        if as_of is None:
            as_of, notes = default_as_of(profile, self.schema.columns, part, self.schema.as_of)
        schema = self.schema.with_outcome(as_of=as_of)
        if lacks_scheduled_ends(profile, schema):
            return schema.with_outcome(scheduled_ends=False), notes
        if self._columns.scheduled_ends is not None:
            return schema, notes
        doubt = hindsight_note(profile, schema.columns) or term_ends_note(profile, schema.columns)
        if doubt:
            return schema.with_outcome(scheduled_ends=False), [*notes, doubt]
        return schema, notes

    def notes(self, customers: Observations, manifest: Manifest) -> pa.Array:
        notes = super().notes(customers, manifest)
        if customers.days_to_scheduled_end is None or self.schema.as_of is None:
            return notes
        dates = scheduled_ends(customers, self.schema.as_of).cast(pa.string())
        ending = pc.utf8_replace_slice(dates, 0, 0, "scheduled to leave on ")
        return pc.if_else(customers.active, pc.coalesce(ending, notes), notes)

    @property
    def _columns(self) -> Subscriptions:
        assert self.schema.columns.subscriptions is not None
        return self.schema.columns.subscriptions

    def _event(self, cells: CellReader, end: Floats, as_of: int) -> Bools:
        """Return who has left by `as_of`, and reject rows whose flag contradicts their end."""
        event, flag = end <= as_of, self._columns.active
        if flag is None or not cells.has(flag):
            return event
        left = self._has_left(cells, flag, yes_means_left=False)
        # Someone paid up to the as-of day itself may be marked either way.
        contradictory = (left == 0) & (end < as_of)
        if cells.has(self._columns.end):
            contradictory |= (left == 1) & np.isnan(end)
            event &= left != 0
        else:
            event = left == 1
        advice = "Those who have left need an end date, and the active none before as_of."
        cells.rejected.add(contradictory, "active flag contradicts end", flag, advice)
        return event

    def _entry(self, cells: CellReader, start: Floats, duration: Floats, event: Bools) -> Floats:
        """Return the tenure at which each customer came under observation (late entry)."""
        observed_from = self._columns.observed_from
        if observed_from is None:
            return cells.constant(0)
        if isinstance(observed_from, date):
            entry = np.maximum(day_of(observed_from) - start, 0)
            # An end on the first day of the records is in the records, so it counts.
            entry = np.where(event & (entry == duration) & (entry > 0), entry - 0.5, entry)
        else:
            # An empty cell means that the customer was observed from the start.
            entry = np.fmax(cells.dates(observed_from) - start, 0)
        cells.rejected.add((entry >= duration) & (entry > 0), "never observed", self._columns.end)
        return entry

    def _open_rows(self, rows: Observations, customers: Ints) -> tuple[Bools, list[Floats]]:
        # A customer's rows with the same start are snapshots of one subscription, and a later
        # snapshot may record its end.
        starts = np.unique(rows.censor_time, return_inverse=True)[1]
        entry = np.nan_to_num(rows.entry)
        spells = np.unique(customers * (starts.max() + 1) + starts, return_inverse=True)[1]
        is_closed = greatest_in_group(entry, spells, rows.event) >= entry
        # Someone with a scheduled end on one row stays if another row goes on.
        days = rows.days_to_scheduled_end
        return rows.active & ~is_closed, [] if days is None else [np.nan_to_num(days, nan=np.inf)]


SEAMS = Seams(EndDate, TableFeatures, SplitByCustomer)
