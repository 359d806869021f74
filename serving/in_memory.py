"""An input to predictions in this process, through the batch job's functions."""

import pyarrow as pa

from churncore.request import Request
from serving.inputs import Input
from serving.network import Network
from serving.observing import over_rows
from serving.predictions import merge_accounts, predict_rows


def predict_table(table: Input, network: Network, request: Request) -> tuple[pa.Table, list[str]]:
    """A prediction for every row, and what the user should know of them."""
    results = list(over_rows(table, lambda rows: predict_rows(rows, table, network, request)))
    account = merge_accounts(account for _, account in results)
    account.unscored.refuse_if_all(account.rows, table.first_part.file)
    notes = [*table.notes, *account.notes(network.manifest)]
    return pa.Table.from_batches(batch for batch, _ in results), notes
