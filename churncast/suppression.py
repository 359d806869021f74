"""The customers who must never be contacted."""

import pyarrow as pa

from churncore.config import Decision
from churncore.errors import ChurncastError
from churncore.tables.sources import open_source
from churncore.values.ids import first_rounded_id, loose_id_text


def refuse_rounded_ids(ids: pa.Array, file: str) -> None:
    """Stop if some ids have lost digits, since a suppressed customer could then be contacted."""
    if example := first_rounded_id(ids):
        raise ChurncastError(
            f"{file}: the id {example} has lost its last digits, so decision.suppress cannot be "
            "matched by it. Export the ids again, as text."
        )


def suppressed_ids(decision: Decision, id_name: str, project: str | None) -> pa.Array:
    """The ids never to contact, as `loose_id_text` gives them."""
    if not isinstance(decision.suppress, str):
        return loose_id_text(pa.array(decision.suppress, pa.string()))
    parts = open_source(decision.suppress, project)
    names = parts[0].schema.names
    name = parts[0].find(id_name) or (names[0] if len(names) == 1 else parts[0].require(id_name))
    # A bare list has no header, so its first id has been taken for one.
    head = [pa.array([name])] if len(names) == 1 and not parts[0].find(id_name) else []
    listed = [*head, *(rows.cells[name] for part in parts for rows in part.read([name]))]
    for ids in listed:
        refuse_rounded_ids(ids, decision.suppress)
    return pa.concat_arrays([pa.array([], pa.string()), *map(loose_id_text, listed)])
