"""Grouping many small files into a few parts, since each batch and part has a fixed overhead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from churncore.execution.parallel import ordered_map
from churncore.io import storage
from churncore.io.tables.parts import Part, Rows, batch_rows

_SMALL_BYTES, _BUNDLE_BYTES = 4 << 20, 128 << 20


@dataclass(frozen=True)
class Bundle(Part):
    """Consecutive files with the same format and columns, read as one part.

    Its `file` is the name of the first of them.
    """

    parts: list[Part]

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        held: list[Rows] = []
        starts: list[tuple[int, str]] = []
        count = 0

        def joined() -> Rows:
            return replace(Rows.joined(held), file=self.file, starts=tuple(starts))

        for batches in ordered_map(lambda part: list(part.read(columns)), self.parts):
            starts += [(count, rows.file) for rows in batches[:1]]
            for rows in batches:
                full = held and count - held[0].positions[0] >= batch_rows(len(columns))
                if full or (held and held[0].cells.schema != rows.cells.schema):
                    yield joined()
                    held = []
                held.append(replace(rows, positions=starts[-1][0] + rows.positions))
                count += len(rows)
        if held:
            yield joined()


def bundled(files: list[list[Part]]) -> list[Part]:
    """Flatten the parts of several files into one list, grouping small files into bundles.

    The first file is never bundled, since the table's columns and format are taken from it.

    Args:
        files: The parts of each file, in order.
    """
    groups, room = [[part] for part in files[0]], 0
    for parts in files[1:]:
        size, last = storage.size(parts[0].file), groups[-1][0]
        small = len(parts) == 1 and size <= _SMALL_BYTES
        if (
            small
            and size <= room
            and (type(last), last.schema) == (type(parts[0]), parts[0].schema)
        ):
            groups[-1] += parts
            room -= size
        else:
            groups += [[part] for part in parts]
            room = _BUNDLE_BYTES if small else 0
    return [
        Bundle(group[0].file, group[0].schema, group) if len(group) > 1 else group[0]
        for group in groups
    ]
