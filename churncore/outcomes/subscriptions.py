"""The `data.subscriptions` input: each row has a start date and, for a leaver, an end date."""

from collections import Counter
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.config import Subscriptions
from churncore.feature_sources.table import TableFeatures
from churncore.io.tables.parts import Part
from churncore.outcomes.definition import Outcomes, Timeline
from churncore.outcomes.departure import Departure, status_of
from churncore.outcomes.future_ends import (
    hindsight_note,
    lacks_scheduled_ends,
    later_export_day,
    term_ends_note,
)
from churncore.outcomes.kinds import Seams
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import scheduled_ends
from churncore.outcomes.schema import SCHEDULED_END, Schema
from churncore.parsing.as_of import default_as_of, refuse_renewals_billed_ahead
from churncore.parsing.cells import MEND_THE_ROW, CellReader
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.flags import is_set
from churncore.parsing.profile import TableProfile, all_end_days, start_days
from churncore.spells.dated_rows import JoinRule, join_dated_rows
from churncore.spells.episodes import Episodes, JoinedRows, Service, ServiceRows, Status, is_joined
from churncore.splits.by_customer import SplitByCustomer

_USUAL_GRACE = 1  # One row may end on the last day of a month, and the next start on the first.
_NEARLY_ALL = 0.98


class EndDate(Departure):
    """A customer has left if their spell ends on or before the as-of date."""

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        columns, marks, rule = self._columns, cells.rejected.rows.marks, self._rule
        service = self.read_service(cells, labelled)
        episodes = Episodes.marked(marks, service)
        start, end = (
            episodes.start,
            np.where(episodes.status == Status.PAUSED, np.nan, episodes.end),
        )
        event = self._event(cells, end, episodes.status)
        seen_until = np.fmax(start, rule.followed_until) if labelled else cells.constant(rule.now)
        last_seen = np.where(event, np.fmin(end, rule.now), np.minimum(seen_until, rule.now))
        duration, entry = np.maximum(last_seen - start, 0), cells.constant(0)
        others = self._cause_column(episodes)
        if labelled:
            cells.rejected.add(start > rule.now, "start after as_of", columns.start)
            entry = self._entry(episodes)
        elif columns.scheduled_ends is not False and cells.has(columns.end):
            others[SCHEDULED_END] = np.where(end > rule.now, end - rule.now, np.nan)
        censor_time = np.minimum(np.maximum(seen_until, last_seen), rule.now) - start
        outcomes = Outcomes(entry, duration, event, censor_time, others, (start, service.start))
        outcomes = (
            self._with_episodes(outcomes, episodes, labelled) if is_joined(marks) else outcomes
        )
        if isinstance(columns.observed_from, date):
            # An end on the first day of the records is in the records, so it counts.
            on_that_day = outcomes.event & (end == day_of(columns.observed_from)) & (entry > 0)
            entry[on_that_day] -= 0.5
        cells.rejected.add(
            (entry >= outcomes.duration) & (entry > 0), "never observed", columns.end
        )
        return outcomes

    def joins_rows(self, ids_repeat: bool) -> bool:
        return ids_repeat

    def read_service(self, cells: CellReader, labelled: bool) -> Service:
        columns, reject = self._columns, cells.rejected.add
        start, end = cells.dates(columns.start, absent=self._rule.now), cells.dates(columns.end)
        reject(np.isnan(start), "missing start", columns.start, MEND_THE_ROW)
        if cells.has(columns.start):
            reject(end < start, "end before start", columns.end, MEND_THE_ROW)
        status: Ints = np.zeros(len(start), np.int8)
        if columns.active:
            status = status_of(self._has_left(cells, columns.active, yes_means_left=False))
        if columns.paid_until and cells.has(columns.notice):
            gave_notice = np.isnan(end) & is_set(cells.rejected.rows.cells[columns.notice])
            end = np.where(gave_notice, np.maximum(cells.dates(columns.paid_until), start), end)
        snapshot = cells.constant(np.nan)
        if isinstance(columns.observed_from, str):
            snapshot = cells.dates(columns.observed_from)
        has_ended = ~np.isnan(end) | (status == Status.LEFT)
        return Service(start, end, *self._with_causes(status, cells, has_ended), snapshot)

    def join(self, rows: ServiceRows, labelled: bool) -> JoinedRows:
        return join_dated_rows(rows, self._rule, labelled)

    def timeline(self) -> Timeline:
        rule, since = self._rule, self._columns.observed_from
        observed_from = day_of(since) if isinstance(since, date) else -np.inf
        return Timeline(rule.now, rule.followed_until, observed_from, np.asarray)

    def dated(
        self, profile: TableProfile, part: Part, as_of: date | None
    ) -> tuple[Schema, list[str]]:
        schema, columns, notes = self.schema, self._columns, list[str]()
        # Where all rows have an end and renew each other, ends say how far customers have paid.
        ends = all_end_days(profile, schema.columns)
        renews = (
            (profile.ids.has_repeated or schema.joined == "histories")
            and ends.total() >= _NEARLY_ALL * profile.kept
            and not columns.active
            and "observed_from" not in columns.columns
        )
        if renews:
            profile = replace(profile, left_on=Counter())
            schema = schema.with_outcome(
                grace=_USUAL_GRACE if columns.grace is None else columns.grace,
                scheduled_ends=bool(columns.scheduled_ends),
            )
        if as_of is None:
            as_of, notes = default_as_of(
                profile, schema.columns, part, schema.as_of, bool(schema.known_ahead)
            )
            if renews and (starts := start_days(profile, schema.columns)):
                refuse_renewals_billed_ahead(starts, ends, min(as_of, date_of(max(starts))), part)
        return schema.with_outcome(as_of=as_of), notes

    def with_future_ends(self, profile: TableProfile) -> tuple[Schema, list[str]]:
        schema = self.schema
        if lacks_scheduled_ends(profile, schema):
            return schema.with_outcome(scheduled_ends=False), []
        if self._columns.scheduled_ends is not None:
            return schema, []
        doubt = hindsight_note(profile, schema.columns) or term_ends_note(profile, schema.columns)
        return (schema.with_outcome(scheduled_ends=False), [doubt]) if doubt else (schema, [])

    def later_export_day(self, profile: TableProfile) -> date | None:
        return later_export_day(profile, self.schema.columns)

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

    @property
    def _rule(self) -> JoinRule:
        columns = self._columns
        assert columns.as_of is not None
        now, grace = day_of(columns.as_of), _USUAL_GRACE if columns.grace is None else columns.grace
        return JoinRule(
            now, grace, now - columns.days_unknown, isinstance(columns.observed_from, str)
        )

    def _event(self, cells: CellReader, end: Floats, status: Ints) -> Bools:
        """Return who has left by `as_of`, and reject rows whose flag contradicts their end."""
        columns, now = self._columns, self._rule.now
        # Someone whose service has only just ended may still renew, unless their row rules it out.
        waited = np.where(status == Status.UNKNOWN, columns.grace or 0, 0)
        event: Bools = (end <= now - waited) & (status != Status.ACTIVE)
        if columns.active is None or not cells.has(columns.active):
            return event
        # Someone paid up to the as-of day itself may be marked either way.
        contradictory = (status == Status.ACTIVE) & (end < now - (columns.grace or 0))
        if cells.has(columns.end):
            contradictory |= (status == Status.LEFT) & np.isnan(end)
        else:
            event = status == Status.LEFT
        advice = "Those who have left need an end date, and the active none before as_of."
        cells.rejected.add(contradictory, "active flag contradicts end", columns.active, advice)
        return event

    def _entry(self, episodes: Episodes) -> Floats:
        """Return the tenure at which each row came under observation (late entry)."""
        since = episodes.since
        if isinstance(observed_from := self._columns.observed_from, date):
            since = np.fmax(since, day_of(observed_from))
        return np.fmax(since - episodes.start, 0)


SEAMS = Seams(EndDate, TableFeatures, SplitByCustomer)
