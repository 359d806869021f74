"""Rows that repeat another cell for cell, id included, as a join or a double export leaves them.

Without an id, equal rows may be different customers, so none is dropped.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.draws import draws
from churncore.parallel import ordered_map
from churncore.tables.parts import Part, Rows
from churncore.values.text import as_text
from preprocessor.first_pass import Job


@dataclass(frozen=True)
class Suspects:
    """Rows of one file whose customer has other rows too."""

    file: str
    positions: Ints
    hashes: Floats


def find_suspects(_: int, part: Part, repeated: Floats, job: Job) -> list[Suspects]:
    """Hash the rows of those customers. With none, the part is not read."""
    if not len(repeated) or job.columns.id is None:
        return []
    names = sorted((name for name in part.schema.names if not part.is_nested(name)), key=str.lower)
    id_name = part.require(job.columns.id)

    def suspects(rows: Rows) -> Suspects:
        own = draws(job.ids(rows), job.settings.seed)
        nearest = repeated[np.searchsorted(repeated[:-1], own)]
        some = rows.take(np.flatnonzero(nearest == own))
        hashes = np.zeros(len(some))
        for number, name in enumerate(names if len(some) else ()):
            text = job.ids(some) if name == id_name else as_text(some.cells[name])
            hashes = (hashes + draws(text, number)) % 1
        return Suspects(rows.file, some.positions, hashes)

    return list(ordered_map(suspects, part.read([job.columns.id, *names])))


def merge_suspects(lists: Iterable[list[Suspects]]) -> list[Suspects]:
    """All of them."""
    return [suspects for some in lists for suspects in some]


def duplicates(suspects: list[Suspects]) -> dict[str, Ints]:
    """By file, the positions of the rows that repeat an earlier one."""
    ordered = sorted(
        (s for s in suspects if len(s.positions)), key=lambda s: (s.file, s.positions[0])
    )
    hashes = np.concatenate([np.zeros(0), *(some.hashes for some in ordered)])
    repeats = np.ones(len(hashes), bool)
    repeats[np.unique(hashes, return_index=True)[1]] = False
    found: dict[str, list[Ints]] = {}
    for some in ordered:
        own, repeats = repeats[: len(some.hashes)], repeats[len(some.hashes) :]
        found.setdefault(some.file, []).append(some.positions[own])
    return {file: np.concatenate(positions) for file, positions in found.items()}
