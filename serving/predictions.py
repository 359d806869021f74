"""Rows to predictions, and an account of how they went."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.faults import FaultCounts
from churncore.manifest import Manifest
from churncore.observations import Observations, observe, typed_ids
from churncore.outlook import Outlook, outlook_of
from churncore.readout import facing_forward, range_notes, read_out, scheduled_ends
from churncore.request import Request, WithOutlook
from churncore.schema import ID
from churncore.tables.parts import Rows
from churncore.tables.pieces import Piece
from serving.explanations import member_range, reasons
from serving.inputs import Input
from serving.network import Network
from serving.surprises import Surprises, count_surprises, describe


@dataclass(frozen=True)
class Account:
    """How some rows were scored. Those of an input's parts add up."""

    rows: int = 0
    unscored: FaultCounts = field(default_factory=FaultCounts)
    surprises: Surprises | None = None
    pieces: tuple[Piece, ...] = ()
    """Where a batch job left the predictions."""
    outlook: Outlook | None = None

    def __add__(self, other: "Account") -> "Account":
        return Account(
            self.rows + other.rows,
            self.unscored + other.unscored,
            _sum(self.surprises, other.surprises),
            self.pieces + other.pieces,
            _sum(self.outlook, other.outlook),
        )

    def notes(self, manifest: Manifest) -> Iterator[str]:
        """What the user should know about the predictions."""
        if self.unscored.counts:
            yield f"Not scored, with the reason in `note`: {self.unscored}."
        if self.surprises:
            yield from describe(self.surprises, manifest)


def _sum(first: Any, second: Any) -> Any:
    return first + second if first and second else first or second


def merge_accounts(accounts: Iterable[Account]) -> Account:
    """The account of all these rows."""
    return sum(accounts, Account())


def predict_rows(
    rows: Rows, table: Input, network: Network, request: Request
) -> tuple[pa.RecordBatch, Account]:
    """A prediction for every row. One that cannot be scored says why."""
    name = table.schema.columns.id
    ids = typed_ids(rows, name, table.several_files)
    observations, faults = observe(rows, table.schema, ids, labelled=False)
    id_name = name if name and name in rows.cells.schema.names else ID
    batch, account = predict_observations(
        observations, network, request, id_name, faults.reasons, table.schema.as_of
    )
    return batch, account + Account(unscored=faults.count())


def predict_observations(
    observations: Observations,
    network: Network,
    request: Request,
    id_name: str,
    faults: pa.Array | None = None,
    as_of: date | None = None,
) -> tuple[pa.RecordBatch, Account]:
    """A prediction for each observation that has no fault, and their account."""
    manifest = network.manifest
    observations = facing_forward(observations, manifest.table)
    faults = pa.nulls(len(observations), pa.string()) if faults is None else faults
    scored = np.asarray(faults.is_null())
    inputs = network.inputs(observations.where(scored))
    active = scored & observations.active
    curves = network.curves(inputs)
    columns = read_out(curves, observations, scored, manifest)
    for asked, add in ((request.spread, member_range), (request.explain, reasons)):
        if asked:
            columns |= add(network, observations.where(active), active)
    notes = range_notes(observations, manifest)
    if as_of and observations.days_to_scheduled_end is not None:
        dates = scheduled_ends(observations, as_of).cast(pa.string())
        ending = pc.utf8_replace_slice(dates, 0, 0, "scheduled to leave on ")
        notes = pc.if_else(active, pc.coalesce(ending, notes), notes)
    columns["note"] = pc.coalesce(faults, notes)
    ids = {ID if id_name in columns else id_name: observations.batch[ID]}
    account = Account(len(scored), surprises=count_surprises(inputs, manifest))
    if isinstance(request, WithOutlook):
        outlook = outlook_of(curves.where(active[scored]), observations.where(active), manifest)
        account += Account(outlook=outlook)
    return pa.record_batch(ids | columns), account
