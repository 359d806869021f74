"""Joining rows that have a start and an end, in days or in periods, into spells."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from churncore.arrays import Bools, Floats, Ints
from churncore.spells.episodes import (
    Episodes,
    JoinedRows,
    ServiceRows,
    Standing,
    Status,
    causes_of_spells,
    is_first,
    is_last,
    of_next,
    repeats_previous,
    standings,
)

# A customer, a start, an end and a status are packed into one integer, which sorts quickly.
_TIME_BITS, _STATUS_BITS = 18, 3
_REACH_BITS = _TIME_BITS + _STATUS_BITS
_ZERO, _OPEN = 1 << 16, (1 << _TIME_BITS) - 1
# Shares of the rows, from which a table is taken to hold several exports of the same customers.
_MANY_COPIES, _MANY_IN_TWO_FILES = 0.1, 0.25
_DAYS_BETWEEN_EXPORTS, _FEW_WITHOUT = 31, 0.25
_FAR_MORE = 50


@dataclass(frozen=True)
class JoinRule:
    """How rows are joined. Times are whole days or periods."""

    now: int
    """The as-of time."""
    grace: int
    """The longest gap between two rows of one spell."""
    followed_until: int
    """The time up to which outcomes are known, which a long grace period puts before `now`."""
    has_snapshots: bool
    """Whether each row is dated by its own `observed_from`, and is followed to the spell's end."""


class _Sorted(NamedTuple):
    """Rows without duplicates, by customer, start and end. Times are shifted by `_ZERO`."""

    rows: Ints
    customers: Ints
    start: Ints
    reach: Ints
    """The end and the status in one number."""


def join_dated_rows(table: ServiceRows, rule: JoinRule, labelled: bool) -> JoinedRows:
    """Join the rows of some customers into spells.

    Args:
        table: All rows of those customers.
        rule: The grace period and the as-of time.
        labelled: For training, give an episode for each change of features within a spell. For
            scoring, give each row once, and make the one in force today the current one.
    """
    ordered, duplicates = _sort(table, rule)
    spells, furthest, gaps = _find_spells(ordered, rule.grace)
    closing = ordered.reach[furthest[is_last(spells)]]
    end, status = closing >> _STATUS_BITS, closing & ((1 << _STATUS_BITS) - 1)
    end = np.where((end == _OPEN) | (status == Status.PAUSED), np.nan, end - _ZERO)
    start = (ordered.start[is_first(spells)] - _ZERO).astype(float)

    places, since = _changes(table, ordered, spells, furthest, rule)
    limit = np.fmin(end, rule.followed_until if labelled else rule.now + 1)
    kept = np.flatnonzero(since != of_next(since, spells[places]))
    kept = kept[is_first(spells[places[kept]]) | (since[kept] < limit[spells[places[kept]]])]
    if labelled and not rule.has_snapshots:
        features = table.features[ordered.rows[places[kept]]]
        kept = kept[~repeats_previous(spells[places[kept]], features)]
    places, since = places[kept], since[kept]
    own, rows = spells[places], ordered.rows[places]
    until = of_next(since, own)
    standing = standings(own, ordered.customers[places], start[own] <= rule.now)

    spell_of_row = np.zeros(len(table.customers), np.int64)
    spell_of_row[ordered.rows] = spells
    spell_of_row[duplicates[0]] = spell_of_row[duplicates[1]]
    if labelled and not rule.has_snapshots:
        never = np.full(duplicates.shape[1], np.nan)
        rows = np.append(rows, duplicates[0])
        since, until = np.append(since, never), np.append(until, never)
        standing = np.append(standing, np.full(len(never), Standing.DUPLICATE, np.int8))
        stop = until
    else:
        until, standing = _for_every_row(len(spell_of_row), rows, until, standing, duplicates[0])
        rows = np.arange(len(spell_of_row))
        since = np.fmax(table.service.observed_from, table.service.start)
        stop = np.full(len(rows), np.nan)
    own = spell_of_row[rows]
    cause = causes_of_spells(table.service, spell_of_row, end.astype(float))
    episodes = Episodes(
        start[own], end[own], status[own].astype(np.int8), cause[own], since, until, stop, standing
    )
    return JoinedRows(rows, episodes, gaps)


def _sort(table: ServiceRows, rule: JoinRule) -> tuple[_Sorted, Ints]:
    """Sort the rows, and give each duplicate with the row that it copies, shape (2, duplicates)."""
    service = table.service
    start = service.start.astype(np.int64) + _ZERO
    end = np.nan_to_num(service.end + _ZERO, nan=_OPEN).astype(np.int64)
    reach, begins = end << _STATUS_BITS | service.status, table.customers << _TIME_BITS | start
    snapshot = np.nan_to_num(service.observed_from)

    def sort() -> tuple[Ints, Bools]:
        keys = begins << _REACH_BITS | reach
        order = np.argsort(keys)
        tied = ~(is_first(keys[order]) & is_last(keys[order]))
        if not tied.any():
            return order, tied
        ties = order[tied]
        order[tied] = ties[np.lexsort((ties, table.features[ties], snapshot[ties], keys[ties]))]
        return order, repeats_previous(keys[order], snapshot[order], table.features[order])

    order, is_copy = sort()
    in_two_files = ~is_first(begins[order]) & is_first(table.files[order])
    are_exports = rule.has_snapshots or in_two_files.mean() >= _MANY_IN_TWO_FILES
    if are_exports or is_copy.mean() >= _MANY_COPIES:
        closed = _closed_by_a_later_export(begins[order], reach[order])
        if are_exports or _leavers_were_open(begins[order], reach[order], closed):
            reach[order] = closed
            order, is_copy = sort()
    rows = order[~is_copy]
    duplicates = np.stack([order[is_copy], rows[np.cumsum(~is_copy)[is_copy] - 1]])
    return _Sorted(rows, table.customers[rows], start[rows], reach[rows]), duplicates


def _closed_by_a_later_export(begins: Ints, reach: Ints) -> Ints:
    """Give an open row the end of any other row that has the same customer and start."""
    status = reach & ((1 << _STATUS_BITS) - 1)
    is_open = (reach >> _STATUS_BITS == _OPEN) | (status == Status.ACTIVE)
    firsts = is_first(begins)
    latest = np.maximum.reduceat(np.where(is_open, -1, reach), np.flatnonzero(firsts))
    closed = latest[np.cumsum(firsts) - 1]
    return np.where(is_open & (closed >= 0), closed, reach)


def _leavers_were_open(begins: Ints, reach: Ints, closed: Ints) -> bool:
    """Whether a table with copies holds several exports, and not add-ons beside an open plan.

    In the first case, everyone who started before the first export and left after it has an open
    row too. `closed` is the result of `_closed_by_a_later_export`.
    """
    changed, end = closed != reach, reach >> _STATUS_BITS
    if not changed.any():
        return False
    early, middle = np.quantile(closed[changed] >> _STATUS_BITS, [0.1, 0.5])
    started_early = begins & _OPEN <= early - _DAYS_BETWEEN_EXPORTS
    leavers = np.unique(begins[~changed & (end != _OPEN) & (end >= middle) & started_early])
    without = np.isin(leavers, begins[changed], invert=True).sum()
    return bool(without <= max(_FEW_WITHOUT * len(leavers), 2))


def _find_spells(ordered: _Sorted, grace: int) -> tuple[Ints, Ints, Ints]:
    """Return each row's spell, the row that reaches furthest so far, and the spells' gaps."""
    keys = ordered.customers << _REACH_BITS | ordered.reach
    is_record = keys == np.maximum.accumulate(keys)
    furthest = np.maximum.accumulate(np.where(is_record, np.arange(len(keys)), 0))
    before = np.roll(ordered.reach[furthest], 1)
    gap = ordered.start - (before >> _STATUS_BITS)
    is_new = is_first(ordered.customers)
    status = before & ((1 << _STATUS_BITS) - 1)
    returns = ~is_new & (gap > grace) & (status != Status.PAUSED)
    # A day's grace is for ends that name the last day served. Where plan changes show that the next
    # row starts on the end itself, a row that gives a cause and is followed a day later did end.
    gave_cause = ~is_new & (status == Status.GAVE_A_CAUSE)
    a_day_later = gave_cause & (gap == 1)
    if grace == 1 and (gave_cause & (gap == 0)).sum() > _FAR_MORE * (a_day_later.sum() + 1):
        returns |= a_day_later
    return np.cumsum(is_new | returns) - 1, furthest, gap[returns]


def _changes(
    table: ServiceRows, ordered: _Sorted, spells: Ints, furthest: Ints, rule: JoinRule
) -> tuple[Ints, Floats]:
    """List, in time order, the sorted rows that come into force, and when each does.

    The row that started last is in force. When it ends inside a longer one, as an add-on does, the
    longer one is in force again.
    """
    start = (ordered.start - _ZERO).astype(float)
    if rule.has_snapshots:
        since = np.fmax(table.service.observed_from[ordered.rows], start)
        places = np.lexsort((since, spells))
        return places, since[places]
    end = (ordered.reach >> _STATUS_BITS) - _ZERO
    hands_back = (end < end[furthest]) & ~(end + rule.grace >= of_next(start, spells))
    source = np.repeat(np.arange(len(start)), 1 + hands_back)
    own = is_first(source)
    return np.where(own, source, furthest[source]), np.where(own, start[source], end[source])


def _for_every_row(
    count: int, rows: Ints, until: Floats, standing: Ints, duplicates: Ints
) -> tuple[Floats, Ints]:
    """Spread the episodes' values over all rows. A row that is never in force is superseded."""
    all_until = np.full(count, -np.inf)
    all_standing = np.full(count, Standing.SUPERSEDED, np.int8)
    # A row that is in force twice keeps its later episode.
    all_until[rows], all_standing[rows] = until, standing
    all_standing[duplicates] = Standing.DUPLICATE
    return all_until, all_standing
