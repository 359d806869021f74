"""Finds the lines that a log holds more than once because exports of it overlap.

A single repeated line may well be a second purchase. But where exports overlap, all lines are
repeated, day after day, which does not happen by chance.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Ints
from churncore.events.lines import AMOUNT, DAY, ORDER

OVERLAP = "rows_repeated_by_an_overlap"
_NEARLY_ALL = 0.8  # The later export may have amended a few lines.
_MIN_EVIDENCE = 14.0  # a log-likelihood ratio, which chance passes once in a million stretches


def overlapping_lines(lines: pa.Table, customer_day: Ints) -> Bools:
    """Find the extra copies of lines that come from overlapping exports.

    Args:
        lines: Every line of the customers concerned.
        customer_day: For each line, an index from 0 that identifies its (customer, day) pair.

    Returns:
        A mask of the lines to drop, shape (lines,).
    """
    day = np.asarray(lines[DAY]) - int(np.asarray(lines[DAY]).min())
    extra = np.zeros(len(lines), bool)
    for copies in (3, 2, 2):  # Halving twice handles four copies.
        # Counting each customer's lines on a day rules most days out, and takes no sorting.
        days_of = np.zeros(customer_day.max() + 1, int)
        days_of[customer_day] = day
        suspect = _repeated_days(days_of, np.bincount(customer_day, ~extra).astype(int), copies)
        rows = np.flatnonzero(suspect[day] & ~extra)
        if not len(rows):
            continue
        columns = {"who": customer_day[rows], "day": day[rows], "row": rows}
        keys = [name for name in (AMOUNT, ORDER) if name in lines.column_names]
        table = pa.table(columns | {name: lines[name].take(rows) for name in keys})
        alike = table.group_by(["who", "day", *keys], use_threads=False).aggregate(
            [("row", "list")]
        )
        lists = alike["row_list"].combine_chunks()
        counts, days = np.diff(lists.offsets), np.asarray(alike["day"])
        kept = np.where(_repeated_days(days, counts, copies)[days], -(-counts // copies), counts)
        place = np.arange(len(rows)) - np.repeat(np.asarray(lists.offsets)[:-1], counts)
        extra[np.asarray(lists.values)[place >= np.repeat(kept, counts)]] = True
    return extra


def overlap_notes(counts: Mapping[str, int]) -> list[str]:
    """Return a note for the user if a log's `counts` show that copies were dropped."""
    if not counts.get(OVERLAP):
        return []
    return [
        f"{counts[OVERLAP]:,} rows are left out as copies: on their days every row is repeated, as "
        "where two exports overlap."
    ]


def _repeated_days(days: Ints, counts: Ints, copies: int) -> Bools:
    """Find the days in or next to a run of days whose lines come in multiples of `copies`.

    Args:
        days: The day of each group of like lines, counted from 0.
        counts: The number of lines in each group.
        copies: The number of overlapping exports to test for.

    Returns:
        A mask indexed by day.
    """
    groups, multiples = np.bincount(days), np.bincount(days, counts % copies == 0)
    busy = np.flatnonzero(groups)
    groups, multiples = groups[busy], multiples[busy]
    repeated = multiples >= _NEARLY_ALL * groups
    evidence = multiples * np.log(0.95 * copies) + (groups - multiples) * np.log(0.1)
    stretch = np.cumsum(~repeated)
    sure = repeated & (np.bincount(stretch, evidence * repeated)[stretch] > _MIN_EVIDENCE)
    # An export may start or end in the middle of a day.
    found = np.zeros(busy[-1] + 1, bool)
    found[busy] = np.convolve(sure, np.ones(3))[1:-1] > 0
    return found
