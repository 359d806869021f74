"""What has changed since the last contact list: who is new, who dropped off, and why risks moved.

Each list's folder keeps the risks and features of all active customers, for the next list to be
compared with. Only those of the last two dates are kept.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.contact_list.prospects import Prospects
from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.action_list import LISTS
from churncore.artifacts.manifest import Manifest
from churncore.io import storage
from churncore.io.tables.parts import Part, rows_at, whole_table
from churncore.io.tables.reading import open_source
from churncore.io.tables.writing import publish_table
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Stored
from churncore.parsing.text import as_category
from churncore.survival.predictor import Predictor
from serving.reasons.effects import reason_for_change

_SCORES, _SCORES_NAME = "scores-{}.parquet", re.compile(r"scores-(\d{4}-\d\d-\d\d)\.parquet")
_LISTED, _RISK, _FEATURE = "listed", "churn_{:g}", "{} feature: {}"
_SHOWN = 10


class DroppedOff(Stored):
    """A customer who was on the last list, and is not on this one."""

    id: str
    why: str
    previous_risk: float | None
    risk: float | None


class ListChanges(Stored):
    """How a list differs from the last one of an earlier date. The holdout counts as listed."""

    since: date
    new: int
    kept: int
    dropped_off: dict[str, int]
    """How many are no longer listed, by the reason."""
    riskiest: list[DroppedOff]
    """Those of them whose risk was highest."""


@dataclass(frozen=True)
class EarlierScores:
    """The customers who were active when the last list was made, matched with today's."""

    day: date
    parts: list[Part]
    """Their file, from which features are read as they are needed."""
    table: pa.RecordBatch
    """Their ids, their risks and whether they were listed."""
    places: pa.Array
    """Each of today's prospects' row in `table`, or null."""
    horizon: float

    @classmethod
    def within(cls, output: str, prospects: Prospects, horizon: float) -> EarlierScores | None:
        """Read the latest scores of a date before the prospects', if the output folder has any."""
        if (day := _previous_date(output, prospects)) is None:
            return None
        parts = open_source(storage.join(output, LISTS, _SCORES.format(day)))
        names = [n for n in (ID, _LISTED, _RISK.format(horizon)) if n in parts[0].schema.names]
        table = whole_table(parts, names)
        places = pc.index_in(prospects.customers.batch[ID], table[ID])
        return cls(day, parts, table, places, horizon)

    @property
    def risk(self) -> Floats:
        """The risk of each row of `table`, or NaN if that list had another horizon."""
        name = _RISK.format(self.horizon)
        has_risk = name in self.table.schema.names
        return np.asarray(self.table[name]) if has_risk else np.full(len(self.table), np.nan)

    @property
    def was_listed(self) -> Bools:
        """Whether each of today's prospects was on that list."""
        return np.asarray(self.table[_LISTED].take(self.places).fill_null(False))

    def cells(self, names: list[str], places: pa.Array) -> pa.RecordBatch:
        """Read some columns of the rows at `places`. A null place gives a row of nulls."""
        batches = (rows.cells for part in self.parts for rows in part.read([ID, *names]))
        cells = rows_at(batches, places.fill_null(0).to_numpy())
        return cells.take(pa.array(np.arange(len(places)), mask=np.asarray(places.is_null())))

    def dropped_off(
        self, prospects: Prospects, listed: Bools, barred: dict[str, Bools]
    ) -> pa.Table:
        """List those who were on that list and are not on today's, the riskiest first.

        Args:
            prospects: Today's active customers.
            listed: Which of them are on today's list.
            barred: Masks of those who could not be listed, by the reason.
        """
        rows = np.flatnonzero(self.table[_LISTED])
        rows = rows[np.argsort(-self.risk[rows], kind="stable")]
        today = pc.index_in(self.table[ID].take(rows), prospects.customers.batch[ID])
        today = today.fill_null(-1).to_numpy()
        risk = np.where(today < 0, np.nan, prospects.risk[today])
        cases = {
            "no longer active": today < 0,
            **{why: mask[today] for why, mask in barred.items()},
        }
        cases["their risk fell"] = risk < self.risk[rows]
        columns = {
            ID: self.table[ID].take(rows),
            "why": np.select(list(cases.values()), list(cases), "others now gain more"),
            "previous_risk": pa.array(self.risk[rows], pa.float32(), from_pandas=True),
            "risk": pa.array(risk.astype(np.float32), from_pandas=True),
        }
        return pa.table(columns).filter((today < 0) | ~listed[today])

    def changes(self, listed: Bools, dropped_off: pa.Table) -> ListChanges:
        """Count the differences from today's list, given the result of `dropped_off`."""
        kept = int((listed & self.was_listed).sum())
        return ListChanges(
            since=self.day,
            new=int(listed.sum()) - kept,
            kept=kept,
            dropped_off=dict(Counter(dropped_off["why"].to_pylist()).most_common()),
            riskiest=dropped_off[:_SHOWN].rename_columns({ID: "id"}).to_pylist(),
        )


def change_columns(
    earlier: EarlierScores | None,
    customers: Observations,
    risk: Floats,
    rows: Ints,
    predictor: Predictor,
) -> dict[str, Any]:
    """Return the columns of `actions.csv` that compare some customers with the last list.

    `customers` and `risk` are those of the prospects at the indices `rows`.
    """
    names = (
        "is_new",
        f"previous_{_RISK.format(predictor.manifest.horizons[0])}",
        "reason_for_change",
    )
    if earlier is None:
        kinds = pa.bool_(), pa.float32(), pa.string()
        return {name: pa.nulls(len(rows), kind) for name, kind in zip(names, kinds, strict=True)}
    places = earlier.places.take(rows)
    previous = pa.array(earlier.risk, pa.float32(), from_pandas=True).take(places)
    # A feature that the last model lacked keeps today's value, and so explains nothing.
    stored = {_FEATURE.format(f.kind, f.name): f for f in predictor.manifest.table.features}
    known = [name for name in stored if name in earlier.parts[0].schema.names]
    cells, features = earlier.cells(known, places), {}
    for name in known:
        feature, values = stored[name], cells[name]
        is_number = feature.kind == "number"
        features[feature.key] = values.fill_null(np.nan) if is_number else as_category(values)
    moves = risk - previous.to_numpy(zero_copy_only=False)
    reason = reason_for_change(predictor, customers, customers.replaced(**features), moves)
    return dict(zip(names, (~earlier.was_listed[rows], previous, reason), strict=True))


def keep_scores(output: str, prospects: Prospects, chosen: Ints, manifest: Manifest) -> None:
    """Store today's risks and features for the next list, and delete those that none will need."""
    folder, previous = storage.join(output, LISTS), _previous_date(output, prospects)
    listed = np.isin(np.arange(len(prospects.risk)), chosen)

    def batches() -> Iterator[pa.RecordBatch]:
        end = 0
        for batch in (customers.batch for customers in prospects.batches()):
            rows = slice(end, end := end + len(batch))
            columns = {ID: batch[ID], _LISTED: listed[rows]}
            columns[_RISK.format(manifest.horizons[0])] = prospects.risk[rows].astype(np.float32)
            features = manifest.table.features
            yield pa.record_batch(
                columns | {_FEATURE.format(f.kind, f.name): batch[f.key] for f in features}
            )

    path = storage.join(folder, _SCORES.format(prospects.as_of or date.today()))
    publish_table(path, next(batches()).schema, batches())
    for day in _dates(output):
        if previous and day < previous:
            storage.delete(storage.join(folder, _SCORES.format(day)))


def _dates(output: str) -> list[date]:
    found = map(_SCORES_NAME.fullmatch, storage.files_in(storage.join(output, LISTS)))
    return [date.fromisoformat(match[1]) for match in found if match]


def _previous_date(output: str, prospects: Prospects) -> date | None:
    today = prospects.as_of or date.today()
    return max((day for day in _dates(output) if day < today), default=None)
