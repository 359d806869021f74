"""The `data.durations` input: each row has a length of stay and a flag for having left."""

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.feature_sources.table import TableFeatures
from churncore.outcomes.definition import Outcomes
from churncore.outcomes.departure import Departure, greatest_in_group
from churncore.outcomes.kinds import Seams
from churncore.outcomes.observations import Observations
from churncore.parsing.cells import MEND_THE_ROW, CellReader
from churncore.splits.by_customer import SplitByCustomer

_MANY_CUSTOMERS = 0.1


class DurationAndFlag(Departure):
    """A customer has left, after their duration, if their event flag says so."""

    def read(self, cells: CellReader, labelled: bool) -> Outcomes:
        columns, reject = self.schema.columns.durations, cells.rejected.add
        assert columns is not None
        duration = entry = cells.constant(0)
        if cells.has(columns.duration):
            duration = cells.times(columns.duration, columns.unit)
            reject(np.isnan(duration), "missing duration", columns.duration, MEND_THE_ROW)
            reject(duration < 0, "negative duration", columns.duration, MEND_THE_ROW)
        left = self._has_left(cells, columns.event, yes_means_left=True)
        if labelled:
            reject(np.isnan(left), "missing event", columns.event, MEND_THE_ROW)
        if labelled and (name := columns.entry):
            entry = cells.times(name, columns.unit)
            reject(np.isnan(entry), "missing entry", name, "Write 0 for no late entry.")
            reject(entry < 0, "negative entry", name, MEND_THE_ROW)
            reject(entry > duration, "entry after duration", name, "Both count from the start.")
            reject((entry == duration) & (entry > 0), "never observed", name)
        censor_time = cells.constant(np.nan)
        if labelled and (name := columns.censor_time):
            censor_time = cells.times(name, columns.unit)
            too_early = ~(censor_time >= duration)
            reject(too_early, "censor_time missing or before duration", name, MEND_THE_ROW)
        return Outcomes(entry, duration, left == 1, censor_time)

    def _open_rows(self, rows: Observations, customers: Ints) -> tuple[Bools, list[Floats]]:
        # A customer's rows are either one history, in which only the last row says that they
        # left, or separate spells as a customer. With spells, few customers would have several
        # rows with no event, so many such customers mean that the rows are histories.
        repeated = (np.bincount(customers) > 1).sum()
        is_history = (np.bincount(customers, rows.active) > 1).sum() > _MANY_CUSTOMERS * repeated
        closing = rows.event & (is_history | (rows.entry > 0))
        is_closed = greatest_in_group(rows.duration, customers, closing) >= rows.duration
        return rows.active & ~is_closed, [rows.duration] if is_history else []


SEAMS = Seams(DurationAndFlag, TableFeatures, SplitByCustomer)
