"""An experiment's average effects, from each arm's means, with errors clustered by customer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, stdtr, stdtrit

from churncast.decisions.bootstrap import ERRORS_TO_FIND, Estimate
from churncast.decisions.scores import as_customers, within
from churncore.arrays import Bools, Floats, Ints, Number, ratio
from churncore.errors import ChurncastError
from churncore.kaplan_meier import at_risk
from churncore.metrics import as_flags, as_numbers, as_outcomes

LEVEL = 0.05


@dataclass(frozen=True)
class Effect:
    """The treated rows' mean outcome less the control rows'."""

    treated: float
    control: float
    difference: Estimate
    p_value: Number
    detectable: Number
    """The smallest effect that this experiment would have found four times in five."""

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.p_value < LEVEL


@dataclass(frozen=True)
class LogRank:
    """The two-sided test that two groups leave at the same rates."""

    chi_square: Number
    p_value: Number


@dataclass(frozen=True)
class Linear:
    """A figure, and how much each row moves it. Its variance is that of the customers' sums."""

    value: float
    influence: Floats

    def __sub__(self, other: "Linear") -> "Linear":
        return Linear(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Linear") -> "Linear":
        value = float(ratio(self.value, other.value))
        return Linear(value, ratio(self.influence - value * other.influence, other.value))


@dataclass(frozen=True)
class Contrast:
    """The rows of one arm and of the control arm."""

    treated: Bools
    customers: Ints

    def mean(self, values: Floats, treated: bool) -> Linear:
        """One arm's mean."""
        rows = self.treated == treated
        mean, people = float(values[rows].mean()), self._people(rows)
        # Deviations from the arm's own mean are a little too small.
        scale = np.sqrt(ratio(people, people - 1)) / rows.sum()
        return Linear(mean, np.where(rows, values - mean, 0) * scale)

    def gap(self, values: Floats) -> Linear:
        """The treated mean less the control mean."""
        return self.mean(values, True) - self.mean(values, False)

    def estimate(self, figure: Linear, score: bool = True) -> Estimate:
        """With the score interval, which is Student's for equal arms or where nothing is skewed."""
        square = stdtrit(self._freedom, 1 - LEVEL / 2) ** 2
        shift = square * self._growth(figure) / 2 if score else 0
        margin = np.sqrt(shift**2 + square * self._error(figure) ** 2)
        return Estimate(figure.value, figure.value + shift - margin, figure.value + shift + margin)

    def effect(self, outcome: Floats) -> Effect:
        """The average effect on an outcome."""
        treated, control = self.mean(outcome, True), self.mean(outcome, False)
        gap = treated - control
        error = self._error(gap)
        if_none = np.sqrt(max(error**2 - self._growth(gap) * gap.value, 0))
        distance = abs(gap.value) / if_none if if_none else np.inf if gap.value else 0
        p_value = float(2 * stdtr(self._freedom, -distance))
        return Effect(
            treated.value, control.value, self.estimate(gap), p_value, ERRORS_TO_FIND * error
        )

    def holdout_for(self, outcome: Floats, wanted: float) -> float:
        """The control customers that an arm of this size needs, for rows that vary as these do."""
        treated, control = (self._error(self.mean(outcome, side)) ** 2 for side in (True, False))
        each = control * self._people(~self.treated) or treated * self._people(self.treated)
        return _holdout(wanted, treated, each)

    def _growth(self, figure: Linear) -> float:
        """How fast a gap's variance grows with its true value.

        A small arm in which a rare outcome happens to be missing also seems to vary little. Taking
        the variance at each value that is tested mends that; for a rate it is the pooled test.
        """
        sides = (self.treated, 1), (~self.treated, -1)
        sizes = [sign * self._people(rows) for rows, sign in sides]
        sums = [np.bincount(self.customers[rows], figure.influence[rows]) for rows, _ in sides]
        deviations = np.concatenate([size * some for size, some in zip(sizes, sums, strict=True)])
        skew = np.nan_to_num(ratio((deviations**3).sum(), (deviations**2).sum()))
        return float(skew * (1 / sizes[0] + 1 / sizes[1]))

    def _people(self, rows: Bools) -> int:
        return int(np.count_nonzero(np.bincount(self.customers[rows])))

    def _error(self, figure: Linear) -> float:
        return float(np.sqrt((np.bincount(self.customers, figure.influence) ** 2).sum()))

    @property
    def _freedom(self) -> int:
        return max(min(self._people(self.treated), self._people(~self.treated)) - 1, 1)


def average_effect(
    outcome: ArrayLike, treated: ArrayLike, customers: ArrayLike | None = None
) -> Effect:
    """The average treatment effect. Give `customers` where a customer has several rows."""
    outcomes = as_numbers(outcome, "outcome")
    flags = _both_arms(treated, len(outcomes))
    people = np.arange(len(flags)) if customers is None else as_customers(customers, len(flags))
    return Contrast(flags, people).effect(outcomes)


def holdout_size(effect: float, deviation: float, treated: int) -> float:
    """The control customers that find this effect four times in five; infinite if none would do.

    `deviation` is the outcome's standard deviation, and `treated` the number who get the offer.
    """
    variance = within("deviation", deviation, 0, np.inf, "()") ** 2
    return _holdout(effect, variance / within("treated", treated, 1, np.inf), variance)


def _holdout(effect: float, treated_variance: float, control_variance: float) -> float:
    room = (effect / ERRORS_TO_FIND) ** 2 - treated_variance
    return float(np.ceil(control_variance / room)) if room > 0 else np.inf


def staying(duration: Floats, event: Bools, horizon: float) -> Floats:
    """A stand-in for each one's 1 or 0 at the horizon, also for those who were not followed so far.

    Their mean is Kaplan-Meier's estimate, and their variance Greenwood's (pseudo-observations).
    """
    left = event & (duration <= horizon)
    times, counts = np.unique(duration[left], return_counts=True)
    present = at_risk(times, duration)
    if (survival := np.prod(1 - counts / present)) == 0:
        return np.zeros(len(duration))
    reached = np.searchsorted(times, duration, "right")
    exposure = np.append(0, np.cumsum(counts / (present * (present - counts))))[reached]
    own = left * np.append(0, 1 / (present - counts))[reached]
    return np.asarray(survival * (1 + len(duration) * (exposure - own)))


def log_rank(duration: ArrayLike, event: ArrayLike, treated: ArrayLike) -> LogRank:
    """The log-rank test over all of the follow-up."""
    durations, events, _ = as_outcomes(duration, event, None)
    flags = _both_arms(treated, len(events))
    times, counts = np.unique(durations[events], return_counts=True)
    present = at_risk(times, durations)
    share = at_risk(times, durations[flags]) / present
    variance = (
        counts * share * (1 - share) * (present - counts) / np.maximum(present - 1, 1)
    ).sum()
    statistic = float(ratio((events[flags].sum() - counts @ share) ** 2, variance))
    return LogRank(statistic, float(chdtrc(1, statistic)))


def _both_arms(treated: ArrayLike, size: int) -> Bools:
    flags = as_flags(treated, "treated", size)
    if min(flags.sum(), (~flags).sum()) < 2:
        raise ChurncastError("treated needs at least two treated rows, and a control group of two.")
    return flags
