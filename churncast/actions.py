"""`churncast decide`: whom to contact, and what that is expected to earn."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churncast.decisions.bootstrap import ERRORS_TO_FIND
from churncast.decisions.portfolio import Feedback, Portfolio, portfolio, simulate_feedback
from churncast.decisions.rules import Costs
from churncast.decisions.targeting import choose
from churncast.holdouts import ACTION, CONTACT, HOLDOUT, Holdouts
from churncast.inputs import checked_horizon, opened, request_for
from churncast.prospects import ROWS_AT_ONCE, Prospects, period_of, read_prospects, value_meaning
from churncast.suppression import suppressed_ids
from churncast.terms import cap_limit, effects_of, least_risk
from churncore.arrays import Bools, Floats, Ints, Number, ratio
from churncore.config import Config, Lifetime
from churncore.console import note, progress
from churncore.curves import LONGEST_NOTICE
from churncore.manifest import Folders, read_manifest
from churncore.outlook import Outlook
from churncore.readout import scheduled_ends
from churncore.schema import ID, SCHEDULED_END, Stored
from churncore.transactions.snapshots import RECENCY
from churncore.values.ids import loose_id_text
from serving.inputs import Source

if TYPE_CHECKING:
    from serving.network import Network

ACTIONS, SCHEDULED_ENDS, PLAN = "actions.csv", "scheduled_ends.csv", "decision.json"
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
    scheduled_ends: int = 0
    """The customers who have given notice. They are listed apart, and are in no policy."""
    value_is: str = "value as the config's decision gave it"
    """What a customer's value is, and so what every gain is made of."""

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
    leaving: Ints
    """Those whose end is scheduled, and who are not suppressed."""
    held: Bools
    holdouts: Holdouts
    """Of every campaign, with this list's."""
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
            advance(len(rows), "")
            return self._with_ids_and_segments(columns, rows)

        with progress("Finding reasons", len(self.chosen), "rows") as advance:
            return pa.Table.from_batches(
                map(batch, range(0, max(len(self.chosen), 1), ROWS_AT_ONCE))
            )

    def scheduled_ends(self) -> pa.Table | None:
        """The rows of `scheduled_ends.csv`, the soonest first, if anyone has given notice."""
        if not len(self.leaving) or self.plan.as_of is None:
            return None
        days = self.prospects.customers.column(SCHEDULED_END)
        rows = self.leaving[np.argsort(days[self.leaving], kind="stable")]
        some = self.prospects.customers.take(rows)
        columns = {
            "scheduled_end": scheduled_ends(some, self.plan.as_of),
            "days_left": days[rows].astype(int),
            "held_out": self.held[rows],
            "value": self.prospects.value[rows].astype(np.float32),
            "tenure": some.duration,
            "as_of": pa.repeat(self.plan.as_of, len(rows)),
        }
        return pa.Table.from_batches([self._with_ids_and_segments(columns, rows)])

    def _with_ids_and_segments(self, columns: dict[str, Any], rows: Ints) -> pa.RecordBatch:
        id_name = self.network.manifest.table.columns.id
        ids = {
            ID if id_name in (None, *columns) else id_name: self.prospects.customers.batch[ID].take(
                rows
            )
        }
        segments = {
            name: self.prospects.segment(name).take(rows).dictionary_decode()
            for name in self.segments
            if name not in columns
        }
        return pa.record_batch(ids | columns | segments)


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
    barred = suppressed_ids(decision, id_name, project)
    segments = list(dict.fromkeys([*decision.caps, *segments]))

    from serving.network import load_network

    network = load_network(folder, manifest)
    tables = Source.at(source, config.data.customers, manifest.table, project)
    with opened(tables, manifest.table, request_for(config)) as table:
        prospects = read_prospects(table, network, decision, segments)
    as_of, ids, risk = table.schema.as_of, prospects.customers.batch[ID], prospects.risk

    saves = (
        effects_of(decision.effects, prospects.customers, manifest.table, horizon, project)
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
    suppressed = np.asarray(pc.is_in(loose_id_text(ids), barred))
    if len(barred) and not suppressed.any():
        note(
            f"None of the {len(barred):,} suppressed ids is an active customer's. Check how they "
            "are written."
        )
    least = 0.0 if decision.max_fpr is None else least_risk(config, horizon, decision.max_fpr)
    # Tomorrow's list must not contact today's holdout.
    holdouts = Holdouts.within(config.output)
    holdout = holdouts.of_campaign(decision.campaign, config.output)
    held = holdout.of(ids, decision)
    # Whoever has given notice has already decided, so the usual offer and its save rate do not fit.
    days = prospects.customers.days_to_scheduled_end
    leaving = np.zeros(len(ids), bool) if days is None else days <= max(LONGEST_NOTICE, horizon)
    known &= ~leaving
    eligible = known & ~suppressed & (risk >= least)
    for window in manifest.table.windows:  # A long lookback holds some who have churned already.
        eligible &= prospects.customers.column(RECENCY) < window
    limits = [cap_limit(name, prospects.segment(name), cap) for name, cap in decision.caps.items()]
    cost = np.nan_to_num(prospects.cost)
    chosen = choose(
        np.where(eligible, gain, 0), cost, decision.budget, decision.capacity, held, limits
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
        scheduled_ends=int((leaving & ~suppressed).sum()),
        value_is=value_meaning(decision, manifest),
    )
    holdouts = holdouts.extended(decision.campaign, holdout, ids.take(chosen[held[chosen]]))
    apart = np.flatnonzero(leaving & ~suppressed)
    return Choice(
        plan, network, prospects, segments, chosen, apart, held, holdouts, gain, table.notes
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
