"""Exact counts from the second pass, and the summary that they make."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from churncore.faults import FaultCounts, Faults
from churncore.manifest import SPLITS, Shards, Summary
from churncore.observations import Observations
from churncore.statistics import Statistics
from churncore.tables.parts import Rows
from churncore.tables.pieces import Piece
from preprocessor.features import count_values, merge_counts, vocabulary
from preprocessor.plan import Plan, split_observations

_TABLES_BEFORE_A_MERGE = 16


@dataclass(frozen=True)
class Tally:
    """What some rows came to. Tallies of a table's parts add up to the table's."""

    read: int = 0
    rows: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    dropped: FaultCounts = field(default_factory=FaultCounts)
    values: dict[str, list[pa.Table]] = field(default_factory=dict)
    """Counts of each category's values in the training split."""
    observed: tuple[float, float] = (np.inf, 0.0)
    shards: tuple[str, ...] = ()
    set_aside: tuple[Piece, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        values = {
            key: self.values.get(key, []) + other.values.get(key, [])
            for key in self.values | other.values
        }
        return Tally(
            self.read + other.read,
            self.rows + other.rows,
            self.events + other.events,
            self.dropped + other.dropped,
            {
                key: [merge_counts(tables)] if len(tables) > _TABLES_BEFORE_A_MERGE else tables
                for key, tables in values.items()
            },
            (min(self.observed[0], other.observed[0]), max(self.observed[1], other.observed[1])),
            self.shards + other.shards,
            self.set_aside + other.set_aside,
        )


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    """The tally of all these rows."""
    return sum(tallies, Tally())


def sort_out(rows: Rows, plan: Plan) -> tuple[dict[str, Observations], Faults, Tally]:
    """The usable rows by split, the faults of the others, and the counts of both."""
    job = plan.job
    splits, faults = split_observations(rows, job, plan.schema, job.settings.split)
    train = splits["train"]
    tally = Tally(
        read=len(rows),
        rows=Counter({name: len(some) for name, some in splits.items()}),
        events=Counter({name: int(some.event.sum()) for name, some in splits.items()}),
        dropped=faults.count(),
        values={key: [count_values(train.batch[key])] for key in plan.schema.keys("category")},
        observed=(float(train.entry.min(initial=np.inf)), float(train.duration.max(initial=0))),
    )
    return splits, faults, tally


def summarise(tally: Tally, plan: Plan, settings: dict[str, Any]) -> Summary:
    """The summary of the whole table."""
    outcome, origin = plan.schema.columns.subscriptions or plan.schema.transactions, plan.job.origin
    dropped = tally.dropped + (origin.dealt.dropped if origin else FaultCounts())
    shards = {
        name: Shards(
            rows=tally.rows[name],
            events=tally.events[name],
            files=sorted(shard for shard in tally.shards if shard.startswith(f"{name}/")),
        )
        for name in SPLITS
        if name != "refit" or tally.rows[name]
    }
    categories = {key: vocabulary(pa.concat_tables(tables)) for key, tables in tally.values.items()}
    return Summary(
        rows_read=origin.rows if origin else plan.rows,
        rows=tally.rows["refit"] or tally.rows.total(),
        events=tally.events["refit"] or tally.events.total(),
        log=origin.counts if origin else None,
        tested_from=plan.job.settings.split.out_of_time if origin else None,
        dropped=dict(dropped.counts.most_common()),
        as_of=outcome.as_of if outcome else None,
        observed_from=outcome.observed_from if outcome else None,
        intervals=plan.intervals,
        buckets=plan.buckets,
        features=[feature.name for feature in plan.schema.features],
        left_out=plan.left_out,
        notes=plan.notes,
        splits=shards,
        settings=settings,
        horizons=plan.job.settings.horizons,
        threshold=plan.job.settings.threshold,
        observed=tally.observed,
        table=plan.schema,
        statistics=Statistics(numbers=plan.numbers, categories=categories),
        weights=_weights(tally, plan.job.settings.calibration.leaver_share),
    )


def _weights(tally: Tally, target: float | None) -> tuple[float, float]:
    """The weights of stayers and leavers that give the target share, the greater being 1."""
    sampled = tally.events.total() / tally.rows.total()
    if target is None or sampled == 1:
        return 1, 1
    stayed, left = (1 - target) / (1 - sampled), target / sampled
    return stayed / max(stayed, left), left / max(stayed, left)
