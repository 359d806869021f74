"""Exact counts from the second pass over a table, and the `Summary` that is built from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from churncore.artifacts.feature_statistics import Statistics
from churncore.artifacts.summary import SPLITS, Shards, Summary
from churncore.io.tables.parts import Rows
from churncore.io.tables.spill import SpilledBatch
from churncore.outcomes.observations import Observations, observe
from churncore.parsing.rejected_rows import RejectedRows, RejectionCounts
from churncore.spells.episodes import Standing
from preprocessor.features.routine import Routine
from preprocessor.features.statistics import count_values, merge_counts, vocabulary
from preprocessor.plan import PreprocessingPlan, divided
from preprocessor.profiling.plausibility import refuse_extremes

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
    people: Counter[str] = field(default_factory=Counter)
    """Sums of `customers`, `active`, `departures` and the `time` that they were followed for."""

    def __add__(self, other: RecordCounts) -> RecordCounts:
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
            self.people + other.people,
        )


def merge_record_counts(counts: Iterable[RecordCounts]) -> RecordCounts:
    """Sum the record counts of several batches or parts."""
    return sum(counts, RecordCounts())


def split_and_count(
    rows: Rows, plan: PreprocessingPlan
) -> tuple[dict[str, Observations], RejectedRows, RecordCounts]:
    """Parse a batch, and return its observations by split, its rejected rows and its counts."""
    job = plan.job
    observations, rejected = observe(rows, plan.schema, job.ids(rows), labelled=True)
    people = _count_people(observations, rejected)
    splits = divided(observations, rejected, job, plan.schema, job.settings.split)
    train = splits["train"]
    record_counts = RecordCounts(
        read=len(rows),
        rows=Counter({name: len(split_rows) for name, split_rows in splits.items()}),
        events=Counter({name: int((o.event & o.closes_spell).sum()) for name, o in splits.items()}),
        people=people,
        dropped=rejected.count(),
        values={key: [count_values(train.batch[key])] for key in plan.schema.keys("category")},
        observed=(float(train.entry.min(initial=np.inf)), float(train.duration.max(initial=0))),
    )
    return splits, rejected, record_counts


def _count_people(observations: Observations, rejected: RejectedRows) -> Counter[str]:
    weight, usable = np.nan_to_num(observations.weight).astype(float), rejected.usable
    # A customer counts even if their row has nothing to teach, as today's snapshot has not.
    is_customer = ~rejected.mistakes & ~rejected.excluded & ~(observations.censor_time < 0)
    is_customer &= observations.standing == Standing.CURRENT
    followed = (np.fmin(observations.duration, observations.until) - observations.entry).clip(0)
    sums: dict[str, Any] = {
        "customers": weight.sum(where=is_customer),
        "active": weight.sum(where=is_customer & observations.active),
        "departures": weight.sum(where=usable & observations.event & observations.closes_spell),
        "time": (weight * followed).sum(where=usable),
    }
    return Counter(sums)


def _people_fields(counts: RecordCounts, plan: PreprocessingPlan) -> dict[str, Any]:
    """Return the summary's counts of people and of events."""
    events = counts.events["refit"] or counts.events.total()
    if log := plan.job.source_log:
        customers = log.counts["customers"]
        active = customers - log.counts["customers_churned"]
        return {"events": events, "customers": customers, "active": active}
    people = counts.people
    return {
        "events": round(people["departures"])
        if plan.schema.copies or plan.schema.snapshots
        else events,
        "customers": round(people["customers"]),
        "active": round(people["active"]),
        "churn_rate": float(f"{people['departures'] / people['time']:.6g}")
        if people["time"]
        else None,
    }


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
    summary = Summary(
        **_people_fields(record_counts, plan),
        rows_read=source_log.rows if source_log else plan.rows_read,
        rows=record_counts.rows["refit"] or record_counts.rows.total(),
        log=source_log.counts if source_log else None,
        tested_from=plan.job.settings.split.out_of_time if "refit" in shards else None,
        ends_in_hindsight=plan.ends_in_hindsight,
        dropped=dict(dropped.counts.most_common()),
        as_of=plan.schema.as_of,
        observed_from=getattr(outcome, "observed_from", None),
        intervals=plan.intervals,
        buckets=plan.buckets,
        default_horizons=None if plan.default_horizons == plan.buckets else plan.default_horizons,
        features=[feature.name for feature in plan.schema.features],
        left_out=plan.left_out,
        routine=[name for name, why in plan.left_out.items() if isinstance(why, Routine)],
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
    refuse_extremes(summary, plan.job.first_part.file)
    return summary


def _weights(record_counts: RecordCounts, target: float | None) -> tuple[float, float]:
    """Return the (stayer, leaver) weights that make leavers a `target` share of the rows.

    The greater weight is 1. With no target, both are 1.
    """
    sampled = record_counts.events.total() / record_counts.rows.total()
    if target is None or sampled == 1:
        return 1, 1
    stayed, left = (1 - target) / (1 - sampled), target / sampled
    return stayed / max(stayed, left), left / max(stayed, left)
