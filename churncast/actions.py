"""`churncast decide`: whom to contact, and what that is expected to earn."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.cases import Cohort
from churncast.decisions.bootstrap import ERRORS_TO_FIND
from churncast.decisions.portfolio import Feedback, Portfolio, portfolio, simulate_feedback
from churncast.decisions.rules import Costs, point_under
from churncast.decisions.targeting import Limit, choose
from churncast.inputs import checked_horizon, opened, request_for
from churncast.layers import can_be_judged
from churncast.promotions.model import is_promotion_model
from churncast.promotions.model import load as load_promotion_model
from churncast.prospects import ROWS_AT_ONCE, Prospects, period_of, read_prospects
from churncast.rivals import codes_among
from churncast.trained import Trained
from churncore import storage
from churncore.arrays import Bools, Floats, Ints, Number, ratio
from churncore.config import Config, Decision, Lifetime
from churncore.console import note, progress
from churncore.draws import draws
from churncore.errors import ChurncastError, suggestion
from churncore.manifest import Folders, read_manifest, read_summary
from churncore.observations import Observations
from churncore.outlook import Outlook
from churncore.request import Request
from churncore.schema import ID, Schema, Stored
from churncore.tables.joined import Lookup, join_keys
from churncore.tables.parts import MemoryPart
from churncore.tables.sources import open_source
from churncore.transactions.snapshots import RECENCY
from churncore.values.numbers import parse_numbers
from serving.inputs import Source

if TYPE_CHECKING:
    from serving.network import Network

ACTIONS, PLAN = "actions.csv", "decision.json"
ACTION, CONTACT, HOLDOUT = "action", "contact", "holdout"
_VALUES_IN_A_MIX = 12


class Plan(Stored):
    """The contents of `decision.json`. Totals are for those contacted, without the holdout."""

    as_of: date | None
    horizon: float
    save_rate: Number
    """The assumption, or with `effects` the share of the contacted leavers that they imply."""
    mean_value: Number
    """That of the expected leavers."""
    mean_cost: Number
    least_risk: Number
    """What `max_fpr` came to on the validation split."""
    suppressed: int
    held_out: int
    holdout_gain: float
    """What contacting those would have been expected to earn: the price of measuring."""
    portfolio: Portfolio
    mix: dict[str, dict[str, tuple[Number, Number]]]
    """For each segment's values: their share of the contacted, and of all active customers."""
    feedback: Feedback
    outlook: Outlook

    @property
    def measurable_save_rate(self) -> float:
        """The smallest that the holdout would find four times in five."""
        risk, sizes = self.feedback.untouched, (self.held_out, self.portfolio.policy.contacted)
        return float(
            ERRORS_TO_FIND * np.sqrt(ratio(1 - risk, risk) * ratio(sum(sizes), np.prod(sizes)))
        )

    @property
    def costs(self) -> Costs | None:
        """Those of the average leaver, if they are of use."""
        usable = self.mean_value > 0 and self.mean_cost >= 0 and 0 < self.save_rate <= 1
        return Costs(self.mean_value, self.mean_cost, self.save_rate) if usable else None


@dataclass(frozen=True)
class Choice:
    """A plan, and the customers in it, the most rewarding first."""

    plan: Plan
    network: "Network"
    prospects: Prospects
    segments: list[str]
    chosen: Ints
    held: Bools
    gain: Floats
    notes: list[str]
    """On how the input was read."""

    def actions(self) -> pa.Table:
        """The rows of `actions.csv`."""
        from serving.explanations import reasons

        prospects, schema = self.prospects, self.network.manifest.table

        def batch(first: int) -> pa.RecordBatch:
            rows = self.chosen[first : first + ROWS_AT_ONCE]
            some = prospects.customers.take(rows)
            columns = {
                "rank": first + 1 + np.arange(len(rows)),
                ACTION: pa.array([CONTACT, HOLDOUT]).take(self.held[rows].astype(np.int8)),
                f"churn_{self.plan.horizon:g}": prospects.risk[rows].astype(np.float32),
                "value": prospects.value[rows].astype(np.float32),
                "cost": prospects.cost[rows],
                "expected_gain": self.gain[rows].astype(np.float32),
                **reasons(self.network, some, np.ones(len(rows), bool)),
                **({RECENCY: some.batch[RECENCY]} if schema.log else {"tenure": some.duration}),
                **({"as_of": pa.repeat(self.plan.as_of, len(rows))} if self.plan.as_of else {}),
            }
            own = {
                name: prospects.segment(name).take(rows).dictionary_decode()
                for name in self.segments
            }
            name = schema.columns.id if schema.columns.id not in (None, *columns) else ID
            advance(len(rows), "")
            return pa.record_batch(
                {name: some.batch[ID]} | columns | {k: own[k] for k in own if k not in columns}
            )

        with progress("Finding reasons", len(self.chosen), "rows") as advance:
            return pa.Table.from_batches(
                map(batch, range(0, max(len(self.chosen), 1), ROWS_AT_ONCE))
            )


def choose_customers(config: Config, source: str, segments: list[str]) -> Choice:
    """Apply the config's `decision` to the active customers in its source."""
    decision, project = config.decision, config.cloud.project
    assert decision is not None
    folder = Folders.within(config.output).model
    manifest = read_manifest(folder)
    horizon = checked_horizon(
        decision.horizon or (config.horizons or manifest.horizons)[0], manifest, "decision.horizon"
    )
    manifest = manifest.model_copy(update={"horizons": [horizon]})
    if isinstance(decision.value, Lifetime):
        period_of(decision.value, manifest.table)
    id_name = manifest.table.columns.id or ID
    barred = _suppressed(decision, id_name, project)
    segments = list(dict.fromkeys([*decision.caps, *segments]))

    from serving.network import load_network

    network = load_network(folder, manifest)
    tables = Source.at(source, config.data.customers, manifest.table, project)
    with opened(tables, manifest.table, request_for(config)) as table:
        prospects = read_prospects(table, network, decision, segments)
    as_of, ids, risk = table.schema.as_of, prospects.customers.batch[ID], prospects.risk

    saves = (
        _effects(decision.effects, prospects.customers, manifest.table, horizon, project)
        if decision.effects
        else risk * (decision.save_rate or 0)
    )
    gain = saves * prospects.value - prospects.cost
    known = np.isfinite(gain) & (prospects.cost >= 0)
    if not known.all():
        note(
            f"{(~known).sum():,} active customers lack a value, a cost or an effect, and are left "
            "out."
        )
    # It is better to suppress one too many than one too few.
    suppressed = np.asarray(pc.is_in(plain_ids(ids), barred))
    if len(barred) and not suppressed.any():
        note(
            f"None of the {len(barred):,} suppressed ids is an active customer's. Check how they "
            "are written."
        )
    least = 0.0 if decision.max_fpr is None else _least_risk(config, horizon, decision.max_fpr)
    # Tomorrow's list must not contact today's holdout, and the holdout is not tied to the split.
    held = (
        draws(pc.utf8_replace_slice(ids, 0, 0, f"holdout {decision.campaign} "), config.seed)
        < decision.holdout
    )
    eligible = known & ~suppressed & (risk >= least)
    limits = [_cap(name, prospects.segment(name), cap) for name, cap in decision.caps.items()]
    cost = np.nan_to_num(prospects.cost)
    chosen = choose(
        np.where(eligible, gain, 0), cost, decision.budget, decision.capacity, held, limits
    )

    for window in manifest.table.windows:
        if gone := (prospects.customers.column(RECENCY)[chosen] >= window).sum():
            note(
                f"{gone:,} of the {len(chosen):,} listed have been silent for the whole window "
                "already. To leave them out, suppress churned.csv."
            )
    contacted = np.zeros(len(ids), bool)
    contacted[chosen] = ~held[chosen]
    rates, value = np.nan_to_num(ratio(saves, risk)), prospects.value
    rate = decision.save_rate or float(ratio(saves[contacted].sum(), risk[contacted].sum()))
    plan = Plan(
        as_of=as_of,
        horizon=horizon,
        save_rate=rate,
        mean_value=float(ratio(value[known] @ risk[known], risk[known].sum())),
        mean_cost=float(ratio(cost[known].sum(), known.sum())),
        least_risk=least,
        suppressed=int(suppressed.sum()),
        held_out=int(held[chosen].sum()),
        holdout_gain=float(gain[chosen] @ held[chosen]),
        portfolio=portfolio(*(values[known] for values in (risk, contacted, value, cost, rates))),
        mix={name: _mix(prospects.segment(name), contacted) for name in segments},
        feedback=simulate_feedback(
            risk[chosen], min(np.nan_to_num(rate), 1), decision.holdout, config.seed
        ),
        outlook=prospects.outlook,
    )
    return Choice(plan, network, prospects, segments, chosen, held, gain, table.notes)


def plain_ids(ids: pa.Array, loosely: bool = True) -> pa.Array:
    """Ids as they survive a CSV file or, `loosely`, a spreadsheet that drops leading zeros."""
    text = pc.utf8_ltrim(join_keys(ids), "'")
    return pc.utf8_ltrim(pc.utf8_lower(text), "0") if loosely else text


def _suppressed(decision: Decision, id_name: str, project: str | None) -> pa.Array:
    if not isinstance(decision.suppress, str):
        return plain_ids(pa.array(decision.suppress, pa.string()))
    parts = open_source(decision.suppress, project)
    names = parts[0].schema.names
    name = parts[0].find(id_name) or (names[0] if len(names) == 1 else parts[0].require(id_name))
    # A bare list has no header, so its first id has been taken for one.
    head = [pa.array([name])] if len(names) == 1 and not parts[0].find(id_name) else []
    listed = [join_keys(rows.cells[name]) for part in parts for rows in part.read([name])]
    return plain_ids(pa.concat_arrays([pa.array([], pa.string()), *head, *listed]))


def _effects(
    path: str, customers: Observations, schema: Schema, horizon: float, project: str | None
) -> Floats:
    """Each customer's effect, from a promotion model or from a table."""
    if is_promotion_model(path):
        table = pa.table({f.name: customers.batch[f.key] for f in schema.features})
        part = MemoryPart("The churn model's table of features", table.schema, table)
        model = load_promotion_model(path)
        if (own := model.response.horizon) != horizon:
            measured = f"on staying for {own:g}" if own else "on a plain outcome"
            note(
                f"The effects were measured {measured}, and are taken as effects on "
                f"churn_{horizon:g}."
            )
        column = model.table([part], Request())["effect"].combine_chunks()
    else:
        effects = Lookup(open_source(path, project), schema.columns.id or ID)
        effects.count_missing(customers.batch[ID])
        column = effects.rows_of(customers.batch[ID])[effects.parts[0].require("effect")]
    parsed = parse_numbers(column, ".")
    if parsed.unreadable.any() or (np.abs(parsed.values) > 1).any():
        raise ChurncastError(
            f"{path}: each 'effect' must be a change in the chance of staying, "
            "from -1 to 1. Measure it on an outcome that is 1 for those who stayed."
        )
    return parsed.values


def _least_risk(config: Config, horizon: float, cap: float) -> float:
    trained = Trained.within(config.output, read_summary(storage.join(config.output, "data")))
    schema = trained.manifest.table
    if validation := trained.sample("validation"):
        cases = Cohort.of(validation, schema).cases(horizon)
        curves = trained.network.curves(trained.network.inputs(validation))
        if can_be_judged(scores := cases.scored(cases.risk(curves, schema))):
            point = point_under(scores, cap)
            if not point.feasible:
                note(
                    f"No threshold keeps to a false-positive rate of {cap:g}, so nobody is "
                    "contacted."
                )
            return point.threshold
    raise ChurncastError(
        "decision.max_fpr is set on the validation split, which has too few outcomes at "
        f"{horizon:g}. Raise split.validation, or choose another horizon."
    )


def _cap(name: str, column: pa.DictionaryArray, cap: int | dict[str, int]) -> Limit:
    present = pc.unique(pc.utf8_lower(column.dictionary)).to_pylist()
    rooms = cap if isinstance(cap, dict) else dict.fromkeys(present, cap)
    for value in (value for value in rooms if value.lower() not in present):
        raise ChurncastError(
            f"decision.caps.{name}: nobody has {value!r}. {suggestion(value, present)}"
        )
    return Limit(
        codes_among(column, list(rooms)), np.ones(len(column)), np.array([*rooms.values(), np.inf])
    )


def _mix(column: pa.DictionaryArray, contacted: Bools) -> dict[str, tuple[float, float]]:
    distinct = column.dictionary.dictionary_encode()
    codes = distinct.indices.to_numpy()[column.indices.to_numpy()]
    everyone, chosen = np.bincount(codes), np.bincount(codes, contacted)
    shares = ratio(chosen, chosen.sum()), everyone / everyone.sum()
    commonest = np.argsort(-everyone, kind="stable")[
        : min(_VALUES_IN_A_MIX, np.count_nonzero(everyone))
    ]
    return {
        distinct.dictionary[code].as_py() or "(missing)": (shares[0][code], shares[1][code])
        for code in commonest
    }
