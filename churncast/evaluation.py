"""How well a model's curves fit the test split, each score beside Kaplan-Meier's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from churncore.arrays import Bools, Floats
from churncore.curves import Curves, Remaining
from churncore.kaplan_meier import StepCurve, grid_hazards, kaplan_meier
from churncore.labels import build_labels
from churncore.manifest import Manifest
from churncore.metrics import brier_scores, concordance, integrated, negative_log_likelihoods
from churncore.observations import Observations
from churncore.schema import Stored

_BRIER_TIMES = 20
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


class Metrics(Stored):
    """The contents of `metrics.json`. Horizons are keys, written as in the predictions' columns."""

    rows: int
    events: int
    negative_log_likelihood: Pair
    concordance: Pair
    integrated_brier: Pair
    brier_range: tuple[float, float] | None
    """The times over which the Brier score is integrated."""
    brier: dict[str, Pair]
    churn: dict[str, LookBack]
    importance: dict[str, float] = {}
    """Permutation importance on the validation split, so that acting on it leaves the test fair."""


@dataclass(frozen=True)
class _Plain:
    """Kaplan-Meier's curve from the training split, the same for everyone."""

    curve: StepCurve

    def staying(self, since: Floats, until: Floats | float) -> Floats:
        before = np.where(since > 0, self.curve(since), 1)
        after = np.broadcast_to(self.curve(until), before.shape)
        return np.divide(after, before, out=np.zeros(len(before)), where=before > 0).clip(0, 1)


def evaluate_curves(
    test: Observations, log_survival: Floats, train: Observations, manifest: Manifest
) -> Metrics:
    """Score log S on the grid, which has a column for each of the test observations."""
    grid = manifest.intervals
    curves = Curves.on_grid(grid, log_survival)
    plain = _Plain(kaplan_meier(train.duration, train.event, train.entry))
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
    return Metrics(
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
            f"{horizon:g}": _look_back(test, curves, plain, horizon)
            for horizon in manifest.horizons
            if _active_before(test, horizon).any()
        },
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
    test: Observations, curves: Curves, plain: _Plain, times: Floats | Sequence[float]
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


def _active_before(test: Observations, horizon: float) -> Bools:
    then = test.censor_time - horizon
    return np.asarray((then >= test.entry) & ((test.duration > then) | (then == 0)))


def _look_back(test: Observations, curves: Curves, plain: _Plain, horizon: float) -> LookBack:
    active = _active_before(test, horizon)
    then, left = test.censor_time[active] - horizon, test.event[active]
    risks = (
        Remaining.after(curves.where(active), then).churn(horizon),
        1 - plain.staying(then, then + horizon),
    )
    return LookBack(
        customers=len(left),
        left=int(left.sum()),
        expected=Pair.of(*(risk.sum() for risk in risks)),
        brier=Pair.of(*(float(np.mean((left - risk) ** 2)) for risk in risks)),
    )
