"""An experiment's table, read and checked: each row's arm, cost and outcome."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.promotions.effects import Contrast, staying
from churncore.arrays import Bools, Floats, Ints
from churncore.config import Columns, Durations, Promotions, Staying
from churncore.console import note
from churncore.errors import ChurncastError, shortened, suggestion
from churncore.faults import Faults
from churncore.outcomes import OutcomeReader
from churncore.schema import Feature, Schema
from churncore.survey import survey_rows, with_formats
from churncore.tables.parts import MemoryPart, Part, Rows, whole_table
from churncore.values.dates import date_format_of, parse_dates, without_time
from churncore.values.flags import NO, YES, parse_left, refuse_inverted_event
from churncore.values.ids import id_text
from churncore.values.numbers import parse_numbers
from churncore.values.text import as_text

# The stages describe a table of customers by its outcome, so an experiment's gets a stand-in.
STAND_IN = Durations(duration="(one period)", event="(responded)")
_MOST_ARMS, _FEWEST_SUMMED = 20, 4


@dataclass(frozen=True)
class Followed:
    """A censored outcome as it was recorded."""

    duration: Floats
    event: Bools
    horizon: float


@dataclass(frozen=True)
class Experiment:
    """Arrays with an entry for each row. The control arm is arm 0."""

    ids: pa.Array
    customers: Ints
    arms: list[str]
    arm: Ints
    outcome: Floats
    cost: Floats
    period: Ints | None
    followed: Followed | None
    features: MemoryPart
    """The columns that may be features."""

    def where(self, rows: Bools) -> "Experiment":
        """The rows that the mask picks."""
        seen = self.followed
        return replace(
            self,
            ids=self.ids.filter(rows),
            **{name: getattr(self, name)[rows] for name in ("customers", "arm", "outcome", "cost")},
            period=None if self.period is None else self.period[rows],
            followed=seen and Followed(seen.duration[rows], seen.event[rows], seen.horizon),
            features=replace(self.features, table=self.features.table.filter(rows)),
        )

    def against_control(self, arm: int) -> "Experiment":
        """The rows of one arm and of the control arm."""
        return self.where((self.arm == arm) | (self.arm == 0))

    @property
    def contrast(self) -> Contrast:
        """All other arms against the control arm."""
        return Contrast(self.arm > 0, self.customers)


def read_experiment(parts: list[Part], settings: Promotions) -> Experiment:
    """Read a whole table. One bad row stops it, since leaving rows out could bias an arm."""
    part, outcome = parts[0], settings.outcome
    assert outcome is not None
    measures = [outcome.duration, outcome.event] if isinstance(outcome, Staying) else [outcome]
    costs = [factor for factor in settings.discount or () if isinstance(factor, str)]
    roles = [*filter(None, (settings.id, settings.treatment, settings.period)), *measures, *costs]
    taken = {part.require(name) for name in roles}
    for name in (
        name for name in settings.features or () if part.require(name) in taken - {*costs}
    ):
        raise ChurncastError(
            f"{part.file}: {name!r} describes the experiment, so it cannot be a feature."
        )
    free = [name for name in part.schema.names if name not in taken and not part.is_nested(name)]
    names = free if settings.features is None else settings.features
    cells = whole_table(parts, list(dict.fromkeys([*roles, *names])))
    rows = Rows(cells, part.file, np.arange(len(cells)))
    faults = Faults(rows)

    numbers = [Feature(name=name, key=name, kind="number") for name in (measures[0], *costs)]
    schema = Schema(columns=Columns(durations=STAND_IN), features=numbers)
    survey = survey_rows(rows, schema.columns, [feature.name for feature in numbers])
    reader = OutcomeReader(with_formats(schema, survey, part, None, settings.decimal), faults, True)
    values = [_measure(name, reader, faults) for name in measures]
    cost = reader.product(settings.discount or [0])
    if len(costs) == len(settings.discount or ()) == 1:
        percent = np.asarray(pc.ends_with(as_text(cells[costs[0]]), "%"))
        faults.add(
            percent, "a share as a discount", costs[0], "Give its cost, as in `share * price`."
        )
    faults.add(
        cost < 0,
        "negative discount",
        costs[0] if costs else measures[0],
        "Write what the offer cost.",
    )
    for name in filter(None, (settings.id, settings.treatment, settings.period)):
        faults.add(
            np.asarray(pc.equal(as_text(cells[name]), "")), f"missing {name!r}", name, "Fill it in."
        )
    if isinstance(outcome, Staying):
        refuse_inverted_event(outcome.event, "Give a column that is 1 for those who have left.")
        faults.add(values[0] < 0, "negative duration", outcome.duration, "Mend the row.")
        faults.add(
            ~np.isin(values[1], (0, 1)), "unreadable flag", outcome.event, "Use yes/no or 1/0."
        )
    others = values[0][:-1]
    if (
        np.count_nonzero(others) >= _FEWEST_SUMMED
        and values[0][-1] > others.max()
        and np.isclose(values[0][-1], others.sum(), 1e-4)
    ):
        faults.add(rows.positions == len(others), "a row of totals", measures[0], "Remove it.")
    _refuse_any(faults)

    blank, cost = np.isnan(cost), np.nan_to_num(cost)
    arms, arm = _arms(cells, cost, settings, part.file)
    if blank.any():
        faults.add(
            blank & (arm > 0), "missing discount", costs[0], "Write what the offer cost, or 0."
        )
        _refuse_any(faults)
        note(f"{blank.sum():,} rows have an empty discount, and are in the control group.")
    ids = id_text(cells[settings.id] if settings.id else pa.array(rows.positions))
    customers = ids.dictionary_encode().indices.to_numpy()
    period = _periods(rows, settings.period, ids, customers) if settings.period else None
    cost = _checked_cost(cost if costs else cost * (arm > 0), arm, costs, part.file)
    table = pa.table(
        {name: cells[name] for name in names} | {STAND_IN.duration: np.ones(len(rows))}
    )
    features = MemoryPart(part.file, table.schema, table)
    experiment = Experiment(ids, customers, arms, arm, values[0], cost, period, None, features)
    if isinstance(outcome, Staying):
        return _censored(experiment, values[1] == 1, outcome.horizon)
    if not np.ptp(experiment.outcome):
        raise ChurncastError(
            f"{part.file}: the outcome {outcome!r} never varies, so there is no effect to find."
        )
    return experiment


def _refuse_any(faults: Faults) -> None:
    if not faults.usable.all():
        raise ChurncastError("\n".join(faults.count().explained()))


def _measure(name: str, reader: OutcomeReader, faults: Faults) -> Floats:
    """A column of numbers, or of yes and no."""
    cells = faults.rows.cells[name]
    flags = parse_left(cells, True, (), ()) if len(pc.unique(cells)) <= len(YES + NO) else None
    values = flags.values if flags and not flags.unreadable.any() else reader.numbers(name)
    faults.add(np.isnan(values), f"missing {name!r}", name, "Fill it in; 0 stands for none.")
    return values


def _arms(
    cells: pa.RecordBatch, cost: Floats, settings: Promotions, file: str
) -> tuple[list[str], Ints]:
    if settings.treatment is None:
        names, arm = ["no discount", "discount"], (cost > 0).astype(int)
        if not np.ptp(cost):
            raise ChurncastError(
                f"{file}: the discount never varies (it is {cost[0]:g} in every row), so there is "
                "no control group to compare with."
            )
    else:
        texts = id_text(cells[settings.treatment])
        coded = pc.utf8_lower(texts).dictionary_encode()
        keys, arm = coded.dictionary.to_pylist(), coded.indices.to_numpy()
        if len(keys) > _MOST_ARMS:
            raise ChurncastError(
                f"{file}: {settings.treatment!r} has {len(keys):,} arms. The limit is {_MOST_ARMS}."
            )
        names = texts.take(np.unique(arm, return_index=True)[1]).to_pylist()
        control = arm_named(
            _control(keys, settings, file),
            names,
            f"{file}: there is no control group: promotions.control",
        )
        order = sorted(range(len(names)), key=lambda index: (index != control, names[index]))
        names, arm = [names[index] for index in order], np.argsort(order)[arm]
    sizes = np.bincount(arm, minlength=2)
    if sizes[0] < 2:
        raise ChurncastError(
            f"{file} has no control group: it needs at least two rows with no offer."
        )
    if sizes.min() < 2:
        raise ChurncastError(
            f"{file}: each arm needs at least two rows, and there must be a treated arm."
        )
    return names, arm


def _control(keys: list[str], settings: Promotions, file: str) -> str:
    asked = (settings.control or "no").lower()
    if len(keys) <= 2 and {asked, *keys} <= {*YES, *NO}:  # A file may spell a flag another way.
        return next((key for key in keys if (key in NO) == (asked in NO)), asked)
    usual = [key for key in keys if key in ("control", "holdout")]
    if settings.control is None and len(usual) != 1:
        raise ChurncastError(
            f"{file}: {settings.treatment!r} has no plain control group. Name it in "
            f"promotions.control. {suggestion('', keys)}"
        )
    return settings.control or usual[0]


def arm_named(name: str, arms: list[str], key: str) -> int:
    """An arm's number."""
    plain = [arm.lower() for arm in arms]
    if (wanted := name.strip().lower().removesuffix(".0")) not in plain:
        raise ChurncastError(
            f"{key} is {shortened(name)}, an unknown arm. {suggestion(name, arms)}"
        )
    return plain.index(wanted)


def _checked_cost(cost: Floats, arm: Ints, columns: list[str], file: str) -> Floats:
    means = np.bincount(arm, cost) / np.bincount(arm)
    if columns and (not np.ptp(cost) or means[1:].max() <= means[0]):
        raise ChurncastError(
            f"{file}: the discount {columns[0]!r} never varies with the arm, so it has no return "
            "to measure. It should be 0 in the control arm; or give the cost of an offer as a "
            "number."
        )
    return cost


def _periods(rows: Rows, name: str, ids: pa.Array, customers: Ints) -> Ints:
    coded = id_text(rows.cells[name]).dictionary_encode()
    labels, times = coded.dictionary, parse_numbers(coded.dictionary, ".").values
    with suppress(ChurncastError):
        order = date_format_of(rows.file, {name: without_time(labels).to_pylist()})
        times = parse_dates(labels, order).values if np.isnan(times).any() else times
    if np.isnan(times).any():
        note(
            f"{name!r} holds no numbers or sure dates, so periods are taken in the order of the "
            "file."
        )
        times = np.arange(len(labels), dtype=float)
    period = np.argsort(np.argsort(times, kind="stable"))[coded.indices.to_numpy()]
    repeats = np.ones(len(period), bool)
    repeats[np.unique(customers.astype(np.int64) * len(labels) + period, return_index=True)[1]] = (
        False
    )
    for row in np.flatnonzero(repeats)[:1].tolist():
        raise ChurncastError(
            f"{rows.place(row)} repeats the customer {shortened(ids[row].as_py())} in the period "
            f"{shortened(coded[row].as_py())}. Sum each customer's rows in a period into one."
        )
    return np.asarray(period)


def _censored(experiment: Experiment, event: Bools, horizon: float | None) -> Experiment:
    duration, arms = (
        experiment.outcome,
        [experiment.arm == arm for arm in range(len(experiment.arms))],
    )
    longest = min(float(duration[rows].max()) for rows in arms)
    if not 0 < (horizon := horizon or longest) <= longest:
        raise ChurncastError(
            f"The horizon is {horizon:g}, but not every arm has been followed so far. It must be "
            f"above 0 and at most {longest:g}."
        )
    outcome = np.zeros(len(event))
    for rows in arms:
        outcome[rows] = staying(duration[rows], event[rows], horizon)
    return replace(experiment, outcome=outcome, followed=Followed(duration, event, horizon))
