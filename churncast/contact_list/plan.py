"""`churncast decide`: whom to contact, and what that is expected to earn."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from churncast.contact_list.by_cause import for_each_cause
from churncast.contact_list.changes import EarlierScores, ListChanges, change_columns
from churncast.contact_list.constraints import cap_limit, effects_of, least_risk
from churncast.contact_list.customer_value import period_of, value_meaning
from churncast.contact_list.holdouts import Holdouts
from churncast.contact_list.prospects import ProspectExtract, Prospects
from churncast.contact_list.suppression import are_suppressed
from churncast.decisions.bootstrap import ERRORS_TO_FIND
from churncast.decisions.portfolio import Feedback, Portfolio, portfolio, simulate_feedback
from churncast.decisions.rules import Costs
from churncast.decisions.targeting import choose
from churncast.evaluation.segments import choose_segments
from churncast.opening import checked_horizon
from churncast.promotions.uplift.model import is_promotion_model
from churncore.arrays import Bools, Floats, Ints, Number, ratio
from churncore.artifacts.action_list import ACTION, CONTACT, HOLDOUT
from churncore.artifacts.manifest import Manifest
from churncore.artifacts.totals import Totals
from churncore.config import Config, Lifetime
from churncore.console import note, progress
from churncore.outcomes.output_columns import scheduled_ends
from churncore.outcomes.schema import ID, SCHEDULED_END, Stored
from churncore.survival.curves import LONGEST_NOTICE
from churncore.survival.predictor import Predictor
from serving.reasons.effects import reasons
from serving.reasons.topics import topics_of

ACTIONS, SCHEDULED_ENDS, PLAN = "actions.csv", "scheduled_ends.csv", "decision.json"
DROPPED_OFF = "dropped_off.csv"
_VALUES_IN_A_MIX = 12
ROWS_AT_ONCE = 65_536


class ContactPlan(Stored):
    """The contents of `decision.json`. Policy totals cover the contacted, not the holdout."""

    as_of: date | None
    horizon: float
    save_rate: Number
    """The assumed save rate, or the one that `effects` or rates by cause give the contacted."""
    mean_value: Number
    """The mean customer value, weighted by churn risk."""
    mean_cost: Number
    least_risk: Number
    """The minimum risk score that `max_fpr` was turned into on the validation split, or 0."""
    suppressed: int
    held_out: int
    holdout_gain: float
    """The expected gain that is given up by not contacting the holdout: the price of measuring."""
    portfolio: Portfolio
    mix: dict[str, dict[str, tuple[Number, Number]]]
    """By segment column and value: its share of the contacted, and of all active customers."""
    feedback: Feedback
    outlook: Totals
    """The expected leavers and their value among all active customers, with no contact."""
    scheduled_ends: int = 0
    """How many customers have given notice. They are listed separately, and are in no policy."""
    value_is: str = "value as the config's decision gave it"
    """How customer value is defined, in words. Every gain is in these terms."""
    changes: ListChanges | None = None
    """How the list differs from the last one, if there was one."""

    @property
    def measurable_save_rate(self) -> float:
        """The smallest save rate that this holdout can detect, with 80% power at the 5% level."""
        risk, sizes = self.feedback.untouched, (self.held_out, self.portfolio.policy.contacted)
        return float(
            ERRORS_TO_FIND * np.sqrt(ratio(1 - risk, risk) * ratio(sum(sizes), np.prod(sizes)))
        )

    @property
    def costs(self) -> Costs | None:
        """The mean value, mean cost and save rate as `Costs`, or None if any is out of range."""
        usable = self.mean_value > 0 and self.mean_cost >= 0 and 0 < self.save_rate <= 1
        return Costs(self.mean_value, self.mean_cost, self.save_rate) if usable else None


@dataclass(frozen=True)
class Selection:
    """A contact plan with the customer-level data from which its files are written."""

    plan: ContactPlan
    manifest: Manifest
    prospects: Prospects
    segments: list[str]
    chosen: Ints
    """Indices into `prospects` of the listed customers, held out or not, the highest gain first."""
    leaving: Ints
    """Indices of the customers who have a scheduled end and are not suppressed."""
    held: Bools
    """Whether each prospect is in the campaign's holdout."""
    holdouts: Holdouts
    """The holdouts of every campaign, including those that this list adds."""
    gain: Floats
    """The expected net gain from contacting each prospect."""
    actionable: list[str] | None
    earlier: EarlierScores | None
    dropped_off: pa.Table | None
    """Those who were on the earlier list and are not on this one."""

    def actions(self, predictor: Predictor) -> pa.Table:
        """The rows of `actions.csv`. `predictor` supplies the reasons for each customer's risk."""
        prospects, churn = self.prospects, self.manifest.table.churn

        def batch(first: int) -> pa.RecordBatch:
            rows = self.chosen[first : first + ROWS_AT_ONCE]
            customers = prospects.with_features(rows)
            columns = {
                "rank": first + 1 + np.arange(len(rows)),
                ACTION: pa.array([CONTACT, HOLDOUT]).take(self.held[rows].astype(np.int8)),
                f"churn_{self.plan.horizon:g}": prospects.risk[rows].astype(np.float32),
                **prospects.cause_columns(self.plan.horizon, rows),
                "value": prospects.value[rows].astype(np.float32),
                "cost": prospects.cost[rows],
                "expected_gain": self.gain[rows].astype(np.float32),
                **reasons(predictor, customers, np.ones(len(rows), bool), self.actionable),
                churn.clock_column: churn.clock_start(customers) + customers.duration,
                **({"as_of": pa.repeat(self.plan.as_of, len(rows))} if self.plan.as_of else {}),
                **change_columns(self.earlier, customers, prospects.risk[rows], rows, predictor),
            }
            advance(len(rows), "")
            return self._with_ids_and_segments(columns, rows)

        with progress("Finding reasons", len(self.chosen), "rows") as advance:
            return pa.Table.from_batches(
                map(batch, range(0, max(len(self.chosen), 1), ROWS_AT_ONCE))
            )

    def scheduled_ends(self) -> pa.Table | None:
        """The rows of `scheduled_ends.csv`, the soonest first, or None if nobody gave notice."""
        if not len(self.leaving) or self.plan.as_of is None:
            return None
        days = self.prospects.customers.column(SCHEDULED_END)
        rows = self.leaving[np.argsort(days[self.leaving], kind="stable")]
        customers = self.prospects.with_features(rows)
        columns = {
            "scheduled_end": scheduled_ends(customers, self.plan.as_of),
            "days_left": days[rows].astype(int),
            "held_out": self.held[rows],
            "value": self.prospects.value[rows].astype(np.float32),
            "tenure": self.manifest.table.churn.clock_start(customers) + customers.duration,
            "as_of": pa.repeat(self.plan.as_of, len(rows)),
        }
        return pa.Table.from_batches([self._with_ids_and_segments(columns, rows)])

    def dropped_off_rows(self) -> pa.Table | None:
        """The rows of `dropped_off.csv`, or None if there was no earlier list."""
        if self.dropped_off is None:
            return None
        risk = f"churn_{self.plan.horizon:g}"
        names = ["why", f"previous_{risk}", risk]
        return self.dropped_off.rename_columns([self._id_column(names), *names])

    def _id_column(self, others: Collection[str]) -> str:
        name = self.manifest.table.columns.id
        return ID if name is None or name in others else name

    def _with_ids_and_segments(self, columns: dict[str, Any], rows: Ints) -> pa.RecordBatch:
        ids = {self._id_column(columns): self.prospects.customers.batch[ID].take(rows)}
        segments = {
            name: self.prospects.segment(name).take(rows).dictionary_decode()
            for name in self.segments
            if name not in columns
        }
        return pa.record_batch(ids | columns | segments)


def prospect_extract(config: Config, manifest: Manifest) -> ProspectExtract:
    """Check the config's `decision` against the model, and say what to keep of each scored row."""
    decision = config.decision
    assert decision is not None
    wanted = decision.horizon or (config.horizons or manifest.horizons)[0]
    horizon = checked_horizon(wanted, manifest, "decision.horizon")
    if isinstance(decision.value, Lifetime):
        period_of(decision.value, manifest.table)
    topics_of(manifest.table, decision.actionable)  # An unknown name is refused before any scoring.
    for key in ("save_rate", "cost"):
        if isinstance(setting := getattr(decision, key), dict):
            for_each_cause(setting, manifest.table.causes, key)
    mixed = [feature.name for feature in choose_segments(manifest, {}, config.segments)]
    segments = list(dict.fromkeys([*decision.caps, *mixed]))
    return ProspectExtract(decision, segments, manifest.model_copy(update={"horizons": [horizon]}))


def choose_customers(
    config: Config, prospects: Prospects, extract: ProspectExtract, barred: pa.Array
) -> Selection:
    """Apply the config's `decision` to scored customers: choose the contacts and the holdout.

    Args:
        config: The job's config. Earlier holdouts are read from its output folder.
        prospects: The active customers with their risk, value and cost.
        extract: The settings with which the prospects were read, from `prospect_extract`.
        barred: The ids that must never be contacted, from `suppressed_ids`.

    Returns:
        The plan and its customers. Nothing is written until `publish_list`.
    """
    decision, manifest, segments = extract.decision, extract.manifest, list(extract.segments)
    horizon, project = manifest.horizons[0], config.cloud.project
    as_of, ids, risk = prospects.as_of, prospects.customers.batch[ID], prospects.risk
    saves = (
        effects_of(decision.effects, prospects, manifest.table, horizon, project)
        if decision.effects
        else prospects.saves(decision.save_rate or 0)
    )
    if decision.effects and is_promotion_model(decision.effects):
        # The experiment held only risky customers, so its effects can exceed a safe one's risk.
        saves = np.minimum(saves, risk)
    gain = saves * prospects.value - prospects.cost
    known = np.isfinite(gain) & (prospects.cost >= 0)
    if not known.all():
        note(
            f"{(~known).sum():,} active customers lack a value, a cost or an effect, and are left "
            "out."
        )
    suppressed = are_suppressed(ids, barred)
    minimum_risk = (
        0.0 if decision.max_fpr is None else least_risk(config, horizon, decision.max_fpr)
    )
    # Tomorrow's list must not contact today's holdout.
    holdouts = Holdouts.within(config.output)
    holdout = holdouts.of_campaign(decision.campaign, config.output)
    held = holdout.of(ids, decision)
    # Whoever has given notice has already decided, so the usual offer and its save rate do not fit.
    days = prospects.customers.days_to_scheduled_end
    leaving = np.zeros(len(ids), bool) if days is None else days <= max(LONGEST_NOTICE, horizon)
    known &= ~leaving
    eligible = known & ~suppressed & (risk >= minimum_risk)
    eligible &= ~np.concatenate(list(map(manifest.table.churn.has_churned, prospects.batches())))
    limits = [cap_limit(name, prospects.segment(name), cap) for name, cap in decision.caps.items()]
    cost = np.nan_to_num(prospects.cost)
    chosen = choose(
        np.where(eligible, gain, 0), cost, decision.budget, decision.capacity, held, limits
    )

    contacted = np.zeros(len(ids), bool)
    contacted[chosen] = ~held[chosen]
    rates, value = np.nan_to_num(ratio(saves, risk)), prospects.value
    implied = float(ratio(saves[contacted].sum(), risk[contacted].sum()))
    rate = decision.save_rate if isinstance(decision.save_rate, float) else implied
    dropped_off, changes = None, None
    if earlier := EarlierScores.within(config.output, prospects, horizon):
        listed = np.isin(np.arange(len(ids)), chosen)
        dropped_off = earlier.dropped_off(
            prospects, listed, {"suppressed": suppressed, "gave notice": leaving}
        )
        changes = earlier.changes(listed, dropped_off)
    plan = ContactPlan(
        as_of=as_of,
        horizon=horizon,
        save_rate=rate,
        mean_value=float(ratio(value[known] @ risk[known], risk[known].sum())),
        mean_cost=float(ratio(cost[known].sum(), known.sum())),
        least_risk=minimum_risk,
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
        changes=changes,
    )
    holdouts = holdouts.extended(decision.campaign, holdout, ids.take(chosen[held[chosen]]))
    given_notice = np.flatnonzero(leaving & ~suppressed)
    return Selection(
        plan,
        manifest,
        prospects,
        segments,
        chosen,
        given_notice,
        held,
        holdouts,
        gain,
        decision.actionable,
        earlier,
        dropped_off,
    )


def _mix(column: pa.DictionaryArray, contacted: Bools) -> dict[str, tuple[float, float]]:
    """For a column's commonest values: their share of the contacted, and of all customers."""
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
