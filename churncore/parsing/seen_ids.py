"""Finding out, in one pass over a table, whether any id repeats and whether one stands for many."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from churncore.arrays import Floats

_COUNTED_IN_A_BATCH, _FEWEST_CUSTOMERS = 5, 50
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

    @classmethod
    def of(cls, ids: pa.Array, hashes: Floats) -> "SeenIds":
        """From one batch's ids, as text, and their hashes."""
        distinct, counts = np.unique(hashes, return_counts=True)
        if len(distinct) == len(hashes):
            return cls((distinct,), most_customers=len(distinct))
        leading = np.argsort(counts)[-_COUNTED_IN_A_BATCH:]
        commonest = {
            ids[int(np.argmax(hashes == distinct[n]))].as_py(): int(counts[n]) for n in leading
        }
        return cls((), True, Counter(commonest), len(distinct))

    def __add__(self, other: "SeenIds") -> "SeenIds":
        has_repeated = self.has_repeated or other.has_repeated
        return SeenIds(
            () if has_repeated else self.hashes + other.hashes,
            has_repeated,
            self.commonest + other.commonest,
            max(self.most_customers, other.most_customers),
        )

    def settled(self) -> "SeenIds":
        """Return this with `has_repeated` decided and the hashes dropped, once all rows are in."""
        ordered = np.sort(np.concatenate([np.zeros(0), *self.hashes]))
        repeats = bool((ordered[1:] == ordered[:-1]).any())
        return replace(self, hashes=(), has_repeated=self.has_repeated or repeats)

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
