"""The steps from a planned table and any events to a plan for the table's snapshots."""

from dataclasses import replace
from datetime import date

import numpy as np

from churncore.artifacts.feature_statistics import number_statistics
from churncore.config import Split
from churncore.errors import ChurncastError
from churncore.events.event_tables import EventTable, profile_event_tables
from churncore.events.tenure_features import CYCLES_IN_MONTHS, TENURE_FEATURE, tenure_feature_names
from churncore.execution.flow import Flow
from churncore.io.tables.parts import Part
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Feature, Kind, Schema, SnapshotPlan, keyed_features
from churncore.parsing.units import DAYS_IN, days_in
from churncore.spells.snapshot_pipeline import snapshots_of_table
from churncore.spells.spell_table import SpellTable
from churncore.spells.task import JoinTask
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.event_columns import (
    OpenedEvents,
    open_for_training,
    windows_for,
    with_common_values,
)
from preprocessor.features.leakage import LeakageScreen
from preprocessor.features.routine import Routine
from preprocessor.grid.intervals import grid
from preprocessor.plan import PreprocessingPlan, sampled_observations
from preprocessor.profiling.scan import ScanResult, merge_scans, sample_episodes

# A long stay should give about this many snapshots.
_STEPS_IN_A_STAY, _ROUND_DAYS = 24, (1, 3, 7, 15, 30, 90, 180, 365)
# These are in steps.
_EDGES = (7 / 30, 14 / 30, 21 / 30, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 9, 365 / 30, 18, 730 / 30)
_STEPS_TESTED = 3
_MOST_SNAPSHOTS = 1_000_000


def plan_snapshots(
    flow: Flow, spells: SpellTable, plan: PreprocessingPlan, folder: str | None, has_events: bool
) -> tuple[list[Part], PreprocessingPlan]:
    """Take the snapshots of a table whose features change, and plan how they become records.

    Args:
        flow: Runs the steps, in this process or on Beam.
        spells: The table after its rows have been joined.
        plan: The plan for the table by itself, whose features have been screened.
        folder: The staging folder for intermediate files, or None to keep them in memory.
        has_events: Whether the config has tables of events.

    Returns:
        The parts that the second pass should read, and the plan. They are the table's own if it
        has no events and its columns seldom change.
    """
    opened = OpenedEvents([], {})
    tables = opened.tables
    if has_events:
        job, schema = flow.field(plan, "job"), flow.field(plan, "schema")
        opened = flow.call("Open the events", open_for_training, job, schema)
        tables = profile_event_tables(flow, flow.field(opened, "tables"), schema)
    task = flow.call("Plan the snapshots", _task, plan, tables)
    copies = flow.call("Choose the rows", _rows_to_take, spells, task)
    snapshots = snapshots_of_table(flow, copies, task, folder, has_events)
    parts, job = flow.field(snapshots, "parts"), flow.field(plan, "job")
    scan = flow.gather("Sample snapshots", sample_episodes, merge_scans, parts, job, task)
    return parts, flow.call("Plan for snapshots", _plan, scan, snapshots, task, opened, plan)


def _rows_to_take(spells: SpellTable, task: JoinTask | None) -> list[Part]:
    return spells.copies if task else spells.parts


def _task(plan: PreprocessingPlan, tables: list[EventTable]) -> JoinTask | None:
    warm_start = plan.job.warm_start
    if not (warm_start.table.snapshots if warm_start else tables or plan.columns_change):
        return None
    if warm_start and warm_start.table.snapshots:
        snapshots = warm_start.table.snapshots
    else:
        tables = [with_common_values(table) for table in tables]
        snapshots = _snapshot_plan(plan, tables)
    schema = plan.schema.model_copy(update={"snapshots": snapshots})
    return JoinTask(schema, plan.rows_read, labelled=True, names=plan.job.names, events=tables)


def _snapshot_plan(plan: PreprocessingPlan, tables: list[EventTable]) -> SnapshotPlan:
    """Choose the step and the windows by how long customers stay."""
    sample, days = plan.outcomes, days_in(plan.schema.columns.unit)
    wanted = float(np.quantile(sample.duration[sample.closes_spell], 0.9)) / _STEPS_IN_A_STAY
    is_whole = bool((sample.duration == np.round(sample.duration)).all())
    step = float(f"{wanted:.1g}") or 1
    if is_whole:
        step = min(_ROUND_DAYS, key=lambda days: abs(np.log(days / max(wanted, 1))))
        # Customers are billed and contacted by the month, however long they stay.
        step = min(step, 30 if days == 1 else 1) if plan.schema.as_of else step
    lengths = {
        name: months * DAYS_IN["month"] / (days or np.inf)
        for name, months in CYCLES_IN_MONTHS.items()
    }
    # Events go on between the rows' own dates, so they call for the grid.
    own_dates = "observed_from" in plan.schema.columns.roles and not tables
    followed = np.fmin(sample.duration, sample.until) - sample.entry
    snapshots = plan.rows * (1 if own_dates else np.mean(followed.clip(0)) / step)
    return SnapshotPlan(
        step=step,
        windows=windows_for(step, is_whole),
        own_dates=own_dates,
        cycles={name: round(length, 4) for name, length in lengths.items() if length > 1.5},
        tables=[table.columns for table in tables],
        share=float(f"{min(_MOST_SNAPSHOTS / max(snapshots, 1), 1):.2g}"),
    )


def _plan(
    scan: ScanResult,
    snapshots: SpellTable,
    task: JoinTask | None,
    opened: OpenedEvents,
    plan: PreprocessingPlan,
) -> PreprocessingPlan:
    if task is None:
        return plan
    job, table, settings = plan.job, plan.schema, plan.job.settings
    assert task.schema.snapshots is not None
    names = tenure_feature_names(task.schema.snapshots.cycles)
    names += snapshots.parts[0].schema.names[len(snapshots.copies[0].schema) :]
    kinds: list[tuple[str, Kind]] = [(feature.name, feature.kind) for feature in table.features]
    features = keyed_features([*kinds, *((name, "number") for name in names)])
    features[: len(kinds)] = table.features
    schema = _with_features(task.schema, features, names)
    by_date = table.as_of is not None and bool(task.events or settings.split.out_of_time)
    by_customer = Split(
        validation=settings.split.validation, test=0 if by_date else settings.split.test
    )
    sample = sampled_observations(scan.sample, job, schema, by_customer)
    left_out, warnings = (
        ({}, [])
        if job.warm_start
        else _screen(sample, schema, features[len(kinds) :], settings.seed)
    )
    features = (
        job.warm_start.table.features
        if job.warm_start
        else [f for f in features if f.name not in left_out]
    )
    schema = _with_features(schema, features, [name for name in names if name not in left_out])

    step, longest = task.schema.snapshots.step, float(sample.duration.max())
    intervals = plan.intervals
    if not (job.warm_start or isinstance(settings.intervals, list)):
        is_whole = float(step).is_integer()
        edges = [round(steps * step) if is_whole else steps * step for steps in _EDGES]
        intervals = grid(
            [edge for edge in edges if edge <= longest], plan.default_horizons, longest
        )
    if by_date:
        split = by_customer.model_copy(update={"out_of_time": _test_date(plan, step, longest)})
        job = replace(job, settings=settings.model_copy(update={"split": split}))
    unit = table.columns.unit or "units of time"
    notes = [f"The model learns from snapshots of each customer, {step:g} {unit} apart."]
    if not task.events:
        notes = [
            "Columns change over time, so the model learns what followed each of their states."
        ]
    return replace(
        plan,
        job=job,
        rows=scan.profile.rows,
        schema=schema,
        intervals=intervals,
        numbers={key: number_statistics(sample.column(key)) for key in schema.keys("number")},
        left_out=plan.left_out | opened.left_out | left_out,
        notes=[*plan.notes, *snapshots.notes, *notes, *warnings],
    )


def _with_features(schema: Schema, features: list[Feature], derived: list[str]) -> Schema:
    assert schema.snapshots is not None
    snapshots = schema.snapshots.model_copy(update={"derived": derived})
    return schema.model_copy(update={"features": features, "snapshots": snapshots})


def _screen(
    sample: Observations, schema: Schema, derived: list[Feature], seed: int
) -> tuple[dict[str, str], list[str]]:
    """Find the derived features that are useless, or that give the next step's outcome away."""
    rows, churned, _ = schema.churn.overall_outcome(sample)
    screen = (
        LeakageScreen(rows, churned, hash_ids(rows.batch[ID], seed), clocks={}) if rows else None
    )
    left_out, warnings, seen = dict[str, str](), [], set()
    for feature in derived:
        values = sample.column(feature.key)
        is_useless = values.tobytes() in seen or not np.ptp(np.nan_to_num(values, nan=-1))
        seen.add(values.tobytes())
        if feature.name == TENURE_FEATURE:
            continue
        problem = (
            screen.judge(feature) if screen and ":" in feature.name and not is_useless else None
        )
        if is_useless:
            left_out[feature.name] = Routine("it is derived, and has one value or repeats another")
        elif problem and problem.gives_outcome_away and problem.picks_leavers:
            if problem.certain:
                left_out[feature.name] = (
                    f"{problem.reason}. Its column may have been overwritten later"
                )
            else:
                warnings.append(problem.warning(feature.name))
    return left_out, warnings


def _test_date(plan: PreprocessingPlan, step: float, longest: float) -> date | None:
    """Return the date of the first snapshots that are tested on, or None if there is no test."""
    schema, settings = plan.schema, plan.job.settings
    assert schema.as_of is not None
    if not settings.split.test:
        return None
    if day := settings.split.out_of_time:
        steps = np.ceil(schema.time_between(day, schema.as_of) / step)
    else:
        wanted = min(_STEPS_TESTED * step, (settings.horizons or plan.default_horizons)[-1])
        steps = max(min(np.ceil(wanted / step), longest // (4 * step)), 1)
    if steps * step >= longest:
        raise ChurncastError(
            f"The data covers {longest:g} {schema.columns.unit}, which leaves nothing to train on "
            "before the test period. Set split.test to 0, or give a later split.out_of_time."
        )
    return schema.date_before(steps * step)
