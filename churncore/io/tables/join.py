"""Left-joining a table of customer attributes to the main table, by customer id."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncore.arrays import Floats
from churncore.errors import ChurncastError, shortened
from churncore.io.tables.parts import Part, Rows, concatenate_cells
from churncore.parsing.ids import id_text
from churncore.parsing.text import as_text
from churncore.splits.id_hashing import hash_ids

_MOST_IDS_UNMATCHED_BY_CHANCE = 20
_MOST_ROWS_HELD = 2_000_000
_Sorted = tuple[pa.RecordBatch, pa.Array, np.ndarray]


@dataclass(frozen=True)
class Lookup:
    """A table of attributes with one row for each customer, loaded into memory on first use.

    Of a very large one, a worker keeps only the rows of its own customers. See `of_customers`.

    Attributes:
        parts: The table's parts.
        id: The name of its id column.
        wanted: If set, the sorted id hashes of the only customers whose rows are loaded.
    """

    parts: list[Part]
    id: str
    wanted: Floats | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[type, tuple[list[Part], str]]:
        """Pickle without the loaded rows, since each worker reads the table itself."""
        return Lookup, (self.parts, self.id)

    @property
    def names(self) -> list[str]:
        """The attribute columns: all except the id and those that hold lists or records."""
        part = self.parts[0]
        id_name = part.require(self.id)
        return [name for name in part.schema.names if name != id_name and not part.is_nested(name)]

    def of_customers(self, ids: Iterable[pa.Array]) -> Lookup:
        """Return a lookup that can find these ids, which are read only if the table is large."""
        if self._loaded is not None:
            return self
        hashes = [np.unique(hash_ids(id_text(batch), 0)) for batch in ids]
        return replace(self, wanted=np.unique(np.concatenate([[np.inf], *hashes])))

    def rows_of(self, ids: pa.Array) -> pa.RecordBatch:
        """Return the attributes of each id, in order. An unknown id gets a row of nulls."""
        cells, keys, hashes = self._sorted_for(ids)
        wanted = id_text(ids)
        places = np.searchsorted(hashes[:-1], hash_ids(wanted, 0))
        return cells.take(
            pa.array(places, mask=np.asarray(pc.not_equal(keys.take(places), wanted)))
        )

    def count_missing(self, ids: pa.Array) -> int:
        """Count the distinct ids that have no row in this table.

        Raises:
            ChurncastError: There are over 20 ids and none has a row, which means that the two
                tables write their ids differently.
        """
        ids = pc.unique(id_text(ids))
        keys = self._sorted_for(ids)[1]
        missing = len(ids) - pc.is_in(ids, keys).true_count
        if missing >= len(ids) > _MOST_IDS_UNMATCHED_BY_CHANCE:
            raise ChurncastError(
                f"{self.parts[0].file} has a row for none of the customers. Its {self.id!r} is "
                f"like {shortened(keys[0].as_py())}, and theirs like {shortened(ids[0].as_py())}."
            )
        return int(missing)

    def _sorted_for(self, ids: pa.Array) -> _Sorted:
        loaded = self.of_customers([ids])._loaded
        assert loaded is not None
        return loaded

    @cached_property
    def _loaded(self) -> _Sorted | None:
        """The result of `_sorted` for the wanted rows, or None if all are, and are too many."""
        names, batches, count = [self.id, *self.names], [], 0
        for rows in (rows for part in self.parts for rows in part.read(names)):
            cells, count = rows.cells, count + len(rows)
            if self.wanted is None and count > _MOST_ROWS_HELD:
                return None
            if self.wanted is not None:
                hashes = hash_ids(id_text(cells[self.id]), 0)
                is_wanted = self.wanted[np.searchsorted(self.wanted, hashes)] == hashes
                is_wanted[0] = True  # Messages show an id, even if none matches.
                cells = cells.filter(is_wanted)
            batches.append(cells)
        if not batches:
            raise ChurncastError(f"{self.parts[0].file} has a header but no rows.")
        return self._sorted(concatenate_cells(batches))

    def _sorted(self, cells: pa.RecordBatch) -> _Sorted:
        """Return the rows, their ids as text and their id hashes, sorted by hash for searching.

        Rows with no id are dropped. Two rows for one id are refused if they differ.
        """
        keys = id_text(cells[self.id])
        hashes = hash_ids(keys, 0)
        order = np.argsort(hashes)
        order = order[np.asarray(pc.not_equal(keys, ""))[order]]
        if not len(order):
            raise ChurncastError(f"{self.parts[0].file} has no row with a {self.id!r}.")
        cells, keys, hashes = cells.take(order), keys.take(order), hashes[order]
        duplicates = np.flatnonzero(hashes[1:] == hashes[:-1])
        for name in self.names:
            pair = (as_text(cells[name].take(rows)) for rows in (duplicates, duplicates + 1))
            if (row := pc.index(pc.not_equal(*pair), True).as_py()) >= 0:
                repeated_id = keys[duplicates[row]].as_py()
                raise ChurncastError(
                    f"{self.parts[0].file} has two rows for {shortened(repeated_id)}, "
                    f"which differ in {name!r}. It needs one row for each customer."
                )
        return cells, keys, hashes


@dataclass(frozen=True)
class Joined(Part):
    """A part with attribute columns added. Where both have a column, the part's own is used."""

    inner: Part
    attributes: Lookup

    def divided(self, names: Sequence[str]) -> list[Part]:
        """Split the inner part, and join the attributes to each of the resulting parts."""
        parts = self.inner.divided([self.attributes.id, *filter(self.inner.find, names)])
        return joined(parts, self.attributes)

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        inner_columns = [name for name in columns if name in self.inner.schema.names]
        added = [name for name in columns if name not in inner_columns]
        id_name = self.inner.require(self.attributes.id)
        ids = (rows.cells[id_name] for rows in self.inner.read([id_name]))
        attributes = self.attributes.of_customers(ids) if added else self.attributes
        for rows in self.inner.read([id_name, *inner_columns]):
            cells = rows.cells
            found = attributes.rows_of(cells[id_name]) if added else cells
            for name in added:
                cells = cells.append_column(name, found[name])
            yield replace(rows, cells=cells)


def joined(parts: list[Part], attributes: Lookup | None) -> list[Part]:
    """Add the attribute columns to each part. With no attributes, return the parts unchanged."""
    if attributes is None:
        return parts
    fields = [attributes.parts[0].schema.field(name) for name in attributes.names]
    return [
        Joined(
            part.file,
            pa.schema([*part.schema, *(one for one in fields if not part.find(one.name))]),
            part,
            attributes,
        )
        for part in parts
    ]
