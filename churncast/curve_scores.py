"""How well a model's curves fit the test split, each score beside Kaplan-Meier's."""

from collections.abc import Callable, Sequence

import numpy as np

from churncast.cases import Cohort
from churncast.rivals import Plain
from churncore.arrays import Floats
from churncore.curves import Curves, Remaining
from churncore.kaplan_meier import grid_hazards, kaplan_meier
from churncore.labels import build_labels
from churncore.manifest import Manifest
from churncore.metrics import brier_scores, concordance, integrated, negative_log_likelihoods
from churncore.observations import Observations
from churncore.schema import Stored

_BRIER_TIMES, _CURVE_TIMES = 20, 60
_BRIER_RANGE = (0.05, 0.85)
_ROWS_AT_ONCE = 65_536


class Pair(Stored):
    """One score for the model and for Kaplan-Meier. It is null where the data cannot give it."""

    model: float | None
    kaplan_meier: float | None

    @classmethod
    def of(cls, model: float, plain: float) -> "Pair":
        """A pair in which NaN has become null."""
        first, second = (None if np.isnan(score) else float(score) for score in (model, plain))
        return cls(model=first, kaplan_meier=second)


class LookBack(Stored):
    """`churn_<h>` as it would have been given h before the as-of date, against what followed."""

    customers: int
    left: int
    expected: Pair
    brier: Pair


class CurveScores(Stored):
    """Horizons are keys, written as in the predictions' columns."""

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
    """A time, the model's mean survival, and the test split's Kaplan-Meier curve."""


def score_curves(
    cohort: Cohort, log_survival: Floats, train: Observations, manifest: Manifest
) -> CurveScores:
    """Score log S on the grid, which has a column for each of the test observations."""
    grid, test = manifest.intervals, cohort.outcomes
    curves = Curves.on_grid(grid, log_survival)
    plain = Plain.of(train)
    label_sums = _summed(train, grid, lambda labels, _: labels)
    plain_logs = np.cumsum(np.log1p(-grid_hazards(label_sums, grid)))[None]
    likelihoods = (
        _summed(
            test, grid, lambda labels, rows: negative_log_likelihoods(labels, log_survival.T[rows])
        ),
        _summed(test, grid, lambda labels, _: negative_log_likelihoods(labels, plain_logs)),
    )

    risk = -Remaining.after(curves, np.zeros(len(test))).lifetime(grid[-1])
    ranked = concordance(test.duration, test.event, risk, test.entry)
    stays = test.duration[test.event]
    times = stays
    if len(stays):
        first, last = np.quantile(stays, _BRIER_RANGE)
        times = np.unique(np.linspace(first, last, _BRIER_TIMES))
    at_horizons = zip(
        manifest.horizons, *_briers(test, curves, plain, manifest.horizons), strict=True
    )
    return CurveScores(
        rows=len(test),
        events=len(stays),
        negative_log_likelihood=Pair.of(*(float(total) / len(test) for total in likelihoods)),
        concordance=Pair.of(ranked, ranked if np.isnan(ranked) else 0.5),
        integrated_brier=Pair.of(
            *(integrated(s, times) for s in _briers(test, curves, plain, times))
        ),
        brier_range=(times[0], times[-1]) if len(times) else None,
        brier={f"{horizon:g}": Pair.of(*scores) for horizon, *scores in at_horizons},
        churn={
            f"{horizon:g}": back
            for horizon in manifest.horizons
            if not np.isnan(test.censor_time).any()
            and (back := _look_back(cohort, curves, plain, horizon))
        },
        mean_curve=_mean_curves(test, curves, grid),
    )


def _summed(
    observations: Observations, grid: Sequence[float], term: Callable[[Floats, slice], Floats]
) -> Floats:
    """The sum over the rows of a function of their labels, which are too large to hold at once."""
    entry, duration, event = observations.entry, observations.duration, observations.event
    blocks = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(entry), _ROWS_AT_ONCE))
    terms = (term(build_labels(entry[r], duration[r], event[r], grid), r) for r in blocks)
    return np.asarray(sum(values.sum(axis=0, dtype=float) for values in terms))


def _briers(
    test: Observations, curves: Curves, plain: Plain, times: Floats | Sequence[float]
) -> tuple[Floats, Floats]:
    # Records hold float32, and a duration must still tie with the time that it equals.
    at = np.asarray(times, np.float32).astype(float)
    known = None if np.isnan(test.censor_time).any() else test.censor_time
    entered = curves.log_survival(test.entry)

    def scores(staying: Callable[[float], Floats]) -> Floats:
        survival = np.array([staying(time) for time in at]).reshape(len(at), len(test)).T
        return brier_scores(test.duration, test.event, survival, at, test.entry, known)

    return (
        scores(lambda time: np.exp(np.minimum(curves.log_survival(time) - entered, 0))),
        scores(lambda time: plain.staying(test.entry, time)),
    )


def _look_back(cohort: Cohort, curves: Curves, plain: Plain, horizon: float) -> LookBack | None:
    cases = cohort.cases(horizon)
    if not (cases := cases.where(cases.ago == cases.ago.min(initial=np.inf))):
        return None
    staying = plain.staying(cases.tenure, cases.tenure + horizon)
    risks = cases.risk(curves, cohort.schema), staying if cohort.schema.log else 1 - staying
    return LookBack(
        customers=len(cases),
        left=int(cases.churned.sum()),
        expected=Pair.of(*(risk.sum() for risk in risks)),
        brier=Pair.of(*(float(np.mean((cases.churned - risk) ** 2)) for risk in risks)),
    )


def _mean_curves(
    test: Observations, curves: Curves, grid: Sequence[float]
) -> list[tuple[float, float, float]]:
    seen = test.duration.max()
    times = np.union1d(
        np.linspace(0, min(grid[-1], seen), _CURVE_TIMES), [t for t in grid if t <= seen]
    )
    picks = np.arange(0, len(test), -(-len(test) // _ROWS_AT_ONCE))
    some, entry, duration = curves.take(picks), test.entry[picks], test.duration[picks]
    if entry.any():
        # Those who entered late are survivors, so the model is averaged over those at risk.
        logs = [some.log_survival(time) for time in times]
        risks = ((entry <= start) & (duration > start) for start in times[:-1])
        steps = (
            np.exp(b - a)[r].mean() if r.any() else 1
            for a, b, r in zip(logs, logs[1:], risks, strict=False)
        )
        model = np.cumprod([1, *steps])
    else:
        model = np.array([some.survival(time).mean() for time in times])
    observed = kaplan_meier(test.duration, test.event, test.entry)(times)
    return list(
        zip(times.tolist(), model.round(5).tolist(), observed.round(5).tolist(), strict=True)
    )
