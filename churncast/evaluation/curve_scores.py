"""Survival metrics of a model's curves on the test split, each beside a Kaplan-Meier baseline."""

from collections.abc import Callable, Sequence

import numpy as np

from churncast.evaluation.baselines import KaplanMeierBaseline
from churncast.evaluation.horizon_labels import Cohort
from churncore.arrays import Floats
from churncore.artifacts.manifest import Manifest
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import Stored
from churncore.survival.curves import Curves, Remaining
from churncore.survival.kaplan_meier import grid_hazards, kaplan_meier
from churncore.survival.metrics import (
    brier_scores,
    concordance,
    integrated,
    negative_log_likelihoods,
)

_BRIER_TIMES, _CURVE_TIMES = 20, 60
_BRIER_RANGE = (0.05, 0.85)
_ROWS_AT_ONCE = 65_536


class Pair(Stored):
    """One metric for the model and for Kaplan-Meier, or None where the data cannot give it."""

    model: float | None
    kaplan_meier: float | None

    @classmethod
    def of(cls, model: float, baseline: float) -> Pair:
        """Build a pair from the model's and the baseline's values, turning NaN into None."""
        first, second = (None if np.isnan(score) else float(score) for score in (model, baseline))
        return cls(model=first, kaplan_meier=second)


class LookBack(Stored):
    """A backtest: `churn_<h>` as predicted h before the as-of date, against what followed."""

    customers: int
    left: int
    expected: Pair
    """The predicted number of leavers, to compare with `left`."""
    brier: Pair


class CurveScores(Stored):
    """The survival metrics in `metrics.json`. `brier` and `churn` are keyed by horizon, as "30"."""

    rows: int
    events: int
    negative_log_likelihood: Pair
    concordance: Pair
    integrated_brier: Pair
    brier_range: tuple[float, float] | None
    """The times over which the Brier score is integrated."""
    brier: dict[str, Pair]
    churn: dict[str, LookBack]
    mean_curve: list[tuple[float, float, float]]
    """Points of (time, the model's mean survival, the test split's Kaplan-Meier estimate)."""


def score_curves(
    cohort: Cohort, log_survival: Floats, train: Observations, manifest: Manifest
) -> CurveScores:
    """Compute the likelihood, concordance and Brier scores of a model's survival curves.

    Args:
        cohort: The test split's outcomes.
        log_survival: The predicted log survival on the model's time grid, shape (intervals,
            observations).
        train: A sample of the training split, on which the Kaplan-Meier baseline is fitted.
        manifest: The model's manifest, which gives the grid and the horizons.
    """
    grid, test = manifest.intervals, cohort.outcomes
    curves = Curves.on_grid(grid, log_survival)
    baseline = KaplanMeierBaseline.of(train)
    label_sums = _summed(train, grid, lambda labels, _: labels)
    baseline_logs = np.cumsum(np.log1p(-grid_hazards(label_sums, grid)))[None]
    likelihoods = (
        _summed(
            test, grid, lambda labels, rows: negative_log_likelihoods(labels, log_survival.T[rows])
        ),
        _summed(test, grid, lambda labels, _: negative_log_likelihoods(labels, baseline_logs)),
    )

    risk = -Remaining.after(curves, np.zeros(len(test))).lifetime(grid[-1])
    ranked = concordance(test.duration, test.event, risk, test.entry)
    # A snapshot has a whole outcome of its own, whereas the episodes of a spell share one.
    counted = test.closes_spell | manifest.table.feature_source.rows_repeat_customers
    stays, spells = test.duration[test.event & counted], int(counted.sum())
    times = stays
    if len(stays):
        first, last = np.quantile(stays, _BRIER_RANGE)
        times = np.unique(np.linspace(first, last, _BRIER_TIMES))
    at_horizons = zip(
        manifest.horizons, *_briers(test, curves, baseline, manifest.horizons), strict=True
    )
    return CurveScores(
        rows=spells,
        events=len(stays),
        negative_log_likelihood=Pair.of(*(float(total) / max(spells, 1) for total in likelihoods)),
        concordance=Pair.of(ranked, ranked if np.isnan(ranked) else 0.5),
        integrated_brier=Pair.of(
            *(integrated(s, times) for s in _briers(test, curves, baseline, times))
        ),
        brier_range=(times[0], times[-1]) if len(times) else None,
        brier={f"{horizon:g}": Pair.of(*scores) for horizon, *scores in at_horizons},
        churn={
            f"{horizon:g}": back
            for horizon in manifest.horizons
            if not np.isnan(test.censor_time).any()
            and (back := _look_back(cohort, curves, baseline, manifest, horizon))
        },
        mean_curve=_mean_curves(test, curves, grid),
    )


def _summed(
    observations: Observations, grid: Sequence[float], term: Callable[[Floats, slice], Floats]
) -> Floats:
    """Sum `term(labels, rows)` over blocks of rows, since all labels are too large to hold."""
    firsts = range(0, len(observations), _ROWS_AT_ONCE)
    blocks = (slice(first, first + _ROWS_AT_ONCE) for first in firsts)
    terms = (term(Observations(observations.batch[rows]).labels(grid), rows) for rows in blocks)
    return np.asarray(sum(values.sum(axis=0, dtype=float) for values in terms))


def _briers(
    test: Observations,
    curves: Curves,
    baseline: KaplanMeierBaseline,
    times: Floats | Sequence[float],
) -> tuple[Floats, Floats]:
    """The model's and the baseline's Brier scores at each of `times`."""
    test = test.followed_to_the_end()
    # Records hold float32, and a duration must still tie with the time that it equals.
    at = np.asarray(times, np.float32).astype(float)
    known = None if np.isnan(test.censor_time).any() else test.censor_time
    entered = curves.log_survival(test.entry)

    def scores(staying: Callable[[float], Floats]) -> Floats:
        survival = np.array([staying(time) for time in at]).reshape(len(at), len(test)).T
        return brier_scores(test.duration, test.event, survival, at, test.entry, known)

    return (
        scores(lambda time: np.exp(np.minimum(curves.log_survival(time) - entered, 0))),
        scores(lambda time: baseline.staying(test.entry, time)),
    )


def _look_back(
    cohort: Cohort,
    curves: Curves,
    baseline: KaplanMeierBaseline,
    manifest: Manifest,
    horizon: float,
) -> LookBack | None:
    """Backtest the latest moment whose horizon has passed, or give None if there is none."""
    examples = cohort.cases(horizon)
    if not (examples := examples.where(examples.ago == examples.ago.min(initial=np.inf))):
        return None
    staying = baseline.staying(examples.tenure, examples.tenure + horizon)
    risks = (
        examples.risk(curves, manifest, cohort.schema.as_of),
        cohort.schema.churn.churn_given(staying),
    )
    return LookBack(
        customers=len(examples),
        left=int(examples.churned.sum()),
        expected=Pair.of(*(float(risk.sum()) for risk in risks)),
        brier=Pair.of(*(float(np.mean((examples.churned - risk) ** 2)) for risk in risks)),
    )


def _mean_curves(
    test: Observations, curves: Curves, grid: Sequence[float]
) -> list[tuple[float, float, float]]:
    seen = float(test.duration.max())
    times = np.union1d(
        np.linspace(0, min(grid[-1], seen), _CURVE_TIMES), [t for t in grid if t <= seen]
    )
    picks = np.arange(0, len(test), -(-len(test) // _ROWS_AT_ONCE))
    sampled, entry, duration = curves.take(picks), test.entry[picks], test.duration[picks]
    if entry.any():
        # Those who entered late are survivors, so the model is averaged over those at risk.
        logs = sampled.log_survival_at(times.tolist())
        risks = ((entry <= start) & (duration > start) for start in times[:-1])
        steps = (
            np.exp(b - a)[r].mean() if r.any() else 1
            for a, b, r in zip(logs, logs[1:], risks, strict=False)
        )
        model = np.cumprod([1, *steps])
    else:
        model = np.array([sampled.survival(time).mean() for time in times])
    observed = kaplan_meier(test.duration, test.event, test.entry)(times)
    return list(
        zip(times.tolist(), model.round(5).tolist(), observed.round(5).tolist(), strict=True)
    )
