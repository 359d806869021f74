"""The steps from a planned table and its events to a plan for the table's snapshots."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from churncore.artifacts.feature_statistics import number_statistics
from churncore.config import Split
from churncore.errors import ChurncastError
from churncore.events.event_tables import EventTable, open_event_table, profile_event_tables
from churncore.events.tenure_features import CYCLES_IN_MONTHS, TENURE_FEATURE
from churncore.execution.flow import Flow
from churncore.io.tables.parts import Part
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import ID, Feature, Kind, Schema, SnapshotPlan, keyed_features
from churncore.parsing.units import DAYS_IN, days_in
from churncore.spells.pipeline import JoinTask, SpellTable, join_spells
from churncore.splits.id_hashing import hash_ids
from preprocessor.features.event_columns import choose_event_columns, with_common_values
from preprocessor.features.leakage import LeakageScreen
from preprocessor.features.routine import Routine
from preprocessor.grid.intervals import grid
from preprocessor.plan import PreprocessingPlan, sampled_observations
from preprocessor.profiling.scan import ScanResult, merge_scans, sample_episodes

# A long stay should give about this many snapshots.
_STEPS_IN_A_STAY, _ROUND_DAYS = 24, (1, 3, 7, 15, 30, 90, 180, 365)
# These are in steps.
_WINDOWS = (7 / 30, 14 / 30, 1, 2, 4, 365 / 30)
_EDGES = (7 / 30, 14 / 30, 21 / 30, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 9, 365 / 30, 18, 730 / 30)
_STEPS_TESTED = 3
_MOST_SNAPSHOTS = 1_000_000


@dataclass(frozen=True)
class _Opened:
    tables: list[EventTable]
    left_out: dict[str, str]


def plan_snapshots(
    flow: Flow, spells: SpellTable, plan: PreprocessingPlan, folder: str | None
) -> tuple[list[Part], PreprocessingPlan]:
    """Take the snapshots of a table that has events, and plan how they become records.

    Args:
        flow: Runs the steps, in this process or on Beam.
        spells: The table after its rows have been joined.
        plan: The plan for the table by itself, whose features have been screened.
        folder: The staging folder for intermediate files, or None to keep them in memory.
    """
    opened = flow.call("Open the events", _open, plan)
    tables = profile_event_tables(flow, flow.field(opened, "tables"), flow.field(plan, "schema"))
    task = flow.call("Plan the snapshots", _task, tables, plan)
    snapshots = join_spells(flow, flow.field(spells, "copies"), task, folder, with_events=True)
    parts, job = flow.field(snapshots, "parts"), flow.field(plan, "job")
    scan = flow.gather("Sample snapshots", sample_episodes, merge_scans, parts, job, task)
    return parts, flow.call("Plan for snapshots", _plan, scan, snapshots, task, opened, plan)


def _open(plan: PreprocessingPlan) -> _Opened:
    job, columns, left_out = plan.job, plan.schema.columns, dict[str, str]()
    if job.warm_start and job.warm_start.table.snapshots:
        chosen = job.warm_start.table.snapshots.tables
    else:
        chosen = []
        for name, parts in job.events.items():
            own, unused = choose_event_columns(
                name, parts[0], columns, plan.schema.as_of is not None
            )
            chosen.append(own)
            left_out |= unused
    return _Opened([open_event_table(own, job.events, columns) for own in chosen], left_out)


def _task(tables: list[EventTable], plan: PreprocessingPlan) -> JoinTask:
    warm_start = plan.job.warm_start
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
    windows: list[float] = []
    for steps in _WINDOWS:
        window = max(round(steps * step), (windows or [0])[-1] + 1) if is_whole else steps * step
        windows.append(float(f"{window:.4g}"))
    lengths = {
        name: months * DAYS_IN["month"] / (days or np.inf)
        for name, months in CYCLES_IN_MONTHS.items()
    }
    snapshots = np.mean(sample.duration - sample.entry) * plan.rows / step
    return SnapshotPlan(
        step=step,
        windows=windows,
        cycles={name: round(length, 4) for name, length in lengths.items() if length > 1.5},
        tables=[table.columns for table in tables],
        share=float(f"{min(_MOST_SNAPSHOTS / max(snapshots, 1), 1):.2g}"),
    )


def _plan(
    scan: ScanResult,
    snapshots: SpellTable,
    task: JoinTask,
    opened: _Opened,
    plan: PreprocessingPlan,
) -> PreprocessingPlan:
    job, table, settings = plan.job, plan.schema, plan.job.settings
    assert task.schema.snapshots is not None
    names = snapshots.parts[0].schema.names[len(snapshots.copies[0].schema) :]
    kinds: list[tuple[str, Kind]] = [(feature.name, feature.kind) for feature in table.features]
    features = keyed_features([*kinds, *((name, "number") for name in names)])
    features[: len(kinds)] = table.features
    schema = _with_features(task.schema, features, names)
    by_customer = Split(
        validation=settings.split.validation, test=0 if table.as_of else settings.split.test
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
        intervals = grid([edge for edge in edges if edge <= longest], plan.buckets, longest)
    if table.as_of:
        split = by_customer.model_copy(update={"out_of_time": _test_date(plan, step, longest)})
        job = replace(job, settings=settings.model_copy(update={"split": split}))
    unit = table.columns.unit or "units of time"
    return replace(
        plan,
        job=job,
        rows=scan.profile.rows,
        schema=schema,
        intervals=intervals,
        numbers={key: number_statistics(sample.column(key)) for key in schema.keys("number")},
        left_out=plan.left_out | opened.left_out | left_out,
        notes=[*plan.notes, *snapshots.notes, f"Snapshots are {step:g} {unit} apart.", *warnings],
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
    left_out, warnings, seen = {}, [], set()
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
                warnings.append(f"{feature.name!r} is used, but check it: {problem.reason}.")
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
        wanted = min(_STEPS_TESTED * step, (settings.horizons or plan.buckets)[-1])
        steps = max(min(np.ceil(wanted / step), longest // (4 * step)), 1)
    if steps * step >= longest:
        raise ChurncastError(
            f"The data covers {longest:g} {schema.columns.unit}, which leaves nothing to train on "
            "before the test period. Set split.test to 0, or give a later split.out_of_time."
        )
    return schema.date_before(steps * step)
