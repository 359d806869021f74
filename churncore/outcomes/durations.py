"""The `data.durations` input: each row has a length of stay and a flag for having left."""

import numpy as np

from churncore.config import Durations
from churncore.feature_sources.table import TableFeatures
from churncore.outcomes.definition import Outcomes
from churncore.outcomes.departure import Departure
from churncore.outcomes.kinds import Seams
from churncore.parsing.cells import MEND_THE_ROW, CellReader
from churncore.spells.duration_rows import join_duration_rows
from churncore.spells.episodes import Episodes, JoinedRows, Service, ServiceRows, Status, is_joined
from churncore.splits.by_customer import SplitByCustomer


class DurationAndFlag(Departure):
    """A customer has left, after their duration, if their event flag says so."""

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        columns, reject, marks = self._columns, cells.rejected.add, cells.rejected.rows.marks
        service = self.read_service(cells, labelled)
        episodes = Episodes.marked(marks, service)
        entry, censor_time = cells.constant(0), cells.constant(np.nan)
        if labelled:
            entry = np.nan_to_num(episodes.since)
            reject((entry == episodes.end) & (entry > 0), "never observed", columns.duration)
        if labelled and (name := columns.censor_time):
            censor_time = cells.times(name, columns.unit)
            too_early = ~(censor_time >= service.end)
            reject(too_early, "censor_time missing or before duration", name, MEND_THE_ROW)
            censor_time = np.maximum(censor_time, episodes.end)
        spell = Outcomes(
            entry,
            episodes.end,
            episodes.status == Status.LEFT,
            censor_time,
            self._cause_column(episodes),
        )
        return self._with_episodes(spell, episodes, labelled) if is_joined(marks) else spell

    def joins_rows(self, ids_repeat: bool) -> bool:
        return ids_repeat

    def read_service(self, cells: CellReader, labelled: bool) -> Service:
        columns, reject = self._columns, cells.rejected.add
        duration, entry = cells.constant(0), cells.constant(np.nan)
        if cells.has(columns.duration):
            duration = cells.times(columns.duration, columns.unit)
            reject(np.isnan(duration), "missing duration", columns.duration, MEND_THE_ROW)
            reject(duration < 0, "negative duration", columns.duration, MEND_THE_ROW)
        left = self._has_left(cells, columns.event, yes_means_left=True)
        if labelled:
            reject(np.isnan(left), "missing event", columns.event, MEND_THE_ROW)
        if (name := columns.entry) and cells.has(name):
            entry = cells.times(name, columns.unit)
        if labelled and name:
            reject(np.isnan(entry), "missing entry", name, "Write 0 for no late entry.")
            reject(entry < 0, "negative entry", name, MEND_THE_ROW)
            reject(entry > duration, "entry after duration", name, "Both count from the start.")
        status = (left == 1) * np.int8(Status.LEFT)
        return Service(
            cells.constant(0), duration, *self._with_causes(status, cells, left == 1), entry
        )

    def join(self, rows: ServiceRows, labelled: bool) -> JoinedRows:
        return join_duration_rows(rows, self.schema.joined == "histories", labelled)

    @property
    def _columns(self) -> Durations:
        assert self.schema.columns.durations is not None
        return self.schema.columns.durations


SEAMS = Seams(DurationAndFlag, TableFeatures, SplitByCustomer)
