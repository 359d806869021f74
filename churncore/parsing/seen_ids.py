"""Finding out, in one pass over a table, whether any id repeats and whether one stands for many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats
from churncore.execution.flow import Flow
from churncore.io import storage

_COUNTED_IN_A_BATCH, _FEWEST_CUSTOMERS = 5, 50
_SLICES, _ROWS_IN_A_CHECK = 256, 4_000_000
_PLACEHOLDERS = {"0", "-1", "guest", "anonymous", "anon", "unknown", "unregistered", "walk-in"}
# A share of all rows, and a multiple of the rows of the next id.
_IMPLAUSIBLE, _IMPLAUSIBLE_FOR_A_PLACEHOLDER = (0.1, 10), (0.002, 3)


@dataclass(frozen=True)
class SeenIds:
    """The ids of some rows. Use `+` to merge those of batches."""

    hashes: tuple[Floats, ...] = ()
    """Every row's id hash, until a repeat has been found."""
    has_repeated: bool = False
    commonest: Counter[str] = field(default_factory=Counter)
    """The rows of the ids that led in some batch."""
    most_customers: int = 0
    """The most distinct ids in one batch."""
    files: tuple[tuple[str, int], ...] = ()
    """The files that `staged` has moved hashes to, each with their number."""

    @classmethod
    def of(cls, ids: pa.Array, hashes: Floats) -> SeenIds:
        """From one batch's ids, as text, and their hashes."""
        distinct, counts = np.unique(hashes, return_counts=True)
        if len(distinct) == len(hashes):
            return cls((distinct,), most_customers=len(distinct))
        leading = np.argsort(counts)[-_COUNTED_IN_A_BATCH:]
        commonest = {
            ids[int(np.argmax(hashes == distinct[n]))].as_py(): int(counts[n]) for n in leading
        }
        return cls((), True, Counter(commonest), len(distinct))

    def __add__(self, other: SeenIds) -> SeenIds:
        has_repeated = self.has_repeated or other.has_repeated
        return SeenIds(
            () if has_repeated else self.hashes + other.hashes,
            has_repeated,
            self.commonest + other.commonest,
            max(self.most_customers, other.most_customers),
            () if has_repeated else self.files + other.files,
        )

    def staged(self, folder: str | None, part: int) -> SeenIds:
        """Move one part's hashes to a file in `folder`, sorted into slices of their range."""
        if folder is None or not self.hashes:
            return self
        ordered, path = np.sort(np.concatenate(self.hashes)), storage.join(folder, "ids", str(part))
        slices = np.split(ordered, np.searchsorted(ordered, np.arange(1, _SLICES) / _SLICES))
        batches = [pa.record_batch({"hash": hashes}) for hashes in slices]
        with storage.create(path) as file, pa.ipc.new_file(file, batches[0].schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        return replace(self, hashes=(), files=((path, len(ordered)),))

    @property
    def slices(self) -> list[list[int]]:
        """The numbers of the slices, in groups that one worker checks for repeats."""
        count = min(1 + sum(rows for _, rows in self.files) // _ROWS_IN_A_CHECK, _SLICES)
        return [group.tolist() for group in np.array_split(np.arange(_SLICES), count)]

    def settled(self) -> SeenIds:
        """Return this with `has_repeated` decided and the hashes dropped, once all rows are in."""
        return replace(self, hashes=(), has_repeated=self.has_repeated or _repeats(self.hashes))

    def placeholders(self, rows: int) -> list[str]:
        """Return the ids that hold too many of the table's `rows` to be one customer."""
        counts = Counter({text: count for text, count in self.commonest.items() if text})
        ordinary = [n for text, n in counts.most_common() if text.lower() not in _PLACEHOLDERS]
        found = []
        for text, count in counts.items() if self.most_customers >= _FEWEST_CUSTOMERS else ():
            is_named = text.lower() in _PLACEHOLDERS
            share, times = _IMPLAUSIBLE_FOR_A_PLACEHOLDER if is_named else _IMPLAUSIBLE
            next_most = [*ordinary[0 if is_named else 1 :], 1][0]
            if count >= max(share * rows, times * next_most, 2 * times):
                found.append(text)
        return sorted(found)


def settle_ids(flow: Flow, ids: SeenIds) -> SeenIds:
    """Like `SeenIds.settled`, where some hashes have been staged. No worker reads them all."""
    found = flow.gather("Look for repeated ids", _repeats_in, any, flow.field(ids, "slices"), ids)
    return flow.call("Settle the ids", _with_repeats, ids, found)


def _repeats_in(_: int, slices: list[int], ids: SeenIds) -> bool:
    hashes: list[Floats] = []
    for path, _rows in ids.files:
        with storage.open_file(path) as file:
            reader = pa.ipc.open_file(file)
            hashes += [np.asarray(reader.get_batch(number)[0]) for number in slices]
    return _repeats(hashes)


def _with_repeats(ids: SeenIds, found: bool) -> SeenIds:
    return replace(ids, has_repeated=ids.has_repeated or found, files=()).settled()


def _repeats(hashes: Sequence[Floats]) -> bool:
    ordered = np.sort(np.concatenate([np.zeros(0), *hashes]))
    return bool((ordered[1:] == ordered[:-1]).any())
