"""Today's active customers, each with their risk, their worth and what a contact would cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from churncast.suppression import refuse_rounded_ids
from churncore.arrays import Bools, Floats
from churncore.config import Decision, Lifetime
from churncore.console import note
from churncore.current_rows import current_rows
from churncore.curves import Curves, Remaining
from churncore.errors import ChurncastError, suggestion
from churncore.faults import FaultCounts, Faults
from churncore.manifest import Manifest
from churncore.observations import Observations, concatenate
from churncore.outcomes import OutcomeReader, days_in
from churncore.outlook import Outlook, outlook_of
from churncore.parallel import ordered_map
from churncore.readout import churn_within, facing_forward, from_now
from churncore.schema import Feature, Schema
from churncore.tables.parts import Rows
from churncore.values.text import as_category
from serving.inputs import Input, prediction_roles, with_numbers
from serving.observing import observe_rows, over_rows

if TYPE_CHECKING:
    from serving.network import Network

# No feature's key starts with an underscore.
_WORTH, _COST, _SEGMENT = "_worth", "_cost", "_segment {}"
ROWS_AT_ONCE = 65_536


@dataclass(frozen=True)
class Prospects:
    """A row for each active customer. A value or a cost is NaN where the input has none."""

    customers: Observations
    risk: Floats
    value: Floats
    outlook: Outlook

    @property
    def cost(self) -> Floats:
        """That of a contact."""
        return self.customers.column(_COST)

    def segment(self, name: str) -> pa.DictionaryArray:
        """One of the columns that were asked for as segments."""
        return self.customers.batch[_SEGMENT.format(name)]


def read_prospects(
    table: Input, network: "Network", decision: Decision, segments: Sequence[str]
) -> Prospects:
    """Score an input at the network's one horizon."""
    manifest = network.manifest
    _require_outcomes(table)
    customers = _active(table, decision, segments)

    def score(first: int) -> tuple[Floats, Floats, Outlook]:
        some = Observations(customers.batch[first : first + ROWS_AT_ONCE])
        curves = network.curves(network.inputs(some))
        risk = churn_within(from_now(curves, some), manifest.horizons[0], manifest.table)
        value = some.column(_WORTH)
        if isinstance(decision.value, Lifetime):
            value = value * _periods(curves, some.duration, decision.value, manifest)
        return risk, value, outlook_of(curves, some, manifest, np.nan_to_num(value))

    risks, values, outlooks = zip(
        *ordered_map(score, range(0, len(customers), ROWS_AT_ONCE)), strict=True
    )
    return Prospects(
        customers, np.concatenate(risks), np.concatenate(values), reduce(add, outlooks)
    )


def period_of(lifetime: Lifetime, schema: Schema) -> float:
    """The margin's period in the model's unit of time."""
    if schema.log:
        raise ChurncastError(
            "decision.value: a log's model gives the next transaction, and no lifetime. Use a "
            "product such as `recent_spend * 0.3`."
        )
    if not isinstance(lifetime.per, str):
        return lifetime.per
    if (unit := days_in(schema.columns.outcome.unit)) is None:
        raise ChurncastError(
            "decision.value.per: set data.durations.unit, or give `per` as a number."
        )
    return (days_in(lifetime.per) or 1) / unit


def value_meaning(decision: Decision, manifest: Manifest) -> str:
    """What a customer's value is, in words that can follow "a gain in"."""
    product = " * ".join(f if isinstance(f, str) else f"{f:g}" for f in decision.worth)
    if not isinstance(lifetime := decision.value, Lifetime):
        return f"customer value ({product} for each customer)"
    unit = manifest.table.columns.outcome.unit or "units of time"
    period = lifetime.per if isinstance(lifetime.per, str) else f"{lifetime.per:g} {unit}"
    limit = lifetime.limit or manifest.intervals[-1]
    return f"lifetime value ({product} per {period}, discounted, over up to {limit:,.0f} {unit})"


def _periods(curves: Curves, tenure: Floats, lifetime: Lifetime, manifest: Manifest) -> Floats:
    """The discounted periods that lie ahead of one who is kept through the horizon."""
    period, unit = period_of(lifetime, manifest.table), days_in(manifest.table.columns.outcome.unit)
    rate = np.log1p(lifetime.discount_rate) / (365.25 / unit if unit else period)
    kept = Remaining.after(curves, tenure + manifest.horizons[0])
    return kept.lifetime(lifetime.limit or manifest.intervals[-1], float(rate)) / period


def _active(table: Input, decision: Decision, segments: Sequence[str]) -> Observations:
    numbers = decision.columns
    for name in (
        name
        for name in (*numbers, *segments)
        if table.schema.log and not table.first_part.find(name)
    ):
        known = [feature.name for feature in table.schema.features]
        raise ChurncastError(
            f"decision: {name!r} is no attribute, and no feature of the log. "
            f"{suggestion(name, known)}"
        )
    roles = table.schema.columns.outcome.columns
    dated = [
        n for r, n in roles.items() if r in ("entry", "observed_from") and table.first_part.find(n)
    ]
    priced = with_numbers(table, [Feature(name=name, key=name, kind="number") for name in numbers])

    def read(rows: Rows) -> tuple[Observations, Bools, FaultCounts]:
        if decision.suppress and (name := table.schema.columns.id):
            refuse_rounded_ids(rows.cells[name], rows.file)
        some, faults = observe_rows(rows, table, labelled=False)
        reader = OutcomeReader(priced, faults, labelled=False)
        added = {_SEGMENT.format(name): as_category(rows.cells[name]) for name in segments}
        added |= {_WORTH: reader.product(decision.worth), _COST: reader.product(decision.cost)}
        if dated:
            added["entry"] = OutcomeReader(table.schema, Faults(rows), labelled=True).read().entry
        some = facing_forward(some, table.schema).replaced(**added)
        return some, faults.usable, faults.count()

    results = list(over_rows(table, read, [*numbers, *segments, *dated]))
    dropped = sum((counts for *_, counts in results), FaultCounts())
    if dropped.counts:
        note(
            "\n".join(["Some rows cannot be scored, and are not contacted.", *dropped.explained()])
        )
    if results:
        everyone = concatenate([some for some, *_ in results])
        current = current_rows(everyone, table.schema)
        if repeats := int((everyone.active & ~current).sum()):
            note(f"{repeats:,} rows are passed over, since a later row has the same customer.")
        if active := everyone.where(current & np.concatenate([usable for _, usable, _ in results])):
            return active
    raise ChurncastError(f"{table.first_part.file} has no active customer that can be scored.")


def _require_outcomes(table: Input) -> None:
    """Stop unless the input says who each customer is, and whether they are still one."""
    part = table.first_part
    # The end date says who has left, so the flag that was checked against it may be absent.
    needed = {r: n for r, n in prediction_roles(table.schema).items() if r != "active"}
    for role, name in needed.items():
        if not table.schema.log and not all(one.find(name) for one in table.parts):
            raise ChurncastError(
                f"{part.file} has no column {name!r}, which was the {role} column in training. "
                "Without it the list could hold the wrong customers, such as those who have left. "
                f"Add it, or give it that name. {suggestion(name, part.schema.names)}"
            )
