"""Churn as a recorded event: the customer leaves, and the survival curve is their lifetime."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from churncore.arrays import Bools, Floats, Ints
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.causes import cause_codes, cause_hashes
from churncore.outcomes.definition import ChurnDefinition, Moments, Outcomes, Wording
from churncore.outcomes.observations import Observations
from churncore.outcomes.output_columns import (
    bucket_column,
    extrapolation_notes,
    from_now,
    number_column,
)
from churncore.outcomes.schema import (
    CAUSE,
    DURATION,
    LABELLED_UNTIL,
    SPELL_DURATION,
    SPELL_EVENT,
    STANDING,
    UNTIL,
)
from churncore.parsing.cells import CellReader
from churncore.parsing.text import MISSING_WORDS, parse_distinct
from churncore.parsing.units import days_in
from churncore.spells.episodes import Episodes, Status
from churncore.survival.censoring import CensoringWeights
from churncore.survival.curves import Curves, Remaining, bucket_index
from churncore.survival.incidence import churn_by_cause

# Today's customers may yet downgrade or give notice. So a row's label runs on past the next row's
# start, or the departures that follow such a change would be missing from everyone else's risk.
_DAYS_PAST_A_CHANGE = 45


class Departure(ChurnDefinition):
    """The base for inputs whose rows record departures. A subclass need only implement `read`."""

    wording = Wording(
        churn="leave",
        rows="Rows",
        events="Left",
        origin="the start",
        survival="Still a customer",
        bucket="Likely to leave",
        clock="tenure",
    )
    clock_column = tenure_column = "tenure"
    risk_sign = -1
    has_lifetime = True

    def assumptions(self, present: Collection[str]) -> dict[str, str]:
        settings, absent = self.schema.columns.outcome, {}
        roles = settings.columns
        for key, key_roles, assumed in (
            ("tenure", settings.TENURE_ROLES, "tenure is taken as 0"),
            ("status", settings.STATUS_ROLES, "nobody is taken to have left"),
        ):
            names = [roles[role] for role in key_roles if role in roles]
            if names and not any(name in present for name in names):
                absent[key] = f"{names[0]!r}, so {assumed}"
        return absent

    def today(self, customers: Observations) -> Observations:
        return customers

    def clock_start(self, customers: Observations) -> Floats:
        return np.zeros(len(customers), np.float32)

    def churn_within(self, remaining: Remaining, horizon: float) -> Floats:
        return remaining.churn(horizon)

    def churn_given(self, no_event: Floats) -> Floats:
        return 1 - no_event

    def churn_by_step(
        self, remaining: Remaining, active: Observations, ends: Floats
    ) -> Iterator[Floats]:
        return (remaining.churn(end) for end in ends)

    def prediction_columns(
        self,
        curves: Curves,
        customers: Observations,
        scored: Bools,
        manifest: Manifest,
        start_curves: Curves,
    ) -> dict[str, pa.Array]:
        edges, active = manifest.buckets, scored & customers.active
        remaining = from_now(
            curves.where(active[scored]), customers.outcomes().where(active), manifest
        )
        times = sorted({*manifest.horizons, *edges})
        from_start = start_curves.log_survival_at(times)
        ahead = remaining.log_survival_at(times)

        columns = {
            self.clock_column: pa.array(
                self.clock_start(customers) + customers.duration, mask=~scored
            )
        }
        for horizon in manifest.horizons:
            survival = np.exp(from_start[times.index(horizon)])
            columns[f"survival_{horizon:g}"] = number_column(survival, scored)
        for horizon in manifest.horizons:
            churn = 0 - np.expm1(ahead[times.index(horizon)])
            columns[f"churn_{horizon:g}"] = number_column(churn, active)
        if causes := self.schema.causes:
            by_cause = churn_by_cause(remaining, manifest.horizons)
            for horizon, risks in zip(manifest.horizons, by_cause, strict=True):
                for cause, risk in zip(causes, risks, strict=True):
                    columns[f"churn_{horizon:g}_{cause}"] = number_column(risk, active)
        columns["expected_remaining"] = number_column(remaining.lifetime(edges[-1]), active)
        for name, logs, rows in (
            ("bucket_from_now", ahead, active),
            ("bucket", from_start, scored),
        ):
            indices = bucket_index(logs[list(map(times.index, edges))], manifest.threshold)
            columns[name] = bucket_column(indices, rows, edges)
        return columns

    def notes(self, customers: Observations, manifest: Manifest) -> pa.Array:
        return extrapolation_notes(customers, manifest)

    def moments(self, outcomes: Observations, horizon: float, each: int) -> Moments:
        outcomes = outcomes.followed_to_the_end()
        rows, step = (indices.ravel() for indices in np.indices((len(outcomes), each)))
        entry, duration, event = outcomes.entry[rows], outcomes.duration[rows], outcomes.event[rows]
        if np.isnan(outcomes.censor_time).any():
            tenure = _random_tenures(outcomes.duration, step, each, horizon)
            ago = np.full(len(rows), np.nan)
            weights = CensoringWeights(outcomes.duration - outcomes.entry, outcomes.event)
            churned, weight = weights.between(tenure - entry, tenure - entry + horizon, rows)
        else:
            ago = horizon * (step + 1.0)
            tenure = outcomes.censor_time[rows] - ago
            churned, weight = event & (duration <= tenure + horizon), np.ones(len(rows))
        active = (tenure >= entry) & ((duration > tenure) | (tenure == 0))
        active &= ~(tenure >= outcomes.until[rows])
        kept = np.flatnonzero(active & (weight > 0))
        return Moments(rows[kept], tenure[kept], ago[kept], churned[kept], weight[kept])

    def moments_on(self, outcomes: Observations, horizon: float, ago: float) -> Moments:
        # A curve from the start serves any date, so look back from where this horizon ends.
        moments = self.moments(
            outcomes.replaced(censor_time=outcomes.censor_time - (ago - horizon)), horizon, each=1
        )
        return moments._replace(ago=np.full(len(moments.rows), ago))

    def clock_baseline(
        self, clock: Floats, kaplan_meier_churn: Floats, band_churn: Floats
    ) -> Floats:
        return kaplan_meier_churn

    def overall_outcome(self, sample: Observations) -> tuple[Observations, Bools, dict[str, str]]:
        name = self.schema.columns.outcome.columns.get("duration", self.clock_column)
        spells = sample.where(sample.closes_spell)
        return spells, spells.event, {name: DURATION}

    def _with_episodes(self, spell: Outcomes, episodes: Episodes, labelled: bool) -> Outcomes:
        """Give joined rows their standing and, for training, cut them where another takes over."""
        others = {**spell.others, STANDING: episodes.standing.astype(np.float32)}
        if not labelled:
            return replace(spell, others=others)
        stop, days = episodes.stop - episodes.start, days_in(self.schema.columns.unit)
        others |= {
            UNTIL: episodes.until - episodes.start,
            LABELLED_UNTIL: stop + (np.ceil(_DAYS_PAST_A_CHANGE / days) if days else 0),
            SPELL_DURATION: spell.duration,
            SPELL_EVENT: spell.event.astype(np.float32),
        }
        duration = np.where(np.isnan(stop), spell.duration, stop)
        return replace(spell, duration=duration, event=spell.event & np.isnan(stop), others=others)

    def _cause_column(self, episodes: Episodes) -> dict[str, Floats]:
        """Return the observations' column of causes, if the model tells any apart."""
        causes = self.schema.causes
        return {CAUSE: cause_codes(episodes.cause, causes)} if causes else {}

    def _with_causes(
        self, status: Ints, cells: CellReader, has_ended: Bools
    ) -> tuple[Ints, Floats]:
        """Update the status of the rows that have ended and say why, and hash their causes."""
        columns = self.schema.columns
        if not cells.has(name := columns.outcome.columns.get("cause")):
            return status, np.full(len(status), np.nan, np.float32)
        not_churn = {cause.strip().casefold() for cause in columns.not_churn}

        def meaning(text: str) -> float:
            if text.casefold() in not_churn:
                return Status.PAUSED
            return Status.UNKNOWN if text.casefold() in MISSING_WORDS else Status.GAVE_A_CAUSE

        said = parse_distinct(cells.rejected.rows.cells[name], meaning).values
        counts = has_ended & ((said == Status.PAUSED) | (status == Status.UNKNOWN))
        hashes = cause_hashes(cells.rejected.rows.cells[name])
        return np.where(counts, said, status).astype(np.int8), hashes

    def _has_left(self, cells: CellReader, name: str, yes_means_left: bool) -> Floats:
        columns = self.schema.columns
        return cells.has_left(name, yes_means_left, columns.left_values, columns.active_values)


def _random_tenures(duration: Floats, step: Ints, each: int, horizon: float) -> Floats:
    """Draw `each` tenures per customer, one from each equal slice of the range of durations.

    The caller keeps only the tenures that the customer reached.
    """
    whole_numbers = bool((duration == np.round(duration)).all())
    # Past this tenure, censoring weights would make a few customers stand in for very many.
    reach = max(float(np.quantile(duration, 0.95)) - horizon, 0) + whole_numbers
    offsets = np.random.default_rng(0).random(len(duration)).repeat(each)
    tenure = reach * (step + offsets) / each
    return np.asarray(np.floor(tenure) if whole_numbers else tenure)


def status_of(left: Floats) -> Ints:
    """Turn a parsed flag, which is 1 for leavers, 0 for the active or NaN, into a `Status`."""
    return np.select([left == 1, left == 0], [Status.LEFT, Status.ACTIVE]).astype(np.int8)
