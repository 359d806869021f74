"""Exact counts from the second pass over a table, and the `Summary` that is built from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from churncore.artifacts.feature_statistics import Statistics
from churncore.artifacts.manifest import SPLITS, Shards, Summary
from churncore.io.tables.parts import Rows
from churncore.io.tables.spill import SpilledBatch
from churncore.outcomes.observations import Observations
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts
from preprocessor.features.statistics import count_values, merge_counts, vocabulary
from preprocessor.plan import PreprocessingPlan, split_observations

_TABLES_BEFORE_A_MERGE = 16


@dataclass(frozen=True)
class RecordCounts:
    """Counts from the second pass. Use `+` to merge those of a table's batches or parts."""

    read: int = 0
    """The number of rows read, usable or not."""
    rows: Counter[str] = field(default_factory=Counter)
    """The number of usable rows in each split."""
    events: Counter[str] = field(default_factory=Counter)
    """The number of events in each split."""
    dropped: RejectionCounts = field(default_factory=RejectionCounts)
    values: dict[str, list[pa.Table]] = field(default_factory=dict)
    """For each categorical feature's key, tables of its value counts in the training split."""
    observed: tuple[float, float] = (np.inf, 0.0)
    """The earliest entry and the longest duration in the training split."""
    shards: tuple[str, ...] = ()
    """The paths of the TFRecord files that were written, relative to the records' folder."""
    set_aside: tuple[SpilledBatch, ...] = ()
    """The rejected rows, kept so that they can be listed for the user."""

    def __add__(self, other: "RecordCounts") -> "RecordCounts":
        values = {
            key: self.values.get(key, []) + other.values.get(key, [])
            for key in self.values | other.values
        }
        return RecordCounts(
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


def merge_record_counts(counts: Iterable[RecordCounts]) -> RecordCounts:
    """Sum the record counts of several batches or parts."""
    return sum(counts, RecordCounts())


def split_and_count(
    rows: Rows, plan: PreprocessingPlan
) -> tuple[dict[str, Observations], RejectedRows, RecordCounts]:
    """Parse a batch, and return its observations by split, its rejected rows and its counts."""
    job = plan.job
    splits, rejected = split_observations(rows, job, plan.schema, job.settings.split)
    train = splits["train"]
    record_counts = RecordCounts(
        read=len(rows),
        rows=Counter({name: len(split_rows) for name, split_rows in splits.items()}),
        events=Counter({name: int(split_rows.event.sum()) for name, split_rows in splits.items()}),
        dropped=rejected.count(),
        values={key: [count_values(train.batch[key])] for key in plan.schema.keys("category")},
        observed=(float(train.entry.min(initial=np.inf)), float(train.duration.max(initial=0))),
    )
    return splits, rejected, record_counts


def summarise(
    record_counts: RecordCounts, plan: PreprocessingPlan, settings: dict[str, Any]
) -> Summary:
    """Build the contents of `summary.json`.

    Args:
        record_counts: The counts for the whole table.
        plan: The plan that the records were made with.
        settings: The config's settings that shaped the records, which are stored as they are.
    """
    outcome, source_log = (plan.schema.log or plan.schema).columns.outcome, plan.job.source_log
    dropped = record_counts.dropped + (
        source_log.shard_files.dropped if source_log else RejectionCounts()
    )
    shards = {
        name: Shards(
            rows=record_counts.rows[name],
            events=record_counts.events[name],
            files=sorted(shard for shard in record_counts.shards if shard.startswith(f"{name}/")),
        )
        for name in SPLITS
        if name != "refit" or record_counts.rows[name]
    }
    categories = {
        key: vocabulary(pa.concat_tables(tables)) for key, tables in record_counts.values.items()
    }
    return Summary(
        rows_read=source_log.rows if source_log else plan.rows,
        rows=record_counts.rows["refit"] or record_counts.rows.total(),
        events=record_counts.events["refit"] or record_counts.events.total(),
        log=source_log.counts if source_log else None,
        tested_from=plan.job.settings.split.out_of_time if source_log else None,
        ends_in_hindsight=plan.ends_in_hindsight,
        dropped=dict(dropped.counts.most_common()),
        as_of=plan.schema.as_of,
        observed_from=getattr(outcome, "observed_from", None),
        intervals=plan.intervals,
        buckets=plan.buckets,
        features=[feature.name for feature in plan.schema.features],
        left_out=plan.left_out,
        notes=plan.notes,
        splits=shards,
        settings=settings,
        horizons=plan.job.settings.horizons,
        threshold=plan.job.settings.threshold,
        observed=record_counts.observed,
        table=plan.schema,
        statistics=plan.job.warm_start.statistics
        if plan.job.warm_start
        else Statistics(numbers=plan.numbers, categories=categories),
        weights=_weights(record_counts, plan.job.settings.calibration.leaver_share),
    )


def _weights(record_counts: RecordCounts, target: float | None) -> tuple[float, float]:
    """Return the (stayer, leaver) weights that make leavers a `target` share of the rows.

    The greater weight is 1. With no target, both are 1.
    """
    sampled = record_counts.events.total() / record_counts.rows.total()
    if target is None or sampled == 1:
        return 1, 1
    stayed, left = (1 - target) / (1 - sampled), target / sampled
    return stayed / max(stayed, left), left / max(stayed, left)
