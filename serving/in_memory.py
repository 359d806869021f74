"""A table in memory to predictions, through the batch job's functions but without Beam or files."""

import pyarrow as pa

from churncore.console import note
from churncore.faults import FaultCounts
from churncore.observations import Observations, concatenate, observe, text_ids
from churncore.parallel import ordered_map
from churncore.request import Request
from churncore.schema import Schema
from churncore.tables.parts import Part
from serving.inputs import input_names, input_schema, survey_input
from serving.network import Network
from serving.predictions import Account, input_notes, merge_accounts, predict_rows


def predict_table(part: Part, network: Network, request: Request) -> pa.Table:
    """A prediction for every row."""
    schema = _schema(part, network.manifest.table, request)
    batches = part.read(input_names(schema, part))
    results = list(ordered_map(lambda rows: predict_rows(rows, schema, network, request), batches))
    account = merge_accounts(account for _, account in results)
    account.refuse_if_empty(part.file)
    for text in (*input_notes(schema, part), *account.notes(network.manifest)):
        note(text)
    return pa.Table.from_batches(batch for batch, _ in results)


def observe_table(
    part: Part, trained: Schema, request: Request, labelled: bool
) -> tuple[Observations, pa.Array]:
    """An observation for every row, and the reason against each that cannot be used, or null."""
    schema = _schema(part, trained, request)
    names = input_names(schema, part)
    if labelled:
        names = list(dict.fromkeys([*names, *schema.columns.outcome.columns.values()]))
    name = schema.columns.id
    results = [
        observe(rows, schema, text_ids(rows, name, False), labelled) for rows in part.read(names)
    ]
    dropped = sum((faults.count() for _, faults in results), FaultCounts())
    Account(sum(len(some) for some, _ in results), dropped).refuse_if_empty(part.file)
    if dropped.counts:
        note(f"Rows that cannot be used: {dropped}.")
    reasons = pa.concat_arrays([faults.reasons for _, faults in results])
    return concatenate([observations for observations, _ in results]), reasons


def _schema(part: Part, trained: Schema, request: Request) -> Schema:
    return input_schema(survey_input(part, trained), trained, part, request)
