"""Average treatment effects as differences of means, with standard errors clustered by customer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, stdtr, stdtrit

from churncast.decisions.bootstrap import ERRORS_TO_FIND, Estimate
from churncast.decisions.scores import as_customers, within
from churncore.arrays import Bools, Floats, Ints, Number, ratio
from churncore.errors import ChurncastError
from churncore.survival.kaplan_meier import at_risk
from churncore.survival.metrics import as_flags, as_numbers, as_outcomes

LEVEL = 0.05


@dataclass(frozen=True)
class Effect:
    """An average treatment effect: the treated rows' mean outcome minus the control rows'."""

    treated: float
    control: float
    difference: Estimate
    p_value: Number
    detectable: Number
    """The minimum detectable effect of this experiment, for 80% power at the 5% level."""

    @property
    def significant(self) -> bool:
        """Whether the effect differs from 0 at the 5% level."""
        return self.p_value < LEVEL


@dataclass(frozen=True)
class LogRank:
    """The result of a two-sided log-rank test that two groups have the same hazard."""

    chi_square: Number
    p_value: Number


@dataclass(frozen=True)
class Linear:
    """A statistic with each row's influence on it, which carries errors by the delta method.

    Its variance is the sum over customers of the square of their rows' total influence.
    """

    value: float
    influence: Floats

    def __sub__(self, other: Linear) -> Linear:
        return Linear(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: Linear) -> Linear:
        value = float(ratio(self.value, other.value))
        return Linear(value, ratio(self.influence - value * other.influence, other.value))


@dataclass(frozen=True)
class Contrast:
    """Compares a treated arm with the control arm, given each row's arm and customer number."""

    treated: Bools
    customers: Ints

    def mean(self, values: Floats, treated: bool) -> Linear:
        """The mean of `values`, shape (rows,), in the treated arm or else in the control arm."""
        rows = self.treated == treated
        mean, people = float(values[rows].mean()), self._people(rows)
        # Bessel's correction, since deviations from the arm's own mean are a little too small.
        scale = np.sqrt(ratio(people, people - 1)) / rows.sum()
        return Linear(mean, np.where(rows, values - mean, 0) * scale)

    def gap(self, values: Floats) -> Linear:
        """The treated arm's mean of `values` minus the control arm's."""
        return self.mean(values, True) - self.mean(values, False)

    def estimate(self, figure: Linear, score: bool = True) -> Estimate:
        """A statistic with its 95% interval: the score interval, or Student's if `score` is false.

        The two are the same for arms of equal size, or for an outcome without skew.
        """
        square = stdtrit(self._freedom, 1 - LEVEL / 2) ** 2
        shift = square * self._growth(figure) / 2 if score else 0
        margin = np.sqrt(shift**2 + square * self._error(figure) ** 2)
        return Estimate(figure.value, figure.value + shift - margin, figure.value + shift + margin)

    def effect(self, outcome: Floats) -> Effect:
        """The average treatment effect on an outcome of shape (rows,), with its test."""
        treated, control = self.mean(outcome, True), self.mean(outcome, False)
        gap = treated - control
        error = self._error(gap)
        null_error = np.sqrt(max(error**2 - self._growth(gap) * gap.value, 0))
        distance = np.inf if gap.value else 0.0
        if null_error:
            distance = abs(gap.value) / null_error
        p_value = float(2 * stdtr(self._freedom, -distance))
        return Effect(
            treated.value, control.value, self.estimate(gap), p_value, ERRORS_TO_FIND * error
        )

    def holdout_for(self, outcome: Floats, wanted: float) -> float:
        """The control customers needed to detect the effect `wanted` beside this treated arm.

        It assumes that their outcomes vary as these do, and is infinite if no number would do.
        """
        treated, control = (self._error(self.mean(outcome, side)) ** 2 for side in (True, False))
        each = control * self._people(~self.treated) or treated * self._people(self.treated)
        return _holdout(wanted, treated, each)

    def _growth(self, figure: Linear) -> float:
        """The rate at which the variance of a difference grows with its true value.

        A small arm in which a rare outcome happens to be missing also seems to vary little. Taking
        the variance at each hypothesised value corrects that; for a rate it gives the pooled test.
        """
        sides = (self.treated, 1), (~self.treated, -1)
        sizes = [sign * self._people(rows) for rows, sign in sides]
        sums = [np.bincount(self.customers[rows], figure.influence[rows]) for rows, _ in sides]
        deviations = np.concatenate(
            [size * by_customer for size, by_customer in zip(sizes, sums, strict=True)]
        )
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
    """Estimate the average treatment effect of a randomised offer.

    Args:
        outcome: Each row's outcome, such as spend or 1 for a purchase, shape (rows,).
        treated: True for each row that got the offer, shape (rows,).
        customers: Each row's customer id. Give it if a customer has several rows, so that the
            standard error is clustered by customer.

    Returns:
        The two arms' means, their `difference` with a 95% score interval, its two-sided `p_value`,
        and the smallest effect that was `detectable` with 80% power.

    Raises:
        ChurncastError: Either arm has fewer than two rows.

    Examples:
        >>> effect = average_effect([12, 14, 16, 9, 10, 11], treated=[1, 1, 1, 0, 0, 0])
        >>> effect.treated, effect.control, effect.difference.value
        (14.0, 10.0, 4.0)
    """
    outcomes = as_numbers(outcome, "outcome")
    flags = _both_arms(treated, len(outcomes))
    people = np.arange(len(flags)) if customers is None else as_customers(customers, len(flags))
    return Contrast(flags, people).effect(outcomes)


def holdout_size(effect: float, deviation: float, treated: int) -> float:
    """The size of control group that detects an effect with 80% power at the 5% level.

    Args:
        effect: The difference in mean outcome to detect.
        deviation: The outcome's standard deviation, in the unit of `effect`.
        treated: The number of customers who get the offer.

    Returns:
        The number of control customers, or infinity if the treated group is too small for any.

    Examples:
        >>> holdout_size(effect=1, deviation=5, treated=1000)  # 25 / (1 / 2.8016^2 - 25 / 1000)
        245.0
        >>> holdout_size(effect=1, deviation=5, treated=100)
        inf
    """
    variance = within("deviation", deviation, 0, np.inf, "()") ** 2
    return _holdout(effect, variance / within("treated", treated, 1, np.inf), variance)


def _holdout(effect: float, treated_variance: float, control_variance: float) -> float:
    room = (effect / ERRORS_TO_FIND) ** 2 - treated_variance
    return float(np.ceil(control_variance / room)) if room > 0 else np.inf


def staying(duration: Floats, event: Bools, horizon: float) -> Floats:
    """Pseudo-observations of survival to a horizon, which let censored outcomes be averaged.

    Args:
        duration: Time to the event or to censoring, shape (rows,).
        event: True where the duration ended in the event, shape (rows,).
        horizon: The time at which survival is measured, in the unit of `duration`.

    Returns:
        A stand-in for each row's 1 (stayed) or 0 (left), also for rows censored before the horizon.
        Their mean is the Kaplan-Meier estimate, and its variance is Greenwood's.
    """
    left = event & (duration <= horizon)
    times, counts = np.unique(duration[left], return_counts=True)
    present = at_risk(times, duration)
    if (survival := np.prod(1 - counts / present)) == 0:
        return np.zeros(len(duration))
    reached = np.searchsorted(times, duration, "right")
    exposure = np.append(0, np.cumsum(counts / (present * (present - counts))))[reached]
    event_term = left * np.append(0, 1 / (present - counts))[reached]
    return np.asarray(survival * (1 + len(duration) * (exposure - event_term)))


def log_rank(duration: ArrayLike, event: ArrayLike, treated: ArrayLike) -> LogRank:
    """Test whether two groups churn at the same rate, by a log-rank test over all follow-up.

    Args:
        duration: Time to churn or censoring, shape (customers,).
        event: 1 or true where the duration ended in churn, shape (customers,).
        treated: True for the treated group and false for the control group, shape (customers,).

    Returns:
        The chi-squared statistic, with one degree of freedom, and its two-sided p-value.

    Raises:
        ChurncastError: Either group has fewer than two customers.

    Examples:
        Both control customers leave at time 1, where one was expected, with a variance of 1/3.

        >>> test = log_rank(duration=[1, 1, 2, 2], event=[1, 1, 0, 0], treated=[0, 0, 1, 1])
        >>> round(test.chi_square, 3), round(test.p_value, 3)
        (3.0, 0.083)
    """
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
