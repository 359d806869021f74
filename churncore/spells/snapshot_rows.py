"""From spells to snapshots: the times at which each customer is seen, and their features then."""

from dataclasses import dataclass

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.events.event_features import Snapshots
from churncore.events.event_shards import ShardEvents
from churncore.outcomes.definition import Timeline
from churncore.outcomes.schema import AT_START, Schema, SnapshotPlan
from churncore.spells.episodes import (
    Episodes,
    JoinedRows,
    ServiceRows,
    Standing,
    Status,
    is_first,
    is_last,
    of_next,
    repeats_previous,
)


@dataclass(frozen=True)
class SnapshotRows:
    """Rows with their spells, and the columns and marks that their snapshots add."""

    joined: JoinedRows
    features: dict[str, Floats]
    marks: dict[str, Floats]


def take_snapshots(
    joined: JoinedRows,
    table: ServiceRows,
    id_hashes: Floats,
    events: ShardEvents,
    schema: Schema,
    labelled: bool,
) -> SnapshotRows:
    """Build the snapshots of one shard's customers.

    Args:
        joined: Their spells.
        table: Their rows.
        id_hashes: Each row's id hash.
        events: Their events.
        schema: The model's schema, with the table's as-of date.
        labelled: For training, give a row for each step of each spell. For scoring, give each row
            once: as it stands today if it is current, and also as it stood at its start.
    """
    plan, timeline = schema.snapshots, schema.churn.timeline()
    assert plan is not None

    def features(rows: Ints, start: Floats, time: Floats) -> dict[str, Floats]:
        found = events.features(Snapshots(table.customers[rows], time, start), plan.windows)
        return {name: found[name] for name in (schema.event_features if plan.derived else found)}

    if labelled:
        joined, time = _scheduled(joined, table.customers, id_hashes, plan, timeline)
        start = joined.episodes.start
        return SnapshotRows(joined, features(joined.rows, start, time), {"tenure": time - start})
    start, count = joined.episodes.start, len(joined.rows)
    today = np.maximum(timeline.now, start) if timeline else joined.episodes.end
    both = features(np.tile(joined.rows, 2), np.tile(start, 2), np.append(today, start))
    return SnapshotRows(
        joined,
        {name: values[:count] for name, values in both.items()},
        {AT_START.format(name): values[count:] for name, values in both.items()},
    )


def _scheduled(
    joined: JoinedRows,
    customers: Ints,
    id_hashes: Floats,
    plan: SnapshotPlan,
    timeline: Timeline | None,
) -> tuple[JoinedRows, Floats]:
    """Give each spell a snapshot when it is first seen, and then one at every step of a grid.

    With dates, the grid runs back from the as-of date. Without, it runs on from each start, and an
    active customer also gets one at their present tenure. Rows with their own dates need none.
    """
    episodes = joined.episodes
    since, end = np.fmax(episodes.since, episodes.start), np.nan_to_num(episodes.end, nan=np.inf)
    last_time = timeline.followed_until if timeline else np.inf
    observed_from = timeline.observed_from if timeline else -np.inf
    since = np.maximum(since, observed_from)
    until = np.fmin(episodes.until, end)
    is_seen = ((since < until) | (end == episodes.start)) & (
        episodes.standing != Standing.DUPLICATE
    )
    places = np.flatnonzero(is_seen)
    keys = customers[joined.rows], episodes.start, end
    places = places[np.lexsort((since[places], *(key[places] for key in reversed(keys))))]
    spells = np.cumsum(~repeats_previous(*(key[places] for key in keys))) - 1
    since, until = since[places], until[places]

    anchor = last_time if timeline else 0
    first = np.ceil((since - anchor) / plan.step)
    counts = (np.ceil((np.minimum(until, last_time + 1) - anchor) / plan.step) - first).clip(0)
    if plan.own_dates:
        counts = np.ones(len(places))
    source = np.repeat(np.arange(len(places)), counts.astype(int))
    steps = first[source] + np.arange(len(source)) - (np.cumsum(counts) - counts)[source]
    lots = (id_hashes[joined.rows[places[source]]] * 2**20 + steps * 0.6180339887) % 1
    kept = (lots < plan.share) | (steps == 0)
    times = since if plan.own_dates else anchor + steps * plan.step
    opens = np.flatnonzero(is_first(spells))
    closes = np.flatnonzero(
        is_last(spells) & (episodes.status[places] != Status.LEFT) & (timeline is None)
    )
    source = np.concatenate([opens, source[kept], closes])
    time = np.concatenate([since[opens], times[kept], until[closes]])
    order = np.lexsort((time, spells[source]))
    order = order[~repeats_previous(spells[source[order]], time[order])]
    source, time = source[order], time[order]

    standing = np.full(len(places), Standing.SUPERSEDED, np.int8)
    np.minimum.at(standing, spells, episodes.standing[places])
    own, picked, never = spells[source], places[source], np.full(len(source), np.nan)
    snapshots = Episodes(
        start=episodes.start[picked],
        end=episodes.end[picked],
        status=episodes.status[picked],
        cause=episodes.cause[picked],
        since=never,
        until=of_next(time, own),
        stop=never,
        standing=np.where(is_last(own), standing[own], Standing.SUPERSEDED).astype(np.int8),
    )
    # Copies and spells from before the records stay, to be rejected and counted as usual.
    is_early = (end <= observed_from) & ~is_seen & (episodes.standing <= Standing.OTHER_SPELL)
    unused = np.flatnonzero(is_early | (episodes.standing == Standing.DUPLICATE))
    snapshots = Episodes._make(
        np.append(own, others[unused]) for own, others in zip(snapshots, episodes, strict=True)
    )
    rows = joined.rows[np.append(picked, unused)]
    return JoinedRows(rows, snapshots, joined.gaps), np.append(time, episodes.start[unused])
