"""The `data.periods` input: a row for each customer and month or week.

Time is counted in periods. A customer who is active in their first period and gone in the next has
left at the tenure 1, and one whose first period is the table's last has the tenure 0.
"""

from datetime import date

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Periods
from churncore.errors import ChurncastError
from churncore.feature_sources.table import TableFeatures
from churncore.io.tables.parts import Part
from churncore.outcomes.definition import Outcomes, Timeline
from churncore.outcomes.departure import Departure
from churncore.outcomes.kinds import Seams
from churncore.outcomes.period_counts import first_hole, last_whole_period, period_before_a_collapse
from churncore.outcomes.schema import Schema
from churncore.parsing.cells import MEND_THE_ROW, CellReader
from churncore.parsing.dates import date_of, day_of
from churncore.parsing.profile import TableProfile, start_days
from churncore.spells.dated_rows import JoinRule, join_dated_rows
from churncore.spells.episodes import Episodes, JoinedRows, Service, ServiceRows, Status
from churncore.splits.by_customer import SplitByCustomer

_A_MONDAY = 4  # days since 1970
_FEW_ROWS = 200


class LastActivePeriod(Departure):
    """A customer has left if they are not active in the period after their spell's last."""

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        rule, name = self._rule, self._columns.time
        service = self.read_service(cells, labelled)
        episodes = Episodes.marked(cells.rejected.rows.marks, service)
        waited = np.where(episodes.status == Status.UNKNOWN, rule.grace, 0)
        event = (episodes.end <= rule.now - waited) & (episodes.status != Status.ACTIVE)
        seen_until = np.fmax(episodes.start, rule.followed_until if labelled else rule.now)
        last_seen = np.where(event, episodes.end, seen_until)
        entry = np.fmax(episodes.since - episodes.start, 0) if labelled else cells.constant(0)
        if labelled:
            cells.rejected.add(episodes.start > self._last, "start after as_of", name)
        censor_time = np.maximum(seen_until, last_seen) - episodes.start
        starts = episodes.start, service.start
        spell = Outcomes(
            entry,
            last_seen - episodes.start,
            event,
            censor_time,
            self._cause_column(episodes),
            starts,
        )
        return self._with_episodes(spell, episodes, labelled)

    def joins_rows(self, ids_repeat: bool) -> bool:
        return True

    def read_service(self, cells: CellReader, labelled: bool) -> Service:
        columns, rejected = self._columns, cells.rejected
        period = self._period_of(cells.dates(columns.time))
        rejected.add(np.isnan(period), "missing time", columns.time, MEND_THE_ROW)
        rejected.exclude(period > self._last, "after as_of")
        if columns.amount:
            rejected.exclude(~(cells.numbers(columns.amount) > 0), "not active in the period")
        if columns.active:
            is_gone = self._has_left(cells, columns.active, yes_means_left=False) == 1
            rejected.exclude(is_gone, "not active in the period")
        status: Ints = np.zeros(len(period), np.int8)
        if columns.event:
            left = self._has_left(cells, columns.event, yes_means_left=True) == 1
            status[period == self._last] = Status.ACTIVE
            status[left] = Status.LEFT
        status, cause = self._with_causes(status, cells, status != Status.ACTIVE)
        return Service(period, period + 1, status, cause, cells.constant(np.nan))

    def join(self, rows: ServiceRows, labelled: bool) -> JoinedRows:
        return join_dated_rows(rows, self._rule, labelled)

    def timeline(self) -> Timeline:
        rule = self._rule
        # An event flag settles a period's outcome, so that period's events must not predict it.
        return Timeline(
            rule.now, rule.followed_until, -np.inf, self._period_of, rule.now - self._last
        )

    def dated(
        self, profile: TableProfile, part: Part, as_of: date | None
    ) -> tuple[Schema, list[str]]:
        counts = start_days(profile, self.schema.columns)
        if not counts:
            raise ChurncastError(
                f"{part.file}: {self._columns.time!r} holds no dates. If it counts each customer's "
                "periods, use data.durations."
            )
        days = np.array(sorted(counts))
        schema = self.schema.with_outcome(unit=self._columns.unit or _unit_of(days, part))
        periods = LastActivePeriod(schema)._period_of(days).astype(int)
        periods -= periods[0]
        rows = np.bincount(periods, [counts[day] for day in days]).astype(float)

        def date_in(period: int) -> date:
            return date_of(int(days[periods <= period][-1]))

        if hole := first_hole(rows, self._columns.grace):
            raise ChurncastError(
                f"{part.file}: most rows are missing for {hole[1]} period(s) after "
                f"{date_in(hole[0] - 1)}, so nearly everyone would leave and come back.\n"
                f"Add those rows, or set data.periods.grace to {hole[1]}."
            )
        if as_of:
            return schema.with_outcome(as_of=as_of), []
        last, peak = last_whole_period(rows), period_before_a_collapse(rows)
        if peak is not None and peak < last:
            raise ChurncastError(
                f"{part.file}: its rows fall off after {date_in(peak)}, so what follows may be "
                "unfinished, or contracted and still to come.\nSet data.periods.as_of (or --as-of) "
                "to the last whole period that has passed."
            )
        as_of = date_in(last)
        if self.schema.as_of and profile.rows < _FEW_ROWS:  # They may all be a leaver's.
            as_of = max(as_of, self.schema.as_of)
        note = (
            f"The periods after {as_of} have far fewer rows, so they are taken to be unfinished. "
            "If they are whole, set data.periods.as_of (or --as-of)."
        )
        return schema.with_outcome(as_of=as_of), [] if last == len(rows) - 1 else [note]

    @property
    def _columns(self) -> Periods:
        assert self.schema.columns.periods is not None
        return self.schema.columns.periods

    @property
    def _last(self) -> int:
        """The last period that counts."""
        assert self._columns.as_of is not None
        return int(self._period_of(np.array(day_of(self._columns.as_of))))

    @property
    def _rule(self) -> JoinRule:
        # An event flag already tells who leaves at the end of the last period.
        now, grace = self._last + bool(self._columns.event), self._columns.grace
        return JoinRule(now, grace, now - grace, has_snapshots=False)

    def _period_of(self, days: Floats) -> Floats:
        if self._columns.unit == "weeks":
            return np.asarray(np.floor((days - _A_MONDAY) / 7))
        months = (
            np.nan_to_num(days)
            .astype(int)
            .astype("datetime64[D]")
            .astype("datetime64[M]")
            .astype(float)
        )
        return np.where(np.isnan(days), np.nan, months)


class PeriodFeatures(TableFeatures):
    """Gives one row for each customer, with the columns of their latest active period."""

    row_for_row = are_columns = False


def _unit_of(days: np.ndarray, part: Part) -> str:
    gaps = np.diff(days)
    if len(gaps) and np.median(gaps) > 45:
        raise ChurncastError(
            f"{part.file}: its dates are about {np.median(gaps):.0f} days apart, and a period must "
            "be a month or a week. Give each row a start and an end, and use data.subscriptions."
        )
    return "weeks" if len(gaps) and np.median(gaps) == 7 else "months"


SEAMS = Seams(LastActivePeriod, PeriodFeatures, SplitByCustomer)
