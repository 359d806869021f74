"""Reading and validating an experiment's table: each row's arm, cost and outcome."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.promotions.experiment.effects import Contrast, staying
from churncore.arrays import Bools, Floats, Ints
from churncore.config import Promotions, Staying
from churncore.console import note
from churncore.errors import ChurncastError, shortened, suggestion
from churncore.io.tables.parts import MemoryPart, Part, Rows, whole_table
from churncore.parsing.cells import CellReader
from churncore.parsing.dates import date_format_of, parse_dates, without_time
from churncore.parsing.flags import NO, YES, parse_left, refuse_inverted_event
from churncore.parsing.ids import id_text
from churncore.parsing.numbers import parse_numbers
from churncore.parsing.profile import number_reader
from churncore.parsing.rejected_rows import RejectedRows
from churncore.parsing.text import as_text

_MOST_ARMS, _FEWEST_SUMMED = 20, 4


@dataclass(frozen=True)
class Retention:
    """A censored outcome's durations and event flags, and the horizon at which it is measured."""

    duration: Floats
    event: Bools
    horizon: float


@dataclass(frozen=True)
class Experiment:
    """An experiment's rows. Each array has the shape (rows,).

    Attributes:
        ids: Each row's customer id, as text.
        customers: Each row's customer, numbered from 0.
        arms: The names of the arms, the control arm first.
        arm: Each row's index into `arms`, so 0 is the control arm.
        outcome: Each row's outcome. For a censored one, a pseudo-observation of retention.
        cost: What the offer cost in each row.
        period: Each row's period, numbered from 0 in time order, or None without periods.
        followed: The recorded durations and events, if the outcome is censored.
    """

    ids: pa.Array
    customers: Ints
    arms: list[str]
    arm: Ints
    outcome: Floats
    cost: Floats
    period: Ints | None
    followed: Retention | None
    features: MemoryPart
    """The unparsed columns that may be used as features."""

    def where(self, rows: Bools) -> Experiment:
        """The rows for which the mask is true. Customers and arms keep their numbers."""
        retention = self.followed
        return replace(
            self,
            ids=self.ids.filter(rows),
            **{name: getattr(self, name)[rows] for name in ("customers", "arm", "outcome", "cost")},
            period=None if self.period is None else self.period[rows],
            followed=retention
            and Retention(retention.duration[rows], retention.event[rows], retention.horizon),
            features=replace(self.features, table=self.features.table.filter(rows)),
        )

    def against_control(self, arm: int) -> Experiment:
        """The rows of one arm and of the control arm."""
        return self.where((self.arm == arm) | (self.arm == 0))

    @property
    def contrast(self) -> Contrast:
        """The comparison of all treated rows, whatever their arm, with the control arm."""
        return Contrast(self.arm > 0, self.customers)


def read_experiment(parts: list[Part], settings: Promotions) -> Experiment:
    """Read a whole experiment table into memory.

    Args:
        parts: The opened table.
        settings: The config's `promotions` section, which names the columns.

    Raises:
        ChurncastError: Any row is bad, since leaving rows out could bias an arm; there is no
            control group; or the outcome never varies.
    """
    part, outcome = parts[0], settings.outcome
    assert outcome is not None
    measures = [outcome.duration, outcome.event] if isinstance(outcome, Staying) else [outcome]
    costs = [factor for factor in settings.discount or () if isinstance(factor, str)]
    roles = [*filter(None, (settings.id, settings.treatment, settings.period)), *measures, *costs]
    taken = {part.require(name) for name in roles}
    _refuse_as_features(part, settings.features or (), taken - {*costs})
    free = [name for name in part.schema.names if name not in taken and not part.is_nested(name)]
    names = free if settings.features is None else settings.features
    cells = whole_table(parts, list(dict.fromkeys([*roles, *names])))
    reader = number_reader(cells, [measures[0], *costs], part, settings.decimal)
    rejected, rows = reader.rejected, reader.rejected.rows
    values = [_measure(name, reader, rejected) for name in measures]
    cost = reader.product(settings.discount or [0])
    if len(costs) == len(settings.discount or ()) == 1:
        percent = np.asarray(pc.ends_with(as_text(cells[costs[0]]), "%"))
        rejected.add(
            percent, "a share as a discount", costs[0], "Give its cost, as in `share * price`."
        )
    rejected.add(
        cost < 0,
        "negative discount",
        costs[0] if costs else measures[0],
        "Write what the offer cost.",
    )
    for name in filter(None, (settings.id, settings.treatment, settings.period)):
        rejected.add(
            np.asarray(pc.equal(as_text(cells[name]), "")), f"missing {name!r}", name, "Fill it in."
        )
    if isinstance(outcome, Staying):
        refuse_inverted_event(outcome.event, "Give a column that is 1 for those who have left.")
        rejected.add(values[0] < 0, "negative duration", outcome.duration, "Mend the row.")
        rejected.add(
            ~np.isin(values[1], (0, 1)), "unreadable flag", outcome.event, "Use yes/no or 1/0."
        )
    others = values[0][:-1]
    if (
        np.count_nonzero(others) >= _FEWEST_SUMMED
        and values[0][-1] > others.max()
        and np.isclose(values[0][-1], others.sum(), 1e-4)
    ):
        rejected.add(rows.positions == len(others), "a row of totals", measures[0], "Remove it.")
    _refuse_any(rejected)

    blank, cost = np.isnan(cost), np.nan_to_num(cost)
    arms, arm = _arms(cells, cost, settings, part.file)
    if blank.any():
        rejected.add(
            blank & (arm > 0), "missing discount", costs[0], "Write what the offer cost, or 0."
        )
        _refuse_any(rejected)
        note(f"{blank.sum():,} rows have an empty discount, and are in the control group.")
    ids = id_text(cells[settings.id] if settings.id else pa.array(rows.positions))
    customers = ids.dictionary_encode().indices.to_numpy()
    period = _periods(rows, settings.period, ids, customers) if settings.period else None
    cost = _checked_cost(cost if costs else cost * (arm > 0), arm, costs, part.file)
    table = pa.Table.from_batches([cells]).select(names)
    features = MemoryPart(part.file, table.schema, table)
    experiment = Experiment(ids, customers, arms, arm, values[0], cost, period, None, features)
    if isinstance(outcome, Staying):
        return _censored(experiment, values[1] == 1, outcome.horizon)
    if not np.ptp(experiment.outcome):
        raise ChurncastError(
            f"{part.file}: the outcome {outcome!r} never varies, so there is no effect to find."
        )
    return experiment


def _refuse_as_features(part: Part, features: Sequence[str], reserved: set[str]) -> None:
    """Raise if a listed feature is a column that describes the experiment, such as the arm."""
    for name in features:
        if part.require(name) in reserved:
            raise ChurncastError(
                f"{part.file}: {name!r} describes the experiment, so it cannot be a feature."
            )


def _refuse_any(rejected: RejectedRows) -> None:
    if not rejected.usable.all():
        raise ChurncastError("\n".join(rejected.count().explained()))


def _measure(name: str, reader: CellReader, rejected: RejectedRows) -> Floats:
    """Parse a column of numbers, or of yes and no as 1 and 0. Missing cells are rejected."""
    cells = rejected.rows.cells[name]
    flags = parse_left(cells, True, (), ()) if len(pc.unique(cells)) <= len(YES + NO) else None
    values = flags.values if flags and not flags.unreadable.any() else reader.numbers(name)
    rejected.add(np.isnan(values), f"missing {name!r}", name, "Fill it in; 0 stands for none.")
    return values


def _arms(
    cells: pa.RecordBatch, cost: Floats, settings: Promotions, file: str
) -> tuple[list[str], Ints]:
    """The arms' names, the control arm first, and each row's index into them."""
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
    """The index of a name in `arms`, ignoring case. `key` names the setting in the error."""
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
    """Number each row's period from 0 in time order. A customer may have one row per period."""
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
    customer_periods = customers.astype(np.int64) * len(labels) + period
    repeats[np.unique(customer_periods, return_index=True)[1]] = False
    if repeats.any():
        row = int(repeats.argmax())
        raise ChurncastError(
            f"{rows.place(row)} repeats the customer {shortened(ids[row].as_py())} in the period "
            f"{shortened(coded[row].as_py())}. Sum each customer's rows in a period into one."
        )
    return np.asarray(period)


def _censored(experiment: Experiment, event: Bools, horizon: float | None) -> Experiment:
    """Replace the durations in `outcome` with pseudo-observations of retention, arm by arm."""
    duration = experiment.outcome
    arms = [experiment.arm == arm for arm in range(len(experiment.arms))]
    longest = min(float(duration[rows].max()) for rows in arms)
    if not 0 < (horizon := horizon or longest) <= longest:
        raise ChurncastError(
            f"The horizon is {horizon:g}, but not every arm has been followed so far. It must be "
            f"above 0 and at most {longest:g}."
        )
    outcome = np.zeros(len(event))
    for rows in arms:
        outcome[rows] = staying(duration[rows], event[rows], horizon)
    return replace(experiment, outcome=outcome, followed=Retention(duration, event, horizon))
