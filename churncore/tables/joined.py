"""A table with its customers' attributes beside each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.draws import draws
from churncore.errors import ChurncastError, shortened
from churncore.tables.parts import Part, Rows, whole_table
from churncore.values.ids import id_text
from churncore.values.text import as_text

_A_FEW = 20


@dataclass(frozen=True)
class Lookup:
    """A table with a row for each customer, which is held in memory once it is needed."""

    parts: list[Part]
    id: str

    def __reduce__(self) -> tuple[type, tuple[list[Part], str]]:
        """A worker reads the table itself."""
        return Lookup, (self.parts, self.id)

    @property
    def names(self) -> list[str]:
        """Its plain columns, but for the id."""
        part = self.parts[0]
        own = part.require(self.id)
        return [name for name in part.schema.names if name != own and not part.is_nested(name)]

    def rows_of(self, ids: pa.Array) -> pa.RecordBatch:
        """A row for each id, which is empty for a customer who has none."""
        cells, keys, hashes = self._sorted
        wanted = id_text(ids)
        places = np.searchsorted(hashes[:-1], draws(wanted, 0))
        return cells.take(
            pa.array(places, mask=np.asarray(pc.not_equal(keys.take(places), wanted)))
        )

    def count_missing(self, ids: pa.Array) -> int:
        """How many of these customers have no row. If none has, the ids are written another way."""
        ids = pc.unique(id_text(ids))
        keys = self._sorted[1]
        missing = len(ids) - pc.is_in(keys, ids).true_count
        if missing >= len(ids) > _A_FEW:
            raise ChurncastError(
                f"{self.parts[0].file} has a row for none of the customers. Its {self.id!r} is "
                f"like {shortened(keys[0].as_py())}, and theirs like {shortened(ids[0].as_py())}."
            )
        return int(max(missing, 0))

    @cached_property
    def _sorted(self) -> tuple[pa.RecordBatch, pa.Array, np.ndarray]:
        cells = whole_table(self.parts, [self.id, *self.names])
        keys = id_text(cells[self.id])
        hashes = draws(keys, 0)
        order = np.argsort(hashes)
        order = order[np.asarray(pc.not_equal(keys, ""))[order]]
        if not len(order):
            raise ChurncastError(f"{self.parts[0].file} has no row with a {self.id!r}.")
        cells, keys, hashes = cells.take(order), keys.take(order), hashes[order]
        twice = np.flatnonzero(hashes[1:] == hashes[:-1])
        for name in self.names:
            pair = (as_text(cells[name].take(rows)) for rows in (twice, twice + 1))
            if (row := pc.index(pc.not_equal(*pair), True).as_py()) >= 0:
                raise ChurncastError(
                    f"{self.parts[0].file} has two rows for {shortened(keys[twice[row]].as_py())}, "
                    f"which differ in {name!r}. It needs one row for each customer."
                )
        return cells, keys, hashes


@dataclass(frozen=True)
class Joined(Part):
    """A part, and the attributes that it has no column of its own for."""

    inner: Part
    attributes: Lookup

    def divided(self, names: Sequence[str]) -> list[Part]:
        """The inner part's pieces, each with the attributes."""
        pieces = self.inner.divided([self.attributes.id, *filter(self.inner.find, names)])
        return joined(pieces, self.attributes)

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        own = [name for name in columns if name in self.inner.schema.names]
        added = [name for name in columns if name not in own]
        id_name = self.inner.require(self.attributes.id)
        for rows in self.inner.read([id_name, *own]):
            cells = rows.cells
            found = self.attributes.rows_of(cells[id_name]) if added else cells
            for name in added:
                cells = cells.append_column(name, found[name])
            yield replace(rows, cells=cells)


def joined(parts: list[Part], attributes: Lookup | None) -> list[Part]:
    """The parts with the attributes, if there are any."""
    if attributes is None:
        return parts
    fields = [attributes.parts[0].schema.field(name) for name in attributes.names]
    return [
        Joined(
            part.file,
            pa.schema([*part.schema, *(field for field in fields if not part.find(field.name))]),
            part,
            attributes,
        )
        for part in parts
    ]
