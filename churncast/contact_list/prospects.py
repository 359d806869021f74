"""Scoring today's active customers for a contact list: each one's risk, value and contact cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from churncast.contact_list.by_cause import for_each_cause
from churncast.contact_list.customer_value import discounted_periods
from churncast.contact_list.suppression import refuse_rounded_ids
from churncast.scaffold.guess_columns import end_date_columns
from churncore.arrays import Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.totals import (
    Totals,
    cause_risks_at,
    customer_risks,
    risk_at,
    risk_columns,
    totals_of,
)
from churncore.config import DecimalMark, Decision, Lifetime
from churncore.console import note
from churncore.errors import ChurncastError, suggestion
from churncore.feature_sources.inputs import Input, prediction_roles
from churncore.io.tables.parts import Part, Rows, concatenate_cells, rows_at
from churncore.io.tables.spill import SpilledBatch, read_spilled, spill_batch
from churncore.io.tables.where import where_columns
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.cells import CellReader
from churncore.parsing.ids import id_text
from churncore.parsing.profile import number_reader
from churncore.parsing.text import as_category
from churncore.survival.predictor import Predictor
from serving.inputs.observations import over_rows
from serving.predictions import Scored, ScoringLog, score_rows

# These added columns cannot clash with a feature, since no feature's key starts with an underscore.
_PERIODS, _SEGMENT, _PRICE = "_periods", "_segment {}", "_price {}"
_AS_OF, _HAS_LEAVERS = b"as_of", b"has_leavers"


@dataclass(frozen=True)
class Prospects:
    """The candidates for a contact list. Each array has one entry per active customer.

    A value or a cost is NaN where the input has none.
    """

    customers: Observations
    """Their ids, outcomes and segments. Their features stay in `pieces`."""
    pieces: list[SpilledBatch]
    """The same customers in batches, with all their columns."""
    as_of: date | None
    risk: Floats
    cause_risks: dict[str, Floats]
    """The parts of `risk` that are due to each of the model's causes, if it has any."""
    value: Floats
    cost: Floats
    """With a cost for each cause, that of the customer's likeliest."""
    outlook: Totals
    """The expected leavers and their value, summed over these customers."""

    def batches(self) -> Iterator[Observations]:
        """Yield all the customers with their features, in order."""
        return map(Observations, read_spilled(self.pieces))

    def with_features(self, rows: Ints) -> Observations:
        """Return some of the customers with their features."""
        return Observations(rows_at(read_spilled(self.pieces), rows))

    def saves(self, save_rate: float | dict[str, float]) -> Floats:
        """The probability that a contact keeps each customer, who would otherwise have left."""
        if not isinstance(save_rate, dict):
            return self.risk * save_rate
        rates = for_each_cause(save_rate, list(self.cause_risks), "save_rate")
        return np.asarray(np.array(rates) @ list(self.cause_risks.values()))

    def cause_columns(self, horizon: float, rows: Ints) -> dict[str, Any]:
        """Some customers' `likely_cause` and their risk by cause, if the model has causes."""
        if not self.cause_risks:
            return {}
        risks = {f"churn_{horizon:g}_{name}": risk[rows] for name, risk in self.cause_risks.items()}
        likeliest = np.argmax(list(risks.values()), axis=0)
        return {"likely_cause": pa.array(list(self.cause_risks)).take(likeliest), **risks}

    def segment(self, name: str) -> pa.DictionaryArray:
        """Each customer's value in a column that is among `ProspectExtract.segments`."""
        return self.customers.batch[_SEGMENT.format(name)]


@dataclass(frozen=True)
class ProspectExtract:
    """Takes what a decision needs from each scored batch, in this process or in a batch job.

    Attributes:
        decision: The config's `decision` section.
        segments: The columns that contacts are capped or broken down by.
        manifest: The model's manifest, with the decision's horizon as its only one.
    """

    decision: Decision
    segments: Sequence[str]
    manifest: Manifest

    def columns(self, table: Input) -> list[str]:
        """Check the input's columns, and name those that the decision needs besides the model's."""
        require_outcomes(table)
        named = [*self.decision.columns, *self.segments]
        for name in named:
            table.first_part.require(name)
        return named

    def of(self, rows: Rows, scored: Scored) -> pa.RecordBatch:
        """Return a scored batch's active customers, with their risks, segments and prices."""
        decision, schema, is_active = self.decision, scored.schema, scored.is_active
        if decision.suppress and schema.columns.id:
            refuse_rounded_ids(rows.cells[schema.columns.id], rows.file)
        active = scored.observations.where(is_active)
        risks = customer_risks(scored.active_curves, active, self.manifest)
        if isinstance(decision.value, Lifetime):
            periods = discounted_periods(
                scored.active_curves, active, decision.value, self.manifest
            )
            risks = risks.append_column(_PERIODS, pa.array(periods))
        added = {name: risks[name] for name in risks.schema.names} | {ID: id_text(active.batch[ID])}
        cells = {
            name: rows.cells[name].filter(is_active) for name in (*self.segments, *decision.columns)
        }
        added |= {_SEGMENT.format(name): as_category(cells[name]) for name in self.segments}
        added |= {_PRICE.format(name): cells[name] for name in decision.columns}
        facts = {
            _AS_OF: str(schema.as_of or ""),
            _HAS_LEAVERS: "yes" if scored.observations.event.any() else "",
        }
        return active.replaced(**added).batch.replace_schema_metadata(facts)

    def gathered(
        self, pieces: list[SpilledBatch], source: Part, decimal: DecimalMark | None
    ) -> Prospects:
        """Combine the batches from `of` into prospects, with one row per active customer.

        Args:
            pieces: The results of `of` for the whole input, which must last as long as the result.
            source: The input's first part, for its name and columns.
            decimal: The decimal mark of the price columns, or None to detect it.

        Raises:
            ChurncastError: No active customer can be scored, or the end dates seem to be in the
                wrong column.
        """
        horizon, causes = self.manifest.horizons[0], self.manifest.table.causes
        held = [ID, *risk_columns(horizon, causes), *map(_SEGMENT.format, self.segments)]
        held += dict.fromkeys([_PERIODS, *map(_PRICE.format, self.decision.columns)])
        batches, facts = [], []
        for batch in read_spilled(pieces):
            facts.append(batch.schema.metadata)
            # Selecting columns would keep the whole batch in memory, so they are copied.
            batches.append(pa.concat_batches([Observations(batch).outcomes(*held).batch]))
        customers = Observations(_moved_into_one(batches))
        if not customers:
            raise ChurncastError(f"{source.file} has no active customer that can be scored.")
        if not any(own[_HAS_LEAVERS] for own in facts):
            _refuse_ends_elsewhere(source, self.manifest.table)
        prices = self._prices(customers, source, decimal)
        value = prices.product(self.decision.worth)
        if isinstance(self.decision.value, Lifetime):
            value *= customers.column(_PERIODS)
        as_of = facts[0][_AS_OF].decode()
        cause_risks = cause_risks_at(customers.batch, horizon, causes)
        if isinstance(self.decision.cost, dict):
            costs = [
                prices.product(one) for one in for_each_cause(self.decision.cost, causes, "cost")
            ]
            cost = np.choose(np.argmax(list(cause_risks.values()), axis=0), costs)
        else:
            cost = prices.product(self.decision.cost)
        return Prospects(
            customers,
            pieces,
            as_of=date.fromisoformat(as_of) if as_of else None,
            risk=risk_at(customers.batch, horizon),
            cause_risks=cause_risks,
            value=value,
            cost=cost,
            outlook=reduce(add, self._totals(pieces, np.nan_to_num(value))),
        )

    def _totals(self, pieces: list[SpilledBatch], value: Floats) -> Iterator[Totals]:
        for batch in read_spilled(pieces):
            yield totals_of(batch, self.manifest, value[: len(batch)])
            value = value[len(batch) :]

    def _prices(
        self, customers: Observations, source: Part, decimal: DecimalMark | None
    ) -> CellReader:
        """A reader of the value and cost columns. Detecting their format takes all of the rows."""
        names = self.decision.columns
        cells = {name: customers.batch[_PRICE.format(name)] for name in names}
        batch = pa.record_batch(cells or {ID: customers.batch[ID]})
        return number_reader(batch, names, source, decimal, self.manifest.table.decimals)


def _moved_into_one(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Concatenate batches a column at a time, letting go of each column once it is copied."""
    pieces = {name: [batch.select([name]) for batch in batches] for name in batches[0].schema.names}
    batches.clear()
    return pa.record_batch({name: concatenate_cells(pieces.pop(name))[0] for name in list(pieces)})


def read_prospects(
    table: Input, predictor: Predictor, extract: ProspectExtract, folder: str
) -> Prospects:
    """Score an input's active customers in this process, and keep their features in `folder`."""

    def read(rows: Rows) -> tuple[pa.RecordBatch, ScoringLog]:
        scored, rejected = score_rows(rows, table, predictor, active_only=True)
        return extract.of(rows, scored), rejected

    pieces, scoring_log = [], ScoringLog()
    for number, (batch, batch_log) in enumerate(over_rows(table, read, extract.columns(table))):
        pieces.append(spill_batch(batch, folder, "", 0, number))
        scoring_log += batch_log
    if not pieces:
        raise ChurncastError(f"{table.first_part.file} has no rows.")
    if (rejected := scoring_log.unscored).examples:
        head = "Some rows cannot be scored, and are not contacted."
        note("\n".join([head, *rejected.explained()]))
    return extract.gathered(pieces, table.first_part, table.decimal)


def require_outcomes(table: Input) -> None:
    """Raise unless the input has the id and outcome columns, which tell who is still a customer."""
    part = table.first_part
    needed = [*prediction_roles(table.schema).items()]
    needed += [("data.where", name) for name in where_columns(table.schema.columns)]
    for role, name in needed:
        if not all(other.find(name) for other in table.parts):
            raise ChurncastError(
                f"{part.file} has no column {name!r}, which was the {role} column in training. "
                "Without it the result could hold the wrong customers, such as past leavers. "
                f"Add it, or give it that name. {suggestion(name, part.schema.names)}"
            )


def _refuse_ends_elsewhere(part: Part, schema: Schema) -> None:
    """For an input that shows no leaver, raise if another column seems to hold end dates."""
    if (end := schema.columns.outcome.columns.get("end")) is None:
        return
    if others := [name for name in end_date_columns(part) if name != part.find(end)]:
        raise ChurncastError(
            f"{part.file}: nobody has left according to {end!r}, but {others[0]!r} seems to hold "
            f"end dates. If it does, move them to {end!r}. If not, remove or rename it."
        )
