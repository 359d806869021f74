"""The suppression list (`decision.suppress`): customers who must never be contacted."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Bools
from churncore.config import Decision
from churncore.console import note
from churncore.errors import ChurncastError, shortened
from churncore.io.tables.parts import Part
from churncore.io.tables.reading import open_source, source_files
from churncore.parsing.ids import first_rounded_id, loose_id_text


def refuse_rounded_ids(ids: pa.Array, file: str) -> None:
    """Raise if an id has lost digits, since a suppressed customer could then be contacted."""
    if example := first_rounded_id(ids):
        raise ChurncastError(
            f"{file}: the id {example} has lost its last digits, so decision.suppress cannot be "
            "matched by it. Export the ids again, as text."
        )


def suppressed_ids(decision: Decision, id_name: str, project: str | None) -> pa.Array:
    """Read the ids in `decision.suppress`, normalised by `loose_id_text`.

    Args:
        decision: The config's section, whose `suppress` is a list of ids or a table's location.
        id_name: The table's id column. A file with a single column needs no header.
        project: The Google Cloud project, for a table in BigQuery.
    """
    if not isinstance(decision.suppress, str):
        return loose_id_text(pa.array(decision.suppress, pa.string()))
    listed = [ids for part in _files(decision.suppress, project) for ids in _ids_in(part, id_name)]
    for ids in listed:
        refuse_rounded_ids(ids, decision.suppress)
    return pa.concat_arrays([pa.array([], pa.string()), *map(loose_id_text, listed)])


def are_suppressed(ids: pa.Array, barred: pa.Array) -> Bools:
    """Whether each id is in `barred`, the result of `suppressed_ids`.

    Raises:
        ChurncastError: No id matches, and the list seems to hold another kind of identifier.
    """
    # It is better to suppress one too many than one too few.
    ids = loose_id_text(ids)
    found = np.asarray(pc.is_in(ids, barred))
    if found.any() or not len(barred):
        return found
    unlike = pc.invert(pc.is_in(_form_of(barred), pc.unique(_form_of(ids))))
    # One id of another form is allowed, since it may be a header.
    if unlike.true_count > max(1, len(barred) / 2):
        raise ChurncastError(
            f"decision.suppress matches no active customer, and its ids, such as "
            f"{shortened(barred.filter(unlike)[-1].as_py())}, are not written like theirs, such as "
            f"{shortened(ids[0].as_py())}. List the values of the id column."
        )
    note(f"None of the {len(barred):,} suppressed ids is an active customer's.")
    return found


def _files(source: str, project: str | None) -> list[Part]:
    """Open the suppression list's files one by one, since each may lack a header."""
    return [
        part for file in source_files(source) or [source] for part in open_source(file, project)
    ]


def _ids_in(part: Part, id_name: str) -> list[pa.Array]:
    if len(part.schema) > 1 or part.find(id_name):
        return [rows.cells[id_name] for rows in part.read([id_name])]
    # A bare list has no header, so its first id has been taken for one.
    (first,) = part.schema.names
    return [pa.array([first]), *(rows.cells[first] for rows in part.read([first]))]


def _form_of(ids: pa.Array) -> pa.Array:
    """The pattern of each id: its digits are removed, and each run of letters becomes "a"."""
    return pc.replace_substring_regex(pc.replace_substring_regex(ids, r"\d", ""), r"\pL+", "a")
