"""The user's own past scores (`backtest.scores`), as they stood on a date."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.config import Config
from churncore.errors import ChurncastError, shortened
from churncore.io.tables.parts import whole_table
from churncore.io.tables.reading import open_source
from churncore.outcomes.schema import ID
from churncore.parsing.dates import date_format_of, day_of
from churncore.parsing.ids import id_text
from churncore.parsing.profile import count_cells, number_reader

YOUR_SCORES = "your scores"
_AS_OF, _SCORE = "as_of", "score"


@dataclass(frozen=True)
class PastScores:
    """Dated scores, in which higher means likelier to leave."""

    ids: pa.Array
    days: Floats
    scores: dict[float, Floats]
    """By horizon."""

    @classmethod
    def read(cls, config: Config, horizons: list[float]) -> PastScores | None:
        """Read the config's `backtest.scores`, if it has any.

        Raises:
            ChurncastError: A column is missing, or a cell cannot be read.
        """
        if (path := config.backtest.scores) is None:
            return None
        data, parts = config.data, open_source(path, config.cloud.project)
        columns = {h: parts[0].find(f"churn_{h:g}") or parts[0].require(_SCORE) for h in horizons}
        numbers, id_name = list(dict.fromkeys(columns.values())), data.id or ID
        table = whole_table(parts, [id_name, _AS_OF, *numbers])
        form = date_format_of(path, {_AS_OF: count_cells(table[_AS_OF])}, data.date_format)
        cells = number_reader(table, numbers, parts[0], data.decimal, date_format=form)
        days, scores = cells.dates(_AS_OF), {h: cells.numbers(name) for h, name in columns.items()}
        if len(bad := np.flatnonzero(~cells.rejected.usable)):
            raise ChurncastError(
                f"{path}: {len(bad):,} rows have a date or a score that cannot be read, such as "
                f"that of {shortened(table[id_name][bad[0]].as_py())}."
            )
        return cls(id_text(table[id_name]), days, scores)

    def on(self, day: date, horizon: float, ids: pa.Array) -> Floats:
        """Return each id's latest score that is dated no later than `day`, or NaN."""
        scores = self.scores[horizon]
        rows = np.flatnonzero((self.days <= day_of(day)) & np.isfinite(scores))
        rows = rows[np.argsort(-self.days[rows], kind="stable")]
        places = pc.index_in(id_text(ids), self.ids.take(rows)).fill_null(len(rows)).to_numpy()
        return np.asarray(np.append(scores[rows], np.nan)[places])
