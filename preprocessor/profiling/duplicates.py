"""Finds exact duplicate rows, id included, such as a join or a double export leaves behind.

Without an id column, equal rows may be different customers, so none is dropped.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.execution.parallel import ordered_map
from churncore.io.tables.parts import Part, Rows
from churncore.io.tables.spill import SpilledRows, spill_rows
from churncore.parsing.text import as_text
from churncore.splits.id_hashing import hash_ids
from preprocessor.profiling.scan import PreprocessingJob


@dataclass(frozen=True)
class Suspects:
    """Possible duplicates: rows of one file whose customer has other rows too."""

    file: str
    positions: Ints
    """Each row's position in the file."""
    hashes: Floats
    """A hash of each row's cells."""


@dataclass(frozen=True)
class DuplicateCheck:
    """The result of the pass that looks for duplicates, for one or more parts."""

    suspects: list[Suspects]
    numbered: list[tuple[int, Part]]
    """The parts that the next pass should read, each paired with its number for ordering."""

    @property
    def parts(self) -> list[Part]:
        """The parts that the next pass should read, in order."""
        return [part for _, part in sorted(self.numbered, key=lambda pair: pair[0])]


def find_suspects(
    index: int, part: Part, repeated: Floats, job: PreprocessingJob, folder: str | None
) -> DuplicateCheck:
    """Hash a part's rows whose customer appears more than once.

    The part is copied as it is read, so that the next pass need not read the source again.

    Args:
        index: The part's number.
        part: The part to read.
        repeated: The sorted id hashes of the repeated customers. With none, nothing is read.
        job: The table and its settings.
        folder: The staging folder for the copy, or None to keep it in memory.
    """
    if not len(repeated) or job.columns.id is None:
        return DuplicateCheck([], [(index, part)])
    names = sorted((name for name in part.schema.names if not part.is_nested(name)), key=str.lower)
    id_name = part.require(job.columns.id)

    def suspects(rows: Rows) -> Suspects:
        id_hashes = hash_ids(job.ids(rows), job.settings.seed)
        nearest = repeated[np.searchsorted(repeated[:-1], id_hashes)]
        candidates = rows.take(np.flatnonzero(nearest == id_hashes))
        hashes = np.zeros(len(candidates))
        for number, name in enumerate(names if len(candidates) else ()):
            text = job.ids(candidates) if name == id_name else as_text(candidates.cells[name])
            hashes = (hashes + hash_ids(text, number)) % 1
        return Suspects(rows.file, candidates.positions, hashes)

    def hash_and_copy(batch: tuple[int, Rows]) -> tuple[Suspects, Any]:
        return suspects(batch[1]), spill_rows(batch[1], folder, index, batch[0])

    results = list(ordered_map(hash_and_copy, enumerate(part.read([job.columns.id, *names]))))
    copy = SpilledRows(part.file, part.schema, [spilled for _, spilled in results])
    return DuplicateCheck([found for found, _ in results], [(index, copy)])


def merge_checks(checks: Iterable[DuplicateCheck]) -> DuplicateCheck:
    """Merge the duplicate checks of several parts."""
    total = DuplicateCheck([], [])
    for check in checks:
        total = DuplicateCheck(total.suspects + check.suspects, total.numbered + check.numbered)
    return total


def duplicates(suspects: list[Suspects]) -> dict[str, Ints]:
    """Return the positions of the rows that repeat an earlier row, by file."""
    ordered = sorted(
        (s for s in suspects if len(s.positions)), key=lambda s: (s.file, s.positions[0])
    )
    hashes = np.concatenate([np.zeros(0), *(batch.hashes for batch in ordered)])
    repeats = np.ones(len(hashes), bool)
    repeats[np.unique(hashes, return_index=True)[1]] = False
    found: dict[str, list[Ints]] = {}
    for batch in ordered:
        is_repeat, repeats = repeats[: len(batch.hashes)], repeats[len(batch.hashes) :]
        found.setdefault(batch.file, []).append(batch.positions[is_repeat])
    return {file: np.concatenate(positions) for file, positions in found.items()}
