"""Joining rows that have a duration and no dates.

A customer's rows may be their history, with a growing duration, or their separate spells, each
counted from 0. One customer's rows cannot tell which, so the table as a whole decides.
"""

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

_MANY_CUSTOMERS, _MOST, _FEWEST_STEPS = 0.1, 0.6, 20


def join_duration_rows(table: ServiceRows, is_history: bool, labelled: bool) -> JoinedRows:
    """Join the rows of some customers into spells.

    Args:
        table: All rows of those customers.
        is_history: Whether the rows are known to be histories. If not, they are looked at.
        labelled: For training, cut a history into episodes. For scoring, give each row once.
    """
    service, count = table.service, len(table.customers)
    entry, left = np.nan_to_num(service.observed_from), service.status == Status.LEFT
    keys = table.features, service.status, entry, service.end, table.customers
    order = np.lexsort(keys)
    is_copy = repeats_previous(*(key[order] for key in keys))
    step = _regular_step(table.customers[order[~is_copy]], service.end[order[~is_copy]])
    is_history = is_history or bool(step) or _are_histories(table, order[~is_copy])

    spell_of_row = _spell_numbers(table) if is_history else np.arange(count)
    order = order[np.argsort(spell_of_row[order], kind="stable")] if is_history else order
    is_copy = repeats_previous(*(key[order] for key in keys))
    is_copy &= ~(is_history & is_first(spell_of_row[order]))
    rows: Ints = order[~is_copy]
    if not is_history:  # The latest spell is the one that has not ended.
        rows = rows[np.lexsort((~left[rows], table.customers[rows]))]
    spells = spell_of_row[rows]
    closing = np.arange(count)
    closing[spells[is_last(spells)]] = rows[is_last(spells)]

    since, until, stop = entry.copy(), np.full(count, np.nan), np.full(count, np.nan)
    if labelled and is_history and _are_snapshots(spells, service.end[rows], entry[rows]):
        rows = rows[is_first(spells) | (entry[rows] < service.end[rows])]
        until[rows] = of_next(entry[rows], spell_of_row[rows])
    elif labelled and is_history:
        rows, entries, stops = _episodes(table, rows, spells, step)
        since[rows], stop[rows] = entries, stops
        until = stop
    standing = np.full(count, Standing.SUPERSEDED, np.int8)
    standing[rows] = standings(spell_of_row[rows], table.customers[rows], np.ones(len(rows), bool))
    standing[order[is_copy]] = Standing.DUPLICATE
    rows = np.append(rows, order[is_copy]) if labelled else np.arange(count)
    last = closing[spell_of_row[rows]]
    episodes = Episodes(
        service.start[rows],
        service.end[last],
        service.status[last],
        causes_of_spells(service, spell_of_row, service.end[closing])[spell_of_row[rows]],
        since[rows],
        until[rows],
        stop[rows],
        standing[rows],
    )
    return JoinedRows(rows, episodes, np.zeros(0, int))


def _are_histories(table: ServiceRows, rows: Ints) -> bool:
    """Whether many customers have a late entry or several open rows, as spells would not."""
    customers, service = table.customers[rows], table.service
    repeated = np.bincount(customers) > 1
    open_rows = np.bincount(customers, service.status[rows] != Status.LEFT)
    late = np.bincount(customers, service.observed_from[rows] > 0)
    return bool(
        (repeated & ((open_rows > 1) | (late > 0))).sum() > _MANY_CUSTOMERS * repeated.sum()
    )


def _are_snapshots(spells: Ints, duration: Floats, entry: Floats) -> bool:
    """Whether a spell's rows mostly share its whole duration, and differ in their entry."""
    later_rows = (~is_first(spells)).sum()
    return bool(entry.any() and repeats_previous(spells, duration).sum() > _MOST * later_rows)


def _regular_step(customers: Ints, duration: Floats) -> float:
    """Return the step by which durations mostly grow, as in a row for each month, or else 0."""
    steps = np.diff(duration)[~is_first(customers)[1:]]
    values, counts = np.unique(steps[steps > 0].round(6), return_counts=True)
    is_regular = counts.sum() >= _FEWEST_STEPS and counts.max() > _MOST * counts.sum()
    return float(values[counts.argmax()]) if is_regular else 0


def _spell_numbers(table: ServiceRows) -> Ints:
    """Number the spells. A second one shows as a history that starts over after an event."""
    order = np.argsort(table.customers, kind="stable")
    customers, service = table.customers[order], table.service
    entry, duration = service.observed_from[order], service.end[order]
    shortest = np.minimum.reduceat(duration, np.flatnonzero(is_first(customers)))[customers]
    opens = np.where(np.isnan(entry), duration == shortest, entry == 0)
    follows_an_event = np.roll(service.status[order] == Status.LEFT, 1)
    is_other_row = ~repeats_previous(duration, table.features[order])
    restarts = opens & follows_an_event & is_other_row
    restarts &= np.bincount(customers, opens & is_other_row)[customers] > 1
    spells = np.empty(len(order), np.int64)
    spells[order] = np.cumsum(is_first(customers) | restarts) - 1
    return spells


def _episodes(
    table: ServiceRows, rows: Ints, spells: Ints, step: float
) -> tuple[Ints, Floats, Floats]:
    """Cut sorted histories where their features change. Return the rows, entries and stops."""
    duration, entry = table.service.end[rows], table.service.observed_from[rows]
    firsts = is_first(spells)
    since = np.fmax(entry, np.roll(duration, 1))
    since[firsts] = np.nan_to_num(np.fmin.reduceat(entry, np.flatnonzero(firsts)))
    if np.isnan(entry).all() and _starts_midway(firsts & is_last(spells), firsts, duration, step):
        since[firsts] = np.maximum(duration[firsts] - step, 0)
    lasts = duration > since
    kept = lasts | (is_last(spells) & (np.bincount(spells, lasts)[spells] == 0))
    rows, spells, since, duration = (values[kept] for values in (rows, spells, since, duration))
    continues = repeats_previous(spells, table.features[rows]) & (since == np.roll(duration, 1))
    runs = np.cumsum(~continues)
    stop = np.where(is_last(spells), np.nan, duration)[is_last(runs)]
    return rows[~continues], since[~continues], stop


def _starts_midway(is_single: Bools, firsts: Bools, duration: Floats, step: float) -> bool:
    """Whether a first row covers only one step, as in a monthly table that begins mid-tenure."""
    return bool(step and (is_single & (duration > step)).sum() < _MANY_CUSTOMERS * firsts.sum())
