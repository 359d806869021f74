"""Scoring today's active customers for a contact list: each one's risk, value and contact cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from churncast.contact_list.customer_value import discounted_periods
from churncast.contact_list.suppression import refuse_rounded_ids
from churncast.scaffold.guess_columns import end_date_columns
from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.totals import Totals, customer_risks, risk_at, totals_of
from churncore.config import DecimalMark, Decision, Lifetime
from churncore.console import note
from churncore.errors import ChurncastError, suggestion
from churncore.feature_sources.inputs import Input, prediction_roles
from churncore.io.tables.parts import Part, Rows, concatenate_cells
from churncore.io.tables.where import where_columns
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Schema
from churncore.parsing.cells import CellReader
from churncore.parsing.ids import id_text
from churncore.parsing.profile import decimal_marks, profile_rows
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_category
from churncore.survival.predictor import Predictor
from serving.inputs.observations import over_rows
from serving.predictions import Scored, ScoringLog, merge_scoring_logs, score_rows

# These added columns cannot clash with a feature, since no feature's key starts with an underscore.
_IS_SCORED, _PERIODS, _SEGMENT, _PRICE = "_is_scored", "_periods", "_segment {}", "_price {}"
_AS_OF = b"as_of"


@dataclass(frozen=True)
class Prospects:
    """The candidates for a contact list. Each array has one entry per active customer.

    A value or a cost is NaN where the input has none.
    """

    customers: Observations
    as_of: date | None
    risk: Floats
    value: Floats
    cost: Floats
    outlook: Totals
    """The expected leavers and their value, summed over these customers."""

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
        _require_outcomes(table)
        named = [*self.decision.columns, *self.segments]
        for name in named:
            table.first_part.require(name)
        return named

    def of(self, rows: Rows, scored: Scored) -> pa.RecordBatch:
        """Add the risks, segments and price columns to a scored batch.

        Inactive rows are kept, since a row that ends a customer's history rules out their earlier
        rows.
        """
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
        places = pa.array(np.cumsum(is_active) - 1, mask=~is_active)
        added = {name: risks[name].take(places) for name in risks.schema.names}
        added |= {ID: id_text(scored.observations.batch[ID]), _IS_SCORED: is_active}
        added |= {_SEGMENT.format(name): as_category(rows.cells[name]) for name in self.segments}
        added |= {_PRICE.format(name): rows.cells[name] for name in decision.columns}
        batch = scored.observations.replaced(**added).batch
        return batch.replace_schema_metadata({_AS_OF: str(schema.as_of or "")})

    def gathered(
        self, batches: Sequence[pa.RecordBatch], source: Part, decimal: DecimalMark | None
    ) -> Prospects:
        """Combine the batches from `of` into prospects, with one row per active customer.

        Args:
            batches: The results of `of` for the whole input.
            source: The input's first part, for its name and columns.
            decimal: The decimal mark of the price columns, or None to detect it.

        Raises:
            ChurncastError: No active customer can be scored, or the end dates seem to be in the
                wrong column.
        """
        everyone = Observations(concatenate_cells(batches))
        customers = everyone.where(np.asarray(everyone.batch[_IS_SCORED]))
        if not customers:
            raise ChurncastError(f"{source.file} has no active customer that can be scored.")
        if not everyone.event.any():
            _refuse_ends_elsewhere(source, self.manifest.table)
        prices = self._prices(customers, source, decimal)
        value = prices.product(self.decision.worth)
        if isinstance(self.decision.value, Lifetime):
            value *= customers.column(_PERIODS)
        as_of = batches[0].schema.metadata[_AS_OF].decode()
        return Prospects(
            customers,
            as_of=date.fromisoformat(as_of) if as_of else None,
            risk=risk_at(customers.batch, self.manifest.horizons[0]),
            value=value,
            cost=prices.product(self.decision.cost),
            outlook=totals_of(customers.batch, self.manifest, np.nan_to_num(value)),
        )

    def _prices(
        self, customers: Observations, source: Part, decimal: DecimalMark | None
    ) -> CellReader:
        """A reader of the value and cost columns. Detecting their format takes all of the rows."""
        names = self.decision.columns
        cells = {name: customers.batch[_PRICE.format(name)] for name in names}
        batch = pa.record_batch(cells or {ID: customers.batch[ID]})
        rows = Rows(batch, source.file, np.arange(len(customers)))
        profile, trained = profile_rows(rows, None, names), self.manifest.table.decimals
        return CellReader(
            RejectedRows(rows), decimal_marks(profile, names, source, decimal, trained)
        )


def read_prospects(table: Input, predictor: Predictor, extract: ProspectExtract) -> Prospects:
    """Score an input's active customers in this process, and note the rows that were rejected."""

    def read(rows: Rows) -> tuple[pa.RecordBatch, ScoringLog]:
        scored, rejected = score_rows(rows, table, predictor, active_only=True)
        return extract.of(rows, scored), rejected

    results = list(over_rows(table, read, extract.columns(table)))
    if not results:
        raise ChurncastError(f"{table.first_part.file} has no rows.")
    if (rejected := merge_scoring_logs(log for _, log in results).unscored).examples:
        head = "Some rows cannot be scored, and are not contacted."
        note("\n".join([head, *rejected.explained()]))
    return extract.gathered([batch for batch, _ in results], table.first_part, table.decimal)


def _require_outcomes(table: Input) -> None:
    """Raise unless the input has the id and outcome columns, which tell who is still a customer."""
    part = table.first_part
    needed = [*prediction_roles(table.schema).items()]
    needed += [("data.where", name) for name in where_columns(table.schema.columns)]
    for role, name in needed:
        if not all(other.find(name) for other in table.parts):
            raise ChurncastError(
                f"{part.file} has no column {name!r}, which was the {role} column in training. "
                "Without it the list could hold the wrong customers, such as those who have left. "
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
