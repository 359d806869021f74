"""The planning steps that all preprocessing shares, and preprocessing without Beam or files."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace

from churncore.artifacts.manifest import Manifest
from churncore.artifacts.summary import Summary
from churncore.config import Columns, Settings
from churncore.execution.flow import Flow
from churncore.execution.parallel import ordered_map
from churncore.io.tables.join import Lookup
from churncore.io.tables.parts import Part
from churncore.outcomes.observations import Observations
from churncore.parsing.seen_ids import settle_ids
from churncore.spells.pipeline import join_spells
from preprocessor.plan import PreprocessingPlan, make_plan
from preprocessor.profiling.reading import decide_reading
from preprocessor.profiling.scan import (
    PreprocessingJob,
    merge_scans,
    sample_episodes,
    scan_part,
)
from preprocessor.records.summary import (
    RecordCounts,
    merge_record_counts,
    split_and_count,
    summarise,
)
from preprocessor.snapshot_plan import plan_snapshots
from preprocessor.transaction_log import snapshot_table


def plan_preprocessing(
    flow: Flow, job: PreprocessingJob, columns: Columns, folder: str | None
) -> tuple[list[Part], PreprocessingPlan]:
    """Run the first pass over the input, and plan how its rows become records.

    Args:
        flow: Runs the steps, in this process or on Beam.
        job: The input and its settings.
        columns: The config's columns. On Beam, `job` may not be readable until the pipeline runs.
        folder: The staging folder for intermediate files, or None to keep them in memory.

    Returns:
        The parts that the second pass should read (for a log, its snapshots), and the plan.
    """
    parts = flow.call("Divide", PreprocessingJob.divided, job)
    if columns.transactions:
        snapshots = snapshot_table(flow, parts, job, columns, folder)
        parts, job = flow.field(snapshots, "parts"), flow.field(snapshots, "job")
    scan = flow.gather("First pass", scan_part, merge_scans, parts, job, folder)
    ids = settle_ids(flow, flow.field(flow.field(scan, "profile"), "ids"))
    reading = flow.call("Decide formats", decide_reading, scan, ids, job)
    task = flow.field(reading, "task")
    spells = join_spells(flow, flow.field(reading, "parts"), task, folder)
    parts = flow.field(spells, "parts")
    episodes = flow.gather("Sample episodes", sample_episodes, merge_scans, parts, job, task)
    plan = flow.call("Plan", make_plan, reading, spells, episodes, job)
    if columns.transactions or not columns.id:
        return parts, plan
    return plan_snapshots(flow, spells, plan, folder, bool(columns.events))


def prepare(
    part: Part,
    columns: Columns,
    settings: Settings,
    attributes: Lookup | None = None,
    warm_start: Manifest | None = None,
    events: dict[str, list[Part]] | None = None,
) -> tuple[Summary, dict[str, list[Observations]]]:
    """Preprocess a table in memory, without Beam or files.

    Args:
        part: The table or transaction log.
        columns: The roles of its columns.
        settings: The split, the time grid and the other settings.
        attributes: The customer attributes to join, if any.
        warm_start: The manifest of the warm-start model, whose features and grid must be reused.
        events: The tables that `columns.events` describes, by name.

    Returns:
        The table's summary, and batches of observations by the name of their split.
    """
    job = replace(PreprocessingJob.of([part], columns, settings, attributes), warm_start=warm_start)
    return prepare_job(job.with_events(events or {}), columns, None)


def prepare_job(
    job: PreprocessingJob, columns: Columns, folder: str | None
) -> tuple[Summary, dict[str, list[Observations]]]:
    """Do `prepare` for a job. Intermediate files go to `folder`, or with None stay in memory."""
    parts, plan = plan_preprocessing(Flow(), job, columns, folder)
    batches = list(_second_pass(parts, plan))
    summary = _summary_of((counts for _, counts in batches), plan, columns)
    return summary, {name: [splits[name] for splits, _ in batches] for name in batches[0][0]}


def dry_run(job: PreprocessingJob, columns: Columns) -> Summary:
    """Return the summary that preprocessing would give, in flat memory and without any records.

    Raises:
        ChurncastError: Preprocessing would stop, for the same reason.
    """
    with tempfile.TemporaryDirectory() as folder:
        parts, plan = plan_preprocessing(Flow(), job, columns, folder)
        return _summary_of((counts for _, counts in _second_pass(parts, plan)), plan, columns)


def _second_pass(
    parts: list[Part], plan: PreprocessingPlan
) -> Iterator[tuple[dict[str, Observations], RecordCounts]]:
    """Yield each batch's observations by split, and its counts."""
    raw_batches = (rows for part in parts for rows in part.read(plan.schema.names))
    for splits, _, counts in ordered_map(lambda rows: split_and_count(rows, plan), raw_batches):
        yield splits, counts


def _summary_of(
    counts: Iterable[RecordCounts], plan: PreprocessingPlan, columns: Columns
) -> Summary:
    """Summarise the counts of all batches, and raise if too many rows are bad."""
    record_counts = merge_record_counts(counts)
    record_counts.dropped.check_bad_share(columns.max_bad_share, plan.rows_read)
    cut = plan.job.settings.split.out_of_time
    stored = {"split.out_of_time": cut.isoformat()} if cut else {}  # for `Summary.trained_until`
    return summarise(record_counts, plan, stored)
