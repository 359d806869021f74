"""Finds a log's column of payment statuses, and marks the failed and void rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools
from churncore.io.tables.parts import LEFT_OUT, Part, Rows
from churncore.parsing.text import as_category, name_words, parse_distinct

FAILED = "failed or void"
"""The mark of the failed and void rows, and the reason under which they are counted."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STATUS_NAMES = _words("status state result outcome paymentstatus orderstatus")
_PAYMENT_NAMES = _words(
    "payment pay financial billing charge transaction trans txn tx invoice order purchase sale post"
)
_OTHER_SUBJECTS = _words("customer subscription shipping delivery fulfillment refund email sync")
_FAILURES = _words(
    "failed failure fail declined decline denied rejected refused error errored unsuccessful void "
    "voided uncollectible"
)
# These are said of customers and subscriptions too.
_ENDINGS = _words("cancelled canceled expired abandoned aborted")
_SUCCESSES = _words(
    "paid succeeded success successful complete completed captured settled approved authorized "
    "authorised accepted ok processed processing confirmed posted shipped delivered fulfilled"
)
_QUALIFIERS = _words("not no non partial partially pending requested reversal")
_FEWEST_CUSTOMERS, _NEARLY_ALL = 5, 0.95


@dataclass(frozen=True)
class FailuresMarked(Part):
    """A part whose failed and void rows are marked. They stay, to be counted."""

    inner: Part
    status: str

    def divided(self, names: Sequence[str]) -> list[Part]:
        """Split the inner part, and mark each piece."""
        return with_failures_marked(self.inner.divided([*names, self.status]), self.status)

    def _batches(self, columns: list[str]) -> Iterator[Rows]:
        for rows in self.inner.read([*columns, self.status]):
            left_out = rows.marks.get(LEFT_OUT, np.zeros(len(rows), bool))
            failed = _says(rows.cells[self.status], _FAILURES | _ENDINGS) & ~left_out
            # Being left out keeps them from the profile, and so from the as-of date.
            yield replace(rows, marks={**rows.marks, LEFT_OUT: left_out | failed, FAILED: failed})


def with_failures_marked(parts: list[Part], status: str) -> list[Part]:
    """Mark the failed and void rows in each of a log's parts that has the column `status`."""
    return [
        FailuresMarked(part.file, part.schema, part, status) if part.find(status) else part
        for part in parts
    ]


def status_candidates(part: Part) -> list[str]:
    """Return the text columns whose names could be that of a payment's or an order's status."""
    names = []
    for name in part.schema.names:
        words = set(name_words(name).split())
        subject = words - _STATUS_NAMES - {"code", "name"}
        is_of_payment = not subject or (subject & _PAYMENT_NAMES and not subject & _OTHER_SUBJECTS)
        if words & _STATUS_NAMES and is_of_payment and not part.is_nested(name):
            names.append(name)
    return list(filter(part.holds_text, names))


def find_status(
    cells: pa.RecordBatch, candidates: Sequence[str], id_name: str, time: str
) -> str | None:
    """Choose the column that plainly says whether each row was paid.

    Args:
        cells: Some rows of a log.
        candidates: The result of `status_candidates`.
        id_name: The column of customer ids.
        time: The column of times.

    Returns:
        The name of the column, or None if there is none. Of several, it is the one that shows the
        most failures.
    """
    ranks = {}
    for name in candidates:
        column = cells[name]
        failed = _says(column, _FAILURES | _ENDINGS)
        is_plain = _says(column, _FAILURES).any() or (_says(column, _SUCCESSES) & ~failed).any()
        if is_plain and not failed.all() and not _is_attribute(failed, cells[id_name], cells[time]):
            ranks[name] = failed.sum(), bool(set(name_words(name).split()) & _PAYMENT_NAMES)
    return max(ranks, key=ranks.__getitem__, default=None)


def _is_attribute(failed: Bools, ids: pa.Array, times: pa.Array) -> bool:
    """Whether repeat customers with a failure have nothing else, so that it describes them."""
    if not failed.any():
        return False
    customer, time = (np.asarray(as_category(column).indices, np.int64) for column in (ids, times))
    moments = np.bincount(np.unique(customer * (time.max() + 1) + time) // (time.max() + 1))
    share = np.bincount(customer, failed) / np.bincount(customer).clip(1)
    affected = share[(moments > 1) & (share > 0)]
    return bool(len(affected) >= _FEWEST_CUSTOMERS and (affected == 1).mean() >= _NEARLY_ALL)


def _says(column: pa.Array, words: frozenset[str]) -> Bools:
    """Return a mask of the cells with one of `words`, unless it is qualified, as by `partially`."""
    return np.asarray(parse_distinct(column, lambda text: _has_word(text, words)).values > 0)


@lru_cache(maxsize=4096)
def _has_word(text: str, words: frozenset[str]) -> bool:
    found = set(name_words(text).split())
    return bool(found & words and not found & _QUALIFIERS)
